"""SimpleITK images as volumes, and back."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..results.grid import Array, Grid, Volume

NIFTI_DISPLACEMENT, NIFTI_VECTOR = "1006", "1007"
_DOSE_SCALING = "3004|000e"


@dataclass(frozen=True)
class StoredImage:
    """An image as its file holds it: any pixel type, and components or time points on a last axis.

    ``keys`` are the header's fields. ``series`` tells that the last axis is not declared as components.
    """

    volume: Volume
    keys: dict[str, str] = field(default_factory=dict)
    series: bool = False


class _Pixels:
    """Lends an image's memory to numpy and keeps the image alive, which SimpleITK's own views may not."""

    def __init__(self, image: sitk.Image) -> None:
        self.image = image
        self.__array_interface__ = sitk.GetArrayViewFromImage(image).__array_interface__


def grid_of(image: Any) -> Grid:
    """The first three axes of an image or of a reader's header. A 2D image is one slice at S = 0."""
    size = image.GetSize()
    n = min(len(size), 3)
    spacing = np.array(image.GetSpacing()[:n])
    # A slice is given a pixel's thickness, so that its voxels suit images of any scale.
    axes, origin = np.eye(3) * spacing.min(), np.zeros(3)
    axes[:n, :n] = np.reshape(image.GetDirection(), (len(size), -1))[:n, :n] * spacing
    origin[:n] = image.GetOrigin()[:n]
    return Grid.from_axes((*size, 1, 1)[2::-1], axes[:, ::-1], origin)


def keys_of(image: Any) -> dict[str, str]:
    """The header fields of an image or a reader."""
    return {key: image.GetMetaData(key) for key in image.GetMetaDataKeys() if key.isascii()}


def from_sitk(image: sitk.Image) -> StoredImage:
    """A read-only view of ``image``. A fourth axis of length 1 is dropped."""
    grid, frames, keys = grid_of(image), prod(image.GetSize()[3:]), keys_of(image)
    array = np.asarray(_Pixels(image)).reshape(frames, *grid.shape, -1)
    # ITK leaves an RT dose in its stored integers.
    if _DOSE_SCALING in keys and array.dtype.kind in "iu":
        array = array * float(keys[_DOSE_SCALING].strip("\0"))
    # ITK has turned the RAS vectors of a NIfTI displacement into LPS ones, but keeps the intent.
    if keys.get("intent_code") == NIFTI_DISPLACEMENT:
        keys["intent_code"] = NIFTI_VECTOR
    return StoredImage(with_components(np.moveaxis(array, 0, 3), grid), keys, frames > 1)


def with_components(array: Array, grid: Grid) -> Volume:
    """All axes after the grid's three become one, or none if they hold a single value."""
    array = array.reshape(*grid.shape, -1)
    return Volume(array[..., 0] if array.shape[3] == 1 else array, grid)


def to_sitk(volume: Volume) -> sitk.Image:
    """A 3D copy of ``volume``, in LPS mm. Booleans become uint8."""
    array = volume.array.view(np.uint8) if volume.array.dtype == bool else volume.array
    image = sitk.GetImageFromArray(array, isVector=array.ndim == 4)
    origin, spacing, direction = itk_geometry(volume.grid)
    image.SetOrigin(origin)
    image.SetSpacing(spacing)
    image.SetDirection(direction)
    return image


def itk_geometry(grid: Grid) -> tuple[list[float], list[float], list[float]]:
    """Origin, spacing and direction, in ITK's axis order."""
    direction = (grid.axes / grid.spacing)[:, ::-1]
    return grid.origin.tolist(), grid.spacing[::-1].tolist(), direction.ravel().tolist()
