"""Scans, masks and doses. Each is returned on its own grid, in LPS mm; a 2D image has one slice."""

import numpy as np

from ..results.errors import InputError
from ..results.grid import Grid, Volume
from .image_files import ImageSource, load_image, name_of
from .intensities import mended
from .itk_images import to_sitk

__all__ = ["ImageSource", "read_dose", "read_mask", "read_scan", "require_same_unit", "to_sitk"]


def read_scan(source: ImageSource, role: str) -> Volume:
    """Finite float32 values in the scan's own units, with padding, hot voxels and NaN mended.

    ``role`` names the image in messages: "fixed" or "moving".
    """
    volume, name = _scalar(source, role), name_of(source, role)
    if sorted(volume.grid.shape)[1] < 8:
        size = " × ".join(map(str, volume.grid.shape[::-1]))
        raise InputError(f"{name} has only {size} voxels; give at least 8 along two of its axes.")
    return Volume(mended(volume.array, name), volume.grid)


def require_same_unit(fixed: Grid, moving: Grid) -> None:
    """Refuse scans whose sizes differ as only metres or micrometres taken for mm make them."""
    sizes = [float(np.max(grid.spacing * grid.shape)) for grid in (fixed, moving)]
    if max(sizes) > 100 * min(sizes):
        raise InputError(
            f"The fixed image is {sizes[0]:.3g} mm long, but the moving one {sizes[1]:.3g} mm; "
            "save both with their spacing and origin in mm."
        )


def read_mask(source: ImageSource) -> Volume:
    """True where the image is above 0, or above one half if it is a probability. No mask is empty."""
    volume = _scalar(source, "mask")
    probability = volume.array.dtype.kind == "f" and not np.any(volume.array > 1.001)
    inside = volume.array >= 0.5 if probability else volume.array > 0
    if not inside.any():
        raise InputError(f"{name_of(source, 'mask')} is empty; mark the region to assess, or give no mask.")
    return Volume(np.ascontiguousarray(inside), volume.grid)


def read_dose(source: ImageSource) -> Volume:
    """float32 values as stored, after DICOM's dose grid scaling. NaN marks what is unknown."""
    volume = _scalar(source, "dose")
    with np.errstate(over="ignore", invalid="ignore"):
        array = volume.array.astype(np.float32, order="C")
    array[np.isinf(array)] = np.nan
    if np.isnan(array).all():
        raise InputError(f"{name_of(source, 'dose')} holds no numbers; export it again.")
    return Volume(array, volume.grid)


def _scalar(source: ImageSource, role: str) -> Volume:
    stored = load_image(source, role)
    array = stored.volume.array
    # A segmentation whose segments overlap has several layers.
    if array.ndim == 4 and role == "mask" and "Segment0_ID" in stored.keys:
        return Volume(array.max(axis=3), stored.volume.grid)
    if array.ndim > 3:
        kind = "is 4D" if stored.series else "is a colour, vector or 4D image"
        raise InputError(
            f"{name_of(source, role)} {kind}, with {array.shape[3]} values per voxel; "
            "give one channel or time point of it."
        )
    return stored.volume
