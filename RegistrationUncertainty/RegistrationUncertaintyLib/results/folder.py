"""The result folder: its file names, and reading it back. ``docs/formats.md`` describes every file."""

from __future__ import annotations

import json
import os
from numbers import Real
from pathlib import Path
from typing import Any

from .errors import InputError
from .grid import Volume
from .nrrd import read_nrrd

FORMAT_VERSION = 1

SUMMARY = "summary.json"
REPORT = "report.html"
TRANSFORM = "transform.h5"
FEATURES = "features"
LANDMARK_TABLE = "landmarks.csv"
AUDIT_POINTS = "audit_points.mrk.json"

# On the fixed grid.
PREDICTED_ERROR = "predicted_error.nrrd"
ERROR_P90 = "error_p90.nrrd"
QUALITY = "quality.nrrd"

# On the working grid.
REFINED_TRANSFORM = "refined_transform.nrrd"
DISPLACEMENT = "state/displacement.nrrd"
FIXED = "state/fixed.nrrd"
WARPED = "state/warped.nrrd"
JACOBIAN = "state/jacobian.nrrd"

# On the lattice.
RESIDUAL = "state/residual.nrrd"
ERROR_QUANTILES = "state/error_quantiles.nrrd"
MODEL_QUANTILES = "state/model_quantiles.nrrd"  # only while ERROR_QUANTILES is recalibrated
FLAGGED = "state/flagged.nrrd"  # nodes that may never read "correct"
ANATOMY = "state/anatomy.nrrd"  # nodes that are not empty background
ENSEMBLE = "state/ensemble"

LANDMARKS = "state/landmarks.npz"  # the last check's points and errors

# On its own grid.
MOVING = "state/moving.nrrd"

QUANTILE_LEVELS = (0.1, 0.5, 0.9)
"""The components of ``ERROR_QUANTILES``, in mm. The last two are what the maps interpolate."""

_REQUIRED = {
    "warnings": list,
    "seed": int,
    "settings": {"preset": str, "class_limits": list, "working_spacing_mm": Real, "error_floor_mm": Real},
    "inputs": dict,
    "versions": dict,
    "statistics": {"assessed_share": Real, "mean_mm": Real, "classes": dict},
    "worst_regions": list,
}


def member_name(number: int) -> str:
    """The file of one elastix member's deviations from the assessed transform."""
    return f"{ENSEMBLE}/{number:02}.nrrd"


class Result:
    """A result folder, fresh or reopened.

    >>> result = Result("result")
    >>> result.predicted_error.array  # mm, (slice, row, column), NaN where not assessed
    """

    def __init__(self, path: str | os.PathLike[str], *, finished: bool = True) -> None:
        """Only a folder that is not ``finished`` may lack parts of its summary."""
        self.path = Path(path).absolute()
        self.summary = _read_summary(self.path, _REQUIRED if finished else {})

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Result({str(self.path)!r})"

    def volume(self, name: str) -> Volume:
        """Any NRRD file of the folder, by its relative path."""
        return read_nrrd(self.path / name)

    @property
    def predicted_error(self) -> Volume:
        """mm, on the fixed grid; NaN where not assessed."""
        return self.volume(PREDICTED_ERROR)

    @property
    def error_p90(self) -> Volume:
        """The pointwise 90th percentile of the error, mm, on the fixed grid; NaN where not assessed."""
        return self.volume(ERROR_P90)

    @property
    def quality(self) -> Volume:
        """``Quality`` values on the fixed grid."""
        return self.volume(QUALITY)

    @property
    def warnings(self) -> list[str]:
        return self.summary["warnings"]

    def write_summary(self) -> None:
        """Store changes made to ``summary``."""
        write_summary(self.path, self.summary)


def write_summary(folder: Path, summary: dict[str, Any]) -> None:
    """Replace the folder's summary in one step, so that a crash leaves the old one or the new one."""
    partial = folder / f"{SUMMARY}.partial"
    partial.write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n", encoding="utf-8")
    partial.replace(folder / SUMMARY)


def _read_summary(folder: Path, required: dict[str, Any]) -> dict[str, Any]:
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        newer = summary["format_version"] > FORMAT_VERSION
        if not (newer or _fits(summary, required)):
            raise ValueError("an entry has the wrong type")
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(
            f"{folder} is not a result folder, or its {SUMMARY} is damaged; name a folder that assess wrote."
        ) from error
    if newer:
        raise InputError(f"{folder} was written by a newer release; update RegistrationUncertainty.")
    return summary


def _fits(value: Any, kind: Any) -> bool:
    if isinstance(kind, dict):
        return all(_fits(value[key], inner) for key, inner in kind.items())
    return isinstance(value, kind)
