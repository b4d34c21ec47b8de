"""Building SimpleITK transforms. They map fixed to moving points, in LPS mm."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from ..results.grid import Array, Grid, Volume
from ..working.displacement import parts_of
from .itk_images import from_sitk, to_sitk

# mm. A 2D transform acts alike on every plane of constant S within this distance of S = 0.
_DEPTH = 1e5


def affine_transform(matrix: Array) -> sitk.Transform:
    """From a 4 × 4 matrix."""
    return sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist())


def field_transform(field: Volume) -> sitk.Transform:
    """From displacements T(x) − x."""
    return sitk.DisplacementFieldTransform(to_sitk(Volume(np.asarray(field.array, float), field.grid)))


def planar_field_transform(field: Volume) -> sitk.Transform:
    """From the displacements of a 2D image, with two components or a third of 0. It acts at any S."""
    return field_transform(
        Volume(np.pad(field.array[..., :2], [(0, 0)] * 3 + [(0, 1)]), _deep(field.grid, 1))
    )


def chained(transforms: Sequence[sitk.Transform]) -> sitk.Transform:
    """The transform that applies the first of ``transforms`` first."""
    if len(transforms) == 1:
        return transforms[0]
    return sitk.CompositeTransform([part for transform in transforms for part in parts_of(transform)][::-1])


def in_3d(transform: sitk.Transform) -> sitk.Transform:
    """A 2D transform as the 3D one that keeps S. A 3D transform is returned as it is."""
    if transform.GetDimension() == 3:
        return transform
    return chained([_lifted(part) for part in parts_of(transform)] or [sitk.Transform()])


def _lifted(part: sitk.Transform) -> sitk.Transform:
    if isinstance(part, sitk.DisplacementFieldTransform):
        return planar_field_transform(from_sitk(part.GetDisplacementField()).volume)
    if isinstance(part, sitk.BSplineTransform):
        # Equal layers of control points, since the B-spline weights along S add up to one.
        planes = [from_sitk(image).volume for image in part.GetCoefficientImages()]
        grid = _deep(planes[0].grid, part.GetOrder() + 1)
        arrays = [np.broadcast_to(plane.array, grid.shape) for plane in planes] + [np.zeros(grid.shape)]
        images = [to_sitk(Volume(np.ascontiguousarray(array), grid)) for array in arrays]
        return sitk.Transform(sitk.BSplineTransform(images, part.GetOrder()))
    origin, *units = (np.array(part.TransformPoint(point)) for point in [(0, 0), (1, 0), (0, 1)])
    matrix = np.eye(4)
    matrix[:2, [0, 1, 3]] = np.column_stack([units[0] - origin, units[1] - origin, origin])
    return affine_transform(matrix)


def _deep(plane: Grid, layers: int) -> Grid:
    step = np.array([0, 0, 2 * _DEPTH])
    axes = np.column_stack([step, plane.axes[:, 1:]])
    return Grid.from_axes((layers, *plane.shape[1:]), axes, plane.origin - step * (layers - 1) / 2)
