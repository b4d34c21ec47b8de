"""Transforms as displacement fields: T(x) − x in LPS mm, T mapping fixed to moving points."""

import numpy as np
import SimpleITK as sitk

from ..results.errors import InputError
from ..results.grid import Array, Grid, Volume
from .filters import apply_matrices
from .parallel import in_parallel, kernel
from .resample import resample


def displacement_of(transform: sitk.Transform, grid: Grid, inside: Array | None = None) -> Array:
    """Sample ``transform`` on ``grid``, as float32.

    Beyond the bounding box of ``inside`` the edge's values repeat, because ITK's non-linear transforms
    jump to the identity where their own grid ends.
    """
    if transform.IsLinear():
        return affine_field(matrix_of(transform), grid)
    box = bounding_box(inside) if inside is not None else tuple(slice(0, n) for n in grid.shape)
    part, stages = grid.crop(box), parts_of(transform)
    quick = all(stage.IsLinear() or _is_smooth_spline(stage, grid) for stage in stages)
    field = _by_stages(stages, part) if quick else _by_itk(transform, part)
    if not np.isfinite(field.sum()):
        raise InputError("The transform holds NaN or infinite values; run the registration again.")
    margins = [(kept.start, n - kept.stop) for kept, n in zip(box, grid.shape, strict=True)]
    return np.pad(field, [*margins, (0, 0)], mode="edge")


def matrix_of(transform: sitk.Transform) -> Array:
    """A linear transform as a 4 × 4 matrix that acts on LPS points."""
    *units, origin = map_points(transform, np.eye(4, 3))
    return np.vstack([np.column_stack([*(units - origin), origin]), [0, 0, 0, 1]])


def parts_of(transform: sitk.Transform) -> list[sitk.Transform]:
    """The plain transforms within, in the order in which they act."""
    if transform.GetName() != "CompositeTransform":
        return [transform.Downcast()]
    # No recursion: SimpleITK wraps a kind that it does not know in a new composite at every access.
    chain = sitk.CompositeTransform(transform)
    chain.FlattenTransform()
    return [chain.GetNthTransform(n).Downcast() for n in reversed(range(chain.GetNumberOfTransforms()))]


def map_points(transform: sitk.Transform, points: Array) -> Array:
    """T at LPS points (N, 3)."""
    return np.array([transform.TransformPoint(point) for point in np.asarray(points, float).tolist()])


def bounding_box(mask: Array) -> tuple[slice, ...]:
    """The smallest box that holds every set voxel of a mask that is not empty."""
    planes = np.asarray(mask.any(axis=0))
    used = [np.flatnonzero(line) for line in (mask.any(axis=(1, 2)), planes.any(axis=1), planes.any(axis=0))]
    return tuple(slice(int(line[0]), int(line[-1]) + 1) for line in used)


def linear_part(field: Volume, where: Array) -> Array:
    """The displacements of :func:`fitted_matrix`."""
    return affine_field(fitted_matrix(field, where), field.grid)


def fitted_matrix(field: Volume, where: Array) -> Array:
    """The affine transform that fits ``field`` best ``where`` it is set: 4 × 4, on LPS points."""
    nodes = tuple(slice(1, None, 3) if n > 6 else slice(None) for n in field.grid.shape)
    chosen = np.zeros_like(where)
    chosen[nodes] = where[nodes]
    chosen = chosen if np.count_nonzero(chosen) > 100 else where
    indices = np.argwhere(chosen)
    centre, values = indices.mean(axis=0), field.array[chosen].astype(float)
    offsets = indices - centre
    slopes = np.linalg.lstsq(offsets.T @ offsets, offsets.T @ values, rcond=1e-9)[0].T
    gradient = slopes @ np.linalg.inv(field.grid.axes)
    matrix = np.eye(4)
    matrix[:3] += np.column_stack([gradient, values.mean(axis=0) - gradient @ field.grid.to_lps(centre)])
    return matrix


def affine_field(matrix: Array, grid: Grid) -> Array:
    """The displacements on ``grid`` of a 4 × 4 ``matrix`` that acts on LPS points."""
    change = (matrix - np.eye(4)) @ grid.affine
    return _affine_field(grid, change[:3, :3], change[:3, 3])


def bspline_field(coefficients: Array, positions: list[Array]) -> Array:
    """A cubic B-spline on a lattice: ``positions`` are, per axis, its coordinates in control points."""
    matrices: list[Array | None] = []
    for count, position in zip(coefficients.shape, positions, strict=False):
        d = np.abs(position[:, None] - np.arange(count))
        matrices.append(
            np.maximum(2 - d, 0) ** 3 / 6 - np.maximum(1 - d, 0) ** 3 * 2 / 3 if count > 1 else None
        )
    return apply_matrices(coefficients, matrices)


def jacobian_determinant(field: Volume) -> Array:
    """det(∂T/∂x) by central differences, one-sided at the border. It is negative where T folds."""
    out = np.empty(field.grid.shape, np.float32)
    axes = (field.grid.axes / np.cbrt(np.linalg.det(field.grid.axes))).T
    step = 1 / np.cbrt(np.linalg.det(field.grid.axes))
    in_parallel(_jacobian, len(out), np.ascontiguousarray(field.array, np.float32), axes.copy(), step, out)
    return out


def length(vectors: Array) -> Array:
    """Euclidean length along the last axis; several times faster than ``np.linalg.norm``."""
    return np.sqrt(np.einsum("...c,...c->...", vectors, vectors))


def _by_itk(transform: sitk.Transform, grid: Grid) -> Array:
    geometry = grid.origin, grid.spacing[::-1], (grid.axes / grid.spacing)[:, ::-1].ravel()
    size, kind = grid.shape[::-1], sitk.sitkVectorFloat32
    image = sitk.TransformToDisplacementField(transform, kind, size, *(part.tolist() for part in geometry))
    return sitk.GetArrayFromImage(image)


def _by_stages(stages: list[sitk.Transform], grid: Grid) -> Array:
    """Ten times faster than ITK, and within a few hundredths of a voxel of it."""
    field = np.zeros((*grid.shape, 3), np.float32)
    for stage in stages:
        if stage.IsLinear():
            matrix = matrix_of(stage)
            field = affine_field(matrix, grid) + field @ matrix[:3, :3].T.astype(np.float32)
        else:
            field += resample(_tabulated(stage, grid, field), grid, field, outside=0)
    return field


def _is_smooth_spline(stage: sitk.Transform, grid: Grid) -> bool:
    if not isinstance(stage, sitk.BSplineTransform) or stage.GetOrder() != 3:
        return False
    return min(stage.GetFixedParameters()[6:9]) >= 4 * max(grid.spacing)


def _tabulated(spline: sitk.Transform, grid: Grid, field: Array) -> Volume:
    """The spline's displacements, as finely as ``grid``, wherever ``field`` can take that grid's points."""
    size, origin, spacing, direction = np.split(np.array(spline.GetFixedParameters()), [3, 6, 9])
    nodes = Grid.from_axes(size[::-1].tolist(), (direction.reshape(3, 3) * spacing)[:, ::-1], origin)
    rough = grid.crop([slice(None, None, 4)] * 3)
    reached = nodes.to_index(rough.points() + np.nan_to_num(field[::4, ::4, ::4])).reshape(-1, 3)
    margin, last = 12 * max(grid.spacing) / nodes.spacing, np.array(nodes.shape) - 2
    low, high = np.clip(reached.min(axis=0) - margin, 1, last), np.clip(reached.max(axis=0) + margin, 1, last)
    high = np.maximum(high, low + 1e-9)
    shape = np.ceil((high - low) * nodes.spacing / max(grid.spacing)).astype(int) + 1
    table = Grid.from_axes(shape.tolist(), nodes.axes * (high - low) / (shape - 1), nodes.to_lps(low))
    coefficients = np.moveaxis(np.reshape(spline.GetParameters(), (3, *nodes.shape)), 0, -1)
    return Volume(bspline_field(coefficients, list(map(np.linspace, low, high, shape))), table)


def _affine_field(grid: Grid, slopes: Array, first: Array) -> Array:
    """``slopes`` has a column of mm per voxel for each array axis; ``first`` is the value at voxel 0."""
    k, j, i = (np.arange(n)[:, None] * slope for n, slope in zip(grid.shape, slopes.T, strict=True))
    plane = (j[:, None] + i).astype(np.float32).ravel()
    rows = np.tile((k + first).astype(np.float32), grid.shape[1] * grid.shape[2])
    rows += plane
    return rows.reshape(*grid.shape, 3)


@kernel
def _jacobian(start: int, stop: int, u: Array, axes: Array, step: float, out: Array) -> None:
    depth, height, width = out.shape
    m = np.empty((3, 3))
    for z in range(start, stop):
        z0, z1 = max(z - 1, 0), min(z + 1, depth - 1)
        for y in range(height):
            y0, y1 = max(y - 1, 0), min(y + 1, height - 1)
            per_z, per_y = step / max(z1 - z0, 1), step / max(y1 - y0, 1)
            for x in range(width):
                x0, x1 = max(x - 1, 0), min(x + 1, width - 1)
                per_x = step * (0.5 if x1 - x0 == 2 else 1.0)
                for c in range(3):
                    m[0, c] = axes[0, c] + (u[z1, y, x, c] - u[z0, y, x, c]) * per_z
                    m[1, c] = axes[1, c] + (u[z, y1, x, c] - u[z, y0, x, c]) * per_y
                    m[2, c] = axes[2, c] + (u[z, y, x1, c] - u[z, y, x0, c]) * per_x
                out[z, y, x] = (
                    m[0, 0] * (m[1, 1] * m[2, 2] - m[1, 2] * m[2, 1])
                    - m[0, 1] * (m[1, 0] * m[2, 2] - m[1, 2] * m[2, 0])
                    + m[0, 2] * (m[1, 0] * m[2, 1] - m[1, 1] * m[2, 0])
                )
