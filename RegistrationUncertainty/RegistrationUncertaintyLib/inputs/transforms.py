"""A registration from any tool, as one 3D transform from fixed to moving LPS points."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TypeAlias

import numpy as np
import SimpleITK as sitk

from ..results.errors import InputError
from ..results.grid import Array, Grid, Volume
from ..results.settings import FIELD_CONVENTIONS
from ..results.working_grid import working_grid
from ..working.resample import resample
from .conventions import displacement_field, matrix_in_lps
from .elastix_chains import read_elastix_transform
from .guards import MOST_VALUES, existing_file
from .image_files import IMAGE_SUFFIXES, ImageSource, load_image, name_of
from .itk_files import read_itk_transform
from .itk_transforms import affine_transform, field_transform, in_3d, planar_field_transform

TransformSource: TypeAlias = "str | os.PathLike[str] | sitk.Transform | sitk.Image | Volume"

_MOST_KEPT_VALUES = 6e7
"""ITK needs a float64 copy of a field, so a larger one is kept only where an assessment samples it."""


def read_transform(
    source: TransformSource, fixed: Grid, moving: Grid, convention: str | None = None
) -> sitk.Transform:
    """A 3D transform from fixed to moving points, in LPS mm.

    ``convention`` is one of ``FIELD_CONVENTIONS``. It applies to fields and bare matrices only.
    """
    if convention is not None and convention not in FIELD_CONVENTIONS:
        raise InputError(
            f"There is no convention {convention!r}; choose one of {', '.join(FIELD_CONVENTIONS)}."
        )
    name = name_of(source, "transform")
    if isinstance(source, sitk.Transform):
        transform = source
    elif isinstance(source, str | os.PathLike) and not os.fspath(source).lower().endswith(IMAGE_SUFFIXES):
        transform = _read_file(existing_file(source, 8 * MOST_VALUES), fixed, moving, convention, name)
    else:
        return _read_field(source, fixed, moving, convention, name)
    if transform.GetDimension() == 2 and fixed.shape[0] > 1:
        raise InputError(f"{name} is 2D, but the images are 3D; give the transform that was made for them.")
    transform = in_3d(transform)
    if not np.all(np.abs([transform.TransformPoint(point) for point in _probes(fixed).tolist()]) < 1e8):
        raise InputError(f"{name} holds NaN, Inf or impossible values; run the registration again.")
    return transform


def _probes(grid: Grid) -> Array:
    return grid.resized((5, 5, 5)).points().reshape(-1, 3)


def _read_field(
    source: ImageSource, fixed: Grid, moving: Grid, convention: str | None, name: str
) -> sitk.Transform:
    stored = load_image(source, "transform")
    field = displacement_field(stored, fixed, moving, convention, name)
    axial = field.grid.shape[0] == 1 and np.allclose(field.grid.axes[2, 1:], 0)
    # A 2D file cannot tell where along S its slice lies.
    planar = axial and stored.volume.array.shape[3] == 2
    lift = np.array([0, 0, (fixed.centre - field.grid.centre)[2] * planar])
    if not (field.grid.contains(_probes(fixed) - lift).any() or fixed.contains(field.grid.centre + lift)):
        raise InputError(f"{name} is a field outside the fixed image; give the images that it was made for.")
    if planar:
        return planar_field_transform(field)
    if field.array.size > _MOST_KEPT_VALUES:
        grid = working_grid(fixed)
        field = Volume(resample(field, grid, outside=0), grid)
    return field_transform(field)


def _read_file(path: Path, fixed: Grid, moving: Grid, convention: str | None, name: str) -> sitk.Transform:
    with path.open("rb") as file:
        start = file.read(2**16).decode("utf-8-sig", "replace")
    if re.search(r"^\s*(\(\s*Transform\s|Transform\s*=)", start, re.MULTILINE):
        return read_elastix_transform(path, (fixed, moving))
    if (matrix := _bare_matrix(start)) is not None:
        return affine_transform(matrix_in_lps(matrix, fixed, moving, convention, name))
    if start.startswith("MGH_GPUIT_BSP"):
        raise InputError(
            f"{name} is plastimatch's own B-spline; make a field of it with plastimatch xf-convert."
        )
    return read_itk_transform(path, name)


def _bare_matrix(text: str) -> Array | None:
    try:
        matrix = np.array(text.split(), float).reshape(4, 4)
    except ValueError:
        return None
    usable = np.all(abs(matrix) < 1e7) and np.allclose(matrix[3], [0, 0, 0, 1])
    return matrix if usable and abs(np.linalg.det(matrix)) > 1e-9 else None
