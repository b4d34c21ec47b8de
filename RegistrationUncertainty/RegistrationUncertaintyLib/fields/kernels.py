"""The loops that evaluate all hypotheses at a position. They run along the hypotheses, which vectorises.

``table`` is :meth:`Posterior.table`, and ``shifts`` is the assessed displacement in the same layout, with
one hypothesis. ``frames`` holds 4 × 4 matrices: from the caller's coordinates to indices of the table, of
the shifts and of the moving-side volume, and from LPS to indices of that volume.
"""

from typing import Any

import numba
import numpy as np

from ..results.grid import Array
from ..working.parallel import kernel

OUTSIDE, INSIDE, MIXED = 0, 1, 2
"""Whether none, all or some of the hypotheses in a cell of the lattice fall in a structure."""

_ZERO, _ONE, _HALF = np.float32(0), np.float32(1), np.float32(0.5)
_inlined = numba.njit(forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


@_inlined
def _along(frames: Array, frame: int, axis: int, a: float, b: float, c: float) -> float:
    return (
        frames[frame, axis, 0] * a
        + frames[frame, axis, 1] * b
        + frames[frame, axis, 2] * c
        + frames[frame, axis, 3]
    )


@_inlined
def _cell(position: float, size: int) -> tuple[np.uint64, np.float32]:
    """The lower neighbour and the distance from it. Beyond the ends the nearest voxel counts."""
    clamped = min(max(np.float32(position), _ZERO), np.float32(size - 1))
    low = min(np.int32(clamped), np.int32(max(size - 2, 0)))
    return np.uint64(np.uint32(low)), clamped - np.float32(low)


@_inlined
def _trilinear(flat: Array, i: Any, dz: Any, dy: Any, dx: Any, fz: float, fy: float, fx: float) -> float:
    """Offsets are unsigned, which spares numba's test for negative indices."""
    gz, gy, gx = _ONE - fz, _ONE - fy, _ONE - fx
    near = gz * gy * gx * flat[i] + gz * gy * fx * flat[i + dx]
    near += gz * fy * gx * flat[i + dy] + gz * fy * fx * flat[i + dy + dx]
    far = fz * gy * gx * flat[i + dz] + fz * gy * fx * flat[i + dz + dx]
    far += fz * fy * gx * flat[i + dz + dy] + fz * fy * fx * flat[i + dz + dy + dx]
    return near + far


@_inlined
def _blend(flat: Array, shape: tuple[int, ...], frames: Array, frame: int, at: Array, out: Array) -> None:
    """Interpolate a table's rows at the caller's coordinates ``at``."""
    z, fz = _cell(_along(frames, frame, 0, at[0], at[1], at[2]), shape[0])
    y, fy = _cell(_along(frames, frame, 1, at[0], at[1], at[2]), shape[1])
    x, fx = _cell(_along(frames, frame, 2, at[0], at[1], at[2]), shape[2])
    size = np.uint64(len(out))
    dx = size * np.uint64(shape[2] > 1)
    dy = size * np.uint64(shape[2] * (shape[1] > 1))
    dz = size * np.uint64(shape[2] * shape[1] * (shape[0] > 1))
    first = ((z * np.uint64(shape[1]) + y) * np.uint64(shape[2]) + x) * size
    for n in range(size):
        out[n] = _trilinear(flat, first + n, dz, dy, dx, fz, fy, fx)


@_inlined
def _locate(frames: Array, at: Array, shift: Array, row: Array, base: Array, out: Array) -> None:
    """Moving-side indices of T(x) into ``base`` (3,), and of every hypothesis into ``out`` (3, K)."""
    count = np.uint64(out.shape[1])
    for axis in range(3):
        m0, m1, m2 = (
            np.float32(frames[3, axis, 0]),
            np.float32(frames[3, axis, 1]),
            np.float32(frames[3, axis, 2]),
        )
        start = np.float32(_along(frames, 2, axis, at[0], at[1], at[2]))
        start += m0 * shift[0] + m1 * shift[1] + m2 * shift[2]
        base[axis] = start
        for k in range(count):
            out[axis, k] = start + m0 * row[k] + m1 * row[count + k] + m2 * row[count + count + k]


@_inlined
def _padded_voxel(shape: tuple[int, ...], z: float, y: float, x: float) -> np.uint32:
    """The flat index of the nearest voxel of an array whose outermost voxels stand for all beyond."""
    k = np.int32(min(max(z + _HALF, _ZERO), np.float32(shape[0] - 1)))
    j = np.int32(min(max(y + _HALF, _ZERO), np.float32(shape[1] - 1)))
    i = np.int32(min(max(x + _HALF, _ZERO), np.float32(shape[2] - 1)))
    return np.uint32(np.int32(k * shape[1] + j) * np.int32(shape[2]) + i)


@kernel
def push_values(
    points: Array,
    table: Array,
    shifts: Array,
    frames: Array,
    volume: Array,
    nearest: bool,
    values: Array,
    weights: Array,
) -> None:
    """``values`` (N, K) are NaN outside ``volume``. A weighted table fills ``weights``."""
    count = table.shape[4]
    depth, height, width = volume.shape
    nodes, field, flat = table.reshape(-1), shifts.reshape(-1), volume.reshape(-1)
    row, indices = np.empty(table.shape[3] * count, np.float32), np.empty((3, count), np.float32)
    at, shift, base = np.empty(3), np.empty(3, np.float32), np.empty(3, np.float32)
    first, beyond = np.empty(count, np.uint32), np.empty(count, np.float32)
    dx, dy, dz = (
        np.uint64(width > 1),
        np.uint64(width * (height > 1)),
        np.uint64(width * height * (depth > 1)),
    )
    for n in range(len(points)):
        for axis in range(3):
            at[axis] = points[n, axis]
        _blend(nodes, table.shape, frames, 0, at, row)
        _blend(field, shifts.shape, frames, 1, at, shift)
        _locate(frames, at, shift, row, base, indices)
        for k in range(count):
            first[k], beyond[k] = 0, 0
        for axis in range(3):
            size = volume.shape[axis]
            for k in range(count):
                position = indices[axis, k]
                inside = (position >= np.float32(-0.5001)) & (position <= np.float32(size - 0.4999))
                beyond[k] += _ZERO if inside else np.float32(np.nan)
                low, fraction = _cell(position, size)
                indices[axis, k] = np.float32(fraction >= _HALF) if nearest else fraction
                first[k] = first[k] * np.uint32(size) + np.uint32(low)
        for k in range(count):
            value = _trilinear(
                flat, np.uint64(first[k]), dz, dy, dx, indices[0, k], indices[1, k], indices[2, k]
            )
            values[n, k] = value + beyond[k]
        for k in range(weights.shape[1]):
            weights[n, k] = row[3 * count + k]


@kernel
def push_mask(
    start: int,
    stop: int,
    table: Array,
    shifts: Array,
    frames: Array,
    mask: Array,
    cells: Array,
    assessed: Array,
    probability: Array,
    plain: Array,
    counts: Array,
) -> None:
    """Fill slices of ``probability``, and of ``plain``, the ``mask`` at T(x). The mask has an empty margin.

    ``counts`` (slice, 2, K) gains each hypothesis's voxels, not assessed and assessed. Only voxels in
    ``MIXED`` ``cells`` look at the hypotheses.
    """
    count, weighted = table.shape[4], table.shape[3] == 4
    nodes, field, flat, states = table.reshape(-1), shifts.reshape(-1), mask.reshape(-1), cells.reshape(-1)
    row, indices = np.empty(table.shape[3] * count, np.float32), np.empty((3, count), np.float32)
    at, shift, base = np.empty(3), np.empty(3, np.float32), np.empty(3, np.float32)
    voxels, hits = np.empty(count, np.uint32), np.empty(count, np.int32)
    for z in range(start, stop):
        certain = np.zeros(2, np.int32)
        for y in range(plain.shape[1]):
            for x in range(plain.shape[2]):
                k, j = np.float32(_along(frames, 0, 0, z, y, x)), np.float32(_along(frames, 0, 1, z, y, x))
                state = states[_padded_voxel(cells.shape, k, j, np.float32(_along(frames, 0, 2, z, y, x)))]
                if state == OUTSIDE:
                    continue
                group = np.uint64(assessed[z, y, x])
                if state == INSIDE:
                    probability[z, y, x], plain[z, y, x] = 1, True
                    certain[group] += 1
                    continue
                at[0], at[1], at[2] = z, y, x
                _blend(nodes, table.shape, frames, 0, at, row)
                _blend(field, shifts.shape, frames, 1, at, shift)
                _locate(frames, at, shift, row, base, indices)
                plain[z, y, x] = flat[_padded_voxel(mask.shape, base[0], base[1], base[2])]
                for h in range(count):
                    voxels[h] = _padded_voxel(mask.shape, indices[0, h], indices[1, h], indices[2, h])
                for h in range(count):
                    hits[h] = flat[voxels[h]]
                total = np.int32(0)
                for h in range(count):
                    counts[z, group, h] += hits[h]
                    total = np.int32(total + hits[h])
                share = 1.0 if total == count else total / count
                if weighted and 0 < total < count:
                    share = 0.0
                    for h in range(count):
                        share += row[3 * count + h] * hits[h]
                probability[z, y, x] = min(share, 1.0)
        for h in range(count):
            counts[z, 0, h] += certain[0]
            counts[z, 1, h] += certain[1]
