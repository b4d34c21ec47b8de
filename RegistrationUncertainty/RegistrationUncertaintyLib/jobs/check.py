"""Set a finished result against landmarks: propose them, check with them, and recalibrate."""

from __future__ import annotations

import os
from itertools import count as counting
from pathlib import Path
from typing import Any

from ..inputs.landmarks import LandmarkSource, read_landmark_pairs
from ..report.page import write_page
from ..results import folder
from ..results.errors import InputError
from ..results.folder import Result
from ..results.settings import Progress, Settings, silent, within
from ..validation.audit import as_markups, propose_points
from ..validation.landmarks import check_into, recalibrate_into, restore_into
from .revision import revised


def check(
    result: str | os.PathLike[str],
    fixed_landmarks: LandmarkSource,
    moving_landmarks: LandmarkSource,
    *,
    recalibrate: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Measure the error at landmark pairs, and return what the summary then holds under "check".

    Landmarks are files or (N, 3) arrays in LPS mm, each in its own image's frame. They replace those of
    an earlier check. ``recalibrate`` also fits the maps and the ensemble fields to them. The folder
    changes all at once, or not at all.

    >>> check("result", "fixed.mrk.json", "moving.mrk.json")["scores"]["coverage"]
    """
    earlier = Result(result)
    progress("Reading the landmarks", 0.0)
    grids = earlier.quality.grid, earlier.volume(folder.MOVING).grid
    points = read_landmark_pairs(fixed_landmarks, moving_landmarks, *grids)
    table = earlier.path / folder.LANDMARK_TABLE
    if table.exists() and "check" not in earlier.summary:
        raise InputError(f"The check's table would replace your file {table}; rename that file.")
    # The audit's points are the product's own file, but a check leaves them as they are.
    inputs = [s for s in (fixed_landmarks, moving_landmarks) if not str(s).endswith(folder.AUDIT_POINTS)]
    with revised(result, inputs) as copy:
        if recalibrate:
            progress("Recalibrating", 0.1)
            recalibrate_into(copy, *points)
        checked = check_into(copy, *points)
        _finish(copy, recalibrate, progress)
    progress("Done", 1.0)
    return checked


def undo_recalibration(result: str | os.PathLike[str], *, progress: Progress = silent) -> Result:
    """Restore the model's own maps, and the ensemble fields that follow from them."""
    if "recalibration" not in Result(result).summary:
        raise InputError(f"{os.fspath(result)} is not recalibrated, so there is nothing to undo.")
    with revised(result) as copy:
        progress("Restoring the maps", 0.1)
        restore_into(copy)
        _finish(copy, True, progress)
    progress("Done", 1.0)
    return Result(result)


def audit(result: str | os.PathLike[str], count: int = 20, *, seed: int = 0) -> list[list[float]]:
    """Propose up to ``count`` points of the fixed image, in LPS mm, for the user to find in the moving one.

    They are also written to the folder's ``audit_points.mrk.json``. An earlier, different list gets a
    number and stays, because someone may have matched its points.
    """
    Settings(seed=seed)
    points = propose_points(Result(result), count, seed)
    path, text = Path(result, folder.AUDIT_POINTS), as_markups(points).encode()
    if path.exists() and path.read_bytes() != text:
        names = (path.with_name(path.name.replace(".", f"-{number}.", 1)) for number in counting(1))
        path.rename(next(name for name in names if not name.exists()))
    path.write_bytes(text)
    return points.tolist()


def _finish(result: Result, maps_changed: bool, progress: Progress) -> None:
    if maps_changed and "fields" in result.summary:
        from ..fields.propagation import refresh

        refresh(result, within(progress, 0.3, 0.95))
    result.write_summary()
    progress("Writing the report", 0.95)
    write_page(result)
