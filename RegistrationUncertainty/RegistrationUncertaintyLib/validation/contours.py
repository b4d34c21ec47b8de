"""Measured agreement of structures that were drawn on both images, as AAPM TG-132 defines it."""

from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import binary_erosion
from scipy.spatial import KDTree

from ..results import field_files, folder
from ..results.folder import Result
from ..results.grid import Array, Grid, Volume
from ..working.displacement import bounding_box
from ..working.resample import covered, resample

_MARGIN = 3


class Agreement(NamedTuple):
    """``distance_mm`` is the mean over both surfaces, and None if the registration loses the structure."""

    name: str
    dice: float
    distance_mm: float | None


def agreements(result: Result) -> list[Agreement]:
    """For each name that is once among the moving and once among the fixed labels.

    The moving structure follows the assessed transform plainly. Only what both scans show is compared.
    """
    fixed, moving = (_by_name(result, part) for part in ("fixed_labels", "labels"))
    found = (_agreement(result, name, fixed[name], moving[name]) for name in fixed if name in moving)
    return [one for one in found if one]


def _by_name(result: Result, part: str) -> dict[str, tuple[int, int]]:
    """Each structure's layer, and its number there."""
    entries: list[dict[str, Any]] = result.summary["fields"][part]["structures"]
    names = [entry["name"] for entry in entries]
    return {e["name"]: (e["layer"], n) for n, e in enumerate(entries, 1) if names.count(e["name"]) == 1}


def _agreement(
    result: Result, name: str, fixed: tuple[int, int], moving: tuple[int, int]
) -> Agreement | None:
    drawn = _mask(result.volume(field_files.FIXED_LABELS), *fixed)
    carried = _mask(result.volume(field_files.MOVING_LABELS), *moving)
    if drawn is None or carried is None:
        return None
    field, whole = result.volume(folder.DISPLACEMENT), result.quality.grid
    landed = resample(carried, field.grid, field.array, outside=0) > 0
    boxes = [drawn.grid, *([field.grid.crop(bounding_box(landed))] if landed.any() else [])]
    corners = whole.to_index(np.vstack([box.corners() for box in boxes]))
    first, last = np.maximum(corners.min(axis=0) - _MARGIN, 0), np.maximum(corners.max(axis=0) + _MARGIN, 1)
    grid = whole.crop([slice(int(a), int(b)) for a, b in zip(first, last, strict=True)])
    if 0 in grid.shape:
        return None
    shifts = resample(field, grid)
    shown = covered(result.volume(folder.MOVING).grid, grid, shifts)
    one = shown & (resample(drawn, grid, outside=0) >= 0.5)
    other = shown & (resample(carried, grid, shifts, outside=0) >= 0.5)
    if not (one.any() or other.any()):
        return None
    dice = float(2 * np.sum(one & other) / (one.sum() + other.sum()))
    a, b = _surface(one, grid), _surface(other, grid)
    if not (len(a) and len(b)):
        return Agreement(name, dice, None)
    return Agreement(name, dice, float(np.r_[KDTree(a).query(b)[0], KDTree(b).query(a)[0]].mean()))


def _mask(layers: Volume, layer: int, number: int) -> Volume | None:
    """Cropped, with a rim of background so that interpolation finds its edge."""
    inside = layers.array[..., layer] == number
    if not inside.any():
        return None
    box = bounding_box(inside)
    grid, padded = layers.grid.crop(box), np.pad(inside[box], 1).astype(np.float32)
    return Volume(padded, Grid.from_axes(padded.shape, grid.axes, grid.to_lps([-1, -1, -1])))


def _surface(mask: Array, grid: Grid) -> Array:
    """The centres of the voxels that have a face on the background, LPS mm."""
    return grid.to_lps(np.argwhere(mask & ~binary_erosion(mask, border_value=1)))
