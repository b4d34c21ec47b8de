"""A point ensemble's files: arrays, a table, and polydata that Slicer opens."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ..inputs.shapes import SECTIONS, Shape
from ..results import field_files
from ..results.errors import InputError
from ..results.tables import write_table
from .structures import Row, rounded
from .vectors import PointEnsemble

_MOST_ROWS = 100_000
_PAIRS = {f"cov_{'lps'[a]}{'lps'[b]}": (a, b) for a in range(3) for b in range(a, 3)}


def write_points(folder: Path, shape: Shape, ensemble: PointEnsemble) -> Row:
    """Write the files, with NaN for points that were not located, and return the summary's entry."""
    located = ensemble.located
    mean = np.where(located[:, None], ensemble.mean, np.nan)
    covariance = np.where(located[:, None, None], ensemble.covariance, np.nan)
    spread = np.sqrt(np.trace(covariance, axis1=1, axis2=2))
    arrays: Row = {
        "moving": shape.points,
        "mean": mean,
        "covariance": covariance,
        "positions": np.where(located[:, None], ensemble.positions, np.float32(np.nan)),
        "weights": ensemble.weights,
        **shape.cells,
    }
    (folder / field_files.POINTS).mkdir()
    np.savez(folder / field_files.POINTS_ARRAYS, **arrays)
    if len(mean) <= _MOST_ROWS:
        columns = dict(zip("lps", mean.T, strict=True)) | {"spread_mm": spread}
        columns |= {name: covariance[:, a, b] for name, (a, b) in _PAIRS.items()}
        rows = np.column_stack(list(columns.values())).round(6).tolist()
        table = [{"point": n} | dict(zip(columns, row, strict=True)) for n, row in enumerate(rows, 1)]
        write_table(folder / field_files.POINTS_TABLE, table)
    if shape.cells:
        from ..inputs.polydata import write_polydata

        # Cells need all their corners, so points that were not located keep their extrapolated place.
        point_data = {"spread_mm": spread, "covariance": covariance}
        write_polydata(folder / field_files.POINTS_POLYDATA, Shape(ensemble.mean, shape.cells), point_data)
    mean_spread = spread[located].mean() if located.any() else None
    return rounded({"count": len(mean), "located": int(located.sum()), "mean_spread_mm": mean_spread})


def read_points(folder: Path) -> Shape:
    """The moving-side shape that :func:`write_points` was given."""
    path = folder / field_files.POINTS_ARRAYS
    try:
        with np.load(path) as arrays:
            return Shape(arrays["moving"], {name: arrays[name] for name in SECTIONS if name in arrays})
    except (OSError, ValueError, LookupError, EOFError, BadZipFile) as error:
        raise InputError(f"{path} is missing or damaged; give the points again.") from error
