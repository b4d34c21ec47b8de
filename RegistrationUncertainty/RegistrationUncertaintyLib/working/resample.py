"""Trilinear interpolation, on grids and at points."""

import math

import numpy as np

from ..results.grid import Array, Grid, Shape, Volume
from .filters import apply_matrices, tent_matrix
from .parallel import in_parallel, kernel

_NO_DISPLACEMENT = np.zeros((0, 0, 0, 3), np.float32)


def resample(
    volume: Volume, grid: Grid, displacement: Array | None = None, outside: float | None = None
) -> Array:
    """``volume`` at x + ``displacement``(x), for every voxel centre x of ``grid``, as float32.

    ``displacement`` is ``grid.shape`` + (3,), in LPS mm. Beyond the volume's outermost voxels the result
    is ``outside``, or the nearest value when that is None. Vector volumes keep their last axis.
    """
    values = np.ascontiguousarray(volume.array, np.float32).reshape(*volume.grid.shape, -1)
    to_index = np.linalg.inv(volume.grid.affine)
    mapping = to_index @ grid.affine
    moves = np.abs(mapping[:3, :3]) * grid.shape > 1e-3
    if displacement is None and np.all(moves.sum(axis=0) == 1) and np.all(moves.sum(axis=1) == 1):
        out = _along_axes(values, mapping, moves.argmax(axis=0).tolist(), grid.shape, outside)
        return out.reshape(grid.shape + volume.array.shape[3:])
    shifts = _NO_DISPLACEMENT if displacement is None else np.ascontiguousarray(displacement, np.float32)
    out = np.empty((*grid.shape, values.shape[3]), np.float32)
    rows = grid.shape[0] * grid.shape[1]
    fill = np.float32(outside or 0)
    in_parallel(_resample, rows, values, mapping, to_index, shifts, outside is None, fill, out)
    return out.reshape(grid.shape + volume.array.shape[3:])


def sample(volume: Volume, points: Array, outside: float | None = None) -> Array:
    """``volume`` at LPS ``points`` (..., 3), as float32. ``outside`` is as in :func:`resample`."""
    # Offsets from the centre keep their precision in float32, however far the scanner's origin is.
    offsets = (np.asarray(points) - volume.grid.centre).reshape(-1, 1, 1, 3)
    centre = Grid.from_axes(offsets.shape[:3], np.zeros((3, 3)), volume.grid.centre)
    if not offsets.size:
        return np.empty(np.shape(points)[:-1] + volume.array.shape[3:], np.float32)
    return resample(volume, centre, offsets, outside).reshape(np.shape(points)[:-1] + volume.array.shape[3:])


def covered(source: Grid, grid: Grid, displacement: Array | None = None) -> Array:
    """Where x + ``displacement``(x) lies in ``source``'s field of view, for the centres x of ``grid``."""
    whole = Volume(np.ones((1, 1, 1), np.float32), source.resized((1, 1, 1)))
    return resample(whole, grid, displacement, outside=0) > 0


def _along_axes(values: Array, mapping: Array, axes: list[int], shape: Shape, outside: float | None) -> Array:
    """Between grids with parallel axes, one axis can be done at a time, which is several times faster."""
    lines = [mapping[old, 3] + mapping[old, new] * np.arange(shape[new]) for new, old in enumerate(axes)]
    values = values.transpose(*axes, 3)
    sizes = list(zip(lines, values.shape, strict=False))
    out = apply_matrices(values, [tent_matrix(line, size) for line, size in sizes])
    if outside is not None:
        for axis, (line, size) in enumerate(sizes):
            out.swapaxes(0, axis)[(line < -0.5001) | (line > size - 0.4999)] = outside
    return out


@kernel
def _resample(
    start: int,
    stop: int,
    values: Array,
    grid_to_index: Array,
    lps_to_index: Array,
    shifts: Array,
    extend: bool,
    fill: float,
    out: Array,
) -> None:
    depth, height, width, components = values.shape
    count = out.shape[2]
    flat = values.reshape(-1)
    position = np.empty((3, count), np.float32)
    first = np.empty(count, np.uint64)
    beyond = np.empty(count, np.bool_)
    # Unsigned offsets spare numba's test for negative indices. A single slice has no neighbour.
    dx = np.uint64(components * (width > 1))
    dy = np.uint64(components * width * (height > 1))
    dz = np.uint64(components * width * height * (depth > 1))
    for row in range(start, stop):
        z, y = row // out.shape[1], row % out.shape[1]
        for x in range(count):
            first[x], beyond[x] = 0, False
        for axis in range(3):
            g, m, line = grid_to_index[axis], lps_to_index[axis], position[axis]
            size = values.shape[axis]
            offset, step = g[0] * z + g[1] * y + g[3], g[2]
            for x in range(count):
                line[x] = offset + step * x
            if shifts.size:
                m0, m1, m2, u = np.float32(m[0]), np.float32(m[1]), np.float32(m[2]), shifts[z, y]
                for x in range(count):
                    line[x] += m0 * u[x, 0] + m1 * u[x, 1] + m2 * u[x, 2]
            for x in range(count):
                p = line[x]
                beyond[x] |= not -0.5001 <= p <= size - 0.4999
                p = min(p, np.float32(size - 1)) if p > 0 else np.float32(0)
                low = min(np.float32(math.floor(p)), np.float32(max(size - 2, 0)))
                line[x] = p - low
                first[x] = first[x] * np.uint64(size) + np.uint64(low)
        for c in range(components):
            for x in range(count):
                i = first[x] * np.uint64(components) + np.uint64(c)
                fz, fy, fx = position[0, x], position[1, x], position[2, x]
                a = flat[i] + fx * (flat[i + dx] - flat[i])
                b = flat[i + dy] + fx * (flat[i + dy + dx] - flat[i + dy])
                d = flat[i + dz] + fx * (flat[i + dz + dx] - flat[i + dz])
                e = flat[i + dz + dy] + fx * (flat[i + dz + dy + dx] - flat[i + dz + dy])
                near, far = a + fy * (b - a), d + fy * (e - d)
                out[z, y, x, c] = fill if beyond[x] and not extend else near + fz * (far - near)
