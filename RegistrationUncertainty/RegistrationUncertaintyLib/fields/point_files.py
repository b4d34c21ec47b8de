"""A point ensemble's files: arrays, a table, and polydata that Slicer opens."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ..inputs.shapes import SECTIONS, Shape
from ..results import field_files
from ..results.errors import InputError
from ..results.grid import Array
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
    }
    (folder / field_files.POINTS).mkdir()
    np.savez(folder / field_files.POINTS_ARRAYS, **arrays | shape.cells)
    if len(mean) <= _MOST_ROWS:
        columns = dict(zip("lps", mean.T, strict=True)) | {"spread_mm": spread}
        columns |= {name: covariance[:, a, b] for name, (a, b) in _PAIRS.items()}
        rows = np.column_stack(list(columns.values())).round(6).tolist()
        table = [{"point": n} | dict(zip(columns, row, strict=True)) for n, row in enumerate(rows, 1)]
        write_table(folder / field_files.POINTS_TABLE, table)
    if shape.cells:
        _write_polydata(folder / field_files.POINTS_POLYDATA, ensemble.mean, shape.cells, spread, covariance)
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


def _write_polydata(
    path: Path, points: Array, cells: dict[str, Array], spread: Array, covariance: Array
) -> None:
    """VTK's legacy format. The library that reads polydata would write lines as polygons."""
    blocks = {f"DATASET POLYDATA\nPOINTS {len(points)} float": points.astype(">f4")}
    for section, records in cells.items():
        count = position = 0
        while position < len(records):
            count, position = count + 1, position + int(records[position]) + 1
        blocks[f"{section} {count} {len(records)}"] = records.astype(">i4")
    blocks[f"POINT_DATA {len(points)}\nSCALARS spread_mm float\nLOOKUP_TABLE default"] = spread.astype(">f4")
    blocks["TENSORS covariance float"] = covariance.astype(">f4")
    with path.open("wb") as file:
        file.write(b"# vtk DataFile Version 4.2\nRegistrationUncertainty output. SPACE=LPS\nBINARY\n")
        for header, values in blocks.items():
            file.write(header.encode() + b"\n" + values.tobytes() + b"\n")
