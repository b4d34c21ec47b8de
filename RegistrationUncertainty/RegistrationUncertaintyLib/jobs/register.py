"""A whole registration of two scans: linear and then B-spline, or by the user's parameter files."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..elastix.driver import Elastix, Run, start_elastix
from ..elastix.parameters import ParameterMap, bspline_map, parameter_map
from ..inputs.elastix_chains import read_elastix_transform
from ..inputs.itk_transforms import affine_transform, chained
from ..posteriors.search import mismatch
from ..results.errors import ElastixError, InputError
from ..results.grid import Array, Grid, Volume
from ..results.settings import Progress
from ..results.working_grid import NOMINAL_SPACING, working_grid
from ..working.displacement import affine_field, matrix_of
from ..working.pair import Pair
from ..working.resample import resample

_USER_SECONDS = 4 * 3600.0
_OVERRIDES = {
    "WriteResultImage": "false",
    "WriteResultImageAfterEachResolution": "false",
    "ResampleInterpolator": "FinalBSplineInterpolator",
    "FinalBSplineInterpolationOrder": 0,
    "FixedInternalImagePixelType": "float",
    "MovingInternalImagePixelType": "float",
    "UseDirectionCosines": "true",
    "UseBinaryFormatForTransformationParameters": "false",
    "DefaultOutputPrecision": 15,
}
"""What a user's files say about elastix's input and output, which are ours to handle."""


def register_scans(
    fixed: Volume,
    moving: Volume,
    parameters: Sequence[Mapping[str, Sequence[str]]],
    executable: str | os.PathLike[str] | None,
    seed: int,
    progress: Progress,
) -> sitk.Transform:
    """The transform from fixed to moving LPS points. Without ``parameters``, our own recipe is used."""
    with start_elastix(executable) as elastix:
        if parameters:
            progress("Registering", 0)
            return _by_users_files(elastix, fixed, moving, parameters, seed)
        progress("Registering: linear", 0)
        pair = Pair.of(fixed, moving)
        frame = _frame(pair.grid, NOMINAL_SPACING)
        linear = _linear(elastix, pair, frame, seed)
        progress("Registering: B-spline", 0.4)
        pair = pair.under(affine_field(linear, pair.grid))
        pair.require_overlap()
        arrays = (pair.fixed, pair.warped, pair.overlap.view(np.uint8))
        names = [elastix.add_image(_image(Volume(array, pair.grid), frame)) for array in arrays]
        stage = bspline_map(_size(pair.grid), 10.0, levels=4, iterations=400, seed=seed)
        spline = _result(elastix.run([Run(names[0], names[1], [stage], names[2])])[0])
    return chained([affine_transform(frame), spline, affine_transform(linear @ np.linalg.inv(frame))])


def _linear(elastix: Elastix, pair: Pair, frame: Array, seed: int) -> Array:
    """Rigid and then affine, from the scans as they lie and from their centres aligned. The better wins."""
    corners = pair.grid.to_index(pair.moving.grid.corners())
    flat = np.array(pair.grid.shape) == 1
    # elastix cannot smooth an axis of fewer than four voxels.
    shape = np.where(flat, 1, np.maximum(4, np.ceil(np.ptp(corners, axis=0)))).astype(int)
    first = np.where(flat, 0, corners.mean(axis=0) - (shape - 1) / 2)
    view = Grid.from_axes(shape.tolist(), pair.grid.axes, pair.grid.to_lps(first))
    voxels, size = resample(pair.moving, view), np.minimum(_size(view), _size(pair.grid)).tolist()
    automatic = {"AutomaticScalesEstimation": "true", "AutomaticTransformInitialization": "false"}
    stages = [
        parameter_map(kind, size, levels=levels, iterations=200, seed=seed) | automatic
        for kind, levels in (("EulerTransform", 4), ("AffineTransform", 3))
    ]
    fixed = elastix.add_image(_image(Volume(pair.fixed, pair.grid), frame))
    mask = elastix.add_image(_image(Volume(pair.in_fixed.view(np.uint8), pair.grid), frame))
    offset = view.centre - pair.grid.centre
    shifts = [offset, np.zeros(3)] if np.linalg.norm(offset) > 5 * pair.scale else [np.zeros(3)]
    placed = (Volume(voxels, Grid.from_axes(view.shape, view.axes, view.origin - shift)) for shift in shifts)
    outcomes = elastix.run([Run(fixed, elastix.add_image(_image(v, frame)), stages, mask) for v in placed])
    found = []
    for outcome, shift in zip(outcomes, shifts, strict=True):
        if isinstance(outcome, Path):
            matrix = np.linalg.inv(frame) @ matrix_of(_result(outcome)) @ frame
            matrix[:3, 3] += shift
            found.append(matrix)
    if not found:
        _result(outcomes[0])
    return min(found, key=lambda matrix: mismatch(pair.under(affine_field(matrix, pair.grid))))


def _by_users_files(
    elastix: Elastix, fixed: Volume, moving: Volume, parameters: Sequence[ParameterMap], seed: int
) -> sitk.Transform:
    dimensions = len(_size(fixed.grid))
    if dimensions != len(_size(moving.grid)):
        raise InputError("elastix cannot register a 2D image with a 3D one; give two of the same kind.")
    plane = working_grid(fixed.grid)
    frame = np.eye(4) if dimensions == 3 else _frame(plane, plane.spacing[0])
    ours = _OVERRIDES | {"FixedImageDimension": dimensions, "MovingImageDimension": dimensions}
    stages = [{"RandomSeed": seed, **stage, **ours} for stage in parameters]
    names = [elastix.add_image(_image(scan, frame)) for scan in (fixed, moving)]
    found = _result(elastix.run([Run(names[0], names[1], stages, seconds=_USER_SECONDS)])[0])
    if dimensions == 3:
        return found
    return chained([affine_transform(frame), found, affine_transform(np.linalg.inv(frame))])


def _result(outcome: Path | ElastixError) -> sitk.Transform:
    if isinstance(outcome, ElastixError):
        raise ElastixError(f"The registration failed ({outcome}); check the images and any parameter files.")
    return read_elastix_transform(outcome)


def _size(grid: Grid) -> list[int]:
    return [n for n in grid.shape[::-1] if n > 1]


def _frame(working: Grid, voxel: float) -> Array:
    """From LPS to coordinates along the working grid, in which its voxels are ``voxel`` long.

    The axis of a single slice comes last, so that elastix can work in two dimensions.
    """
    order = sorted((2, 1, 0), key=lambda axis: working.shape[axis] == 1)
    return np.diag([voxel, voxel, voxel, 1]) @ np.linalg.inv(working.affine)[[*order, 3]]


def _image(volume: Volume, frame: Array) -> sitk.Image:
    image = sitk.GetImageFromArray(volume.array.squeeze())
    placed = (frame @ volume.grid.affine)[: image.GetDimension()]
    axes = placed[:, [axis for axis in (2, 1, 0) if volume.grid.shape[axis] > 1]]
    spacing = np.linalg.norm(axes, axis=0)
    image.SetOrigin(placed[:, 3].tolist())
    image.SetSpacing(spacing.tolist())
    image.SetDirection((axes / spacing).ravel().tolist())
    return image
