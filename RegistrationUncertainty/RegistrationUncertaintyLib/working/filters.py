"""Separable linear filters. Smoothing, resizing and B-spline evaluation are all one banded product."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from ..results.grid import Array
from .parallel import in_parallel, kernel


def apply_matrices(array: Array, matrices: Sequence[Array | None]) -> Array:
    """Multiply each of the first axes by its banded (new length, old length) matrix; None skips one."""
    array = np.ascontiguousarray(array, np.float32)
    steps = [(axis, matrix) for axis, matrix in enumerate(matrices) if matrix is not None]
    # The last axis does not vectorise, so it gets its turn while the array is smallest.
    growing = np.prod([m.shape[0] / m.shape[1] for _, m in steps]) > 1
    for axis, matrix in steps[::-1] if growing else steps:
        used = matrix != 0
        first, last = used.argmax(axis=1), used.shape[1] - used[:, ::-1].argmax(axis=1)
        shape = (*array.shape[:axis], len(matrix), *array.shape[axis + 1 :])
        source = array.reshape(int(np.prod(shape[:axis])), array.shape[axis], -1)
        out = np.empty((len(source), len(matrix), source.shape[2]), np.float32)
        weights = np.ascontiguousarray(matrix, np.float32)
        if source.shape[2] >= 8:
            in_parallel(_combine_rows, len(source) * len(matrix), source, weights, first, last, out)
        else:
            in_parallel(_combine_columns, len(source), source, weights, first, last, out)
        array = out.reshape(shape)
    return array


def gaussian(array: Array, sigma: ArrayLike) -> Array:
    """Smooth the first three axes. ``sigma`` is in voxels; weights are renormalised at the border."""
    sigmas = np.broadcast_to(sigma, 3).tolist()
    sizes = zip(array.shape[:3], sigmas, strict=True)
    return apply_matrices(array, [gaussian_matrix(n, s) if s > 0 and n > 1 else None for n, s in sizes])


def resize(array: Array, shape: Sequence[int]) -> Array:
    """The same field of view in ``shape`` voxels, as ``Grid.resized``: linear, and without aliasing."""
    sizes = zip(array.shape[:3], shape, strict=True)
    return apply_matrices(array, [_resizing(old, new) if old != new else None for old, new in sizes])


@lru_cache(64)
def gaussian_matrix(size: int, sigma: float) -> Array:
    distance = np.abs(np.arange(size)[:, None] - np.arange(size))
    weights = np.exp(-0.5 * (distance / sigma) ** 2) * (distance <= np.ceil(2.5 * sigma))
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def tent_matrix(positions: Array, size: int, reach: float = 1) -> Array:
    """Linear interpolation of ``size`` values at ``positions``; a greater ``reach`` also smooths."""
    weights = np.maximum(0, 1 - np.abs(np.clip(positions, 0, size - 1)[:, None] - np.arange(size)) / reach)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@lru_cache(64)
def _resizing(old: int, new: int) -> Array:
    return tent_matrix((np.arange(new) + 0.5) * old / new - 0.5, old, max(1, old / new))


@kernel
def _combine_rows(
    start: int, stop: int, source: Array, matrix: Array, first: Array, last: Array, out: Array
) -> None:
    for job in range(start, stop):
        block, new = job // len(matrix), job % len(matrix)
        target = out[block, new]
        for i in range(len(target)):
            target[i] = 0
        for old in range(first[new], last[new]):
            weight, row = matrix[new, old], source[block, old]
            for i in range(len(target)):
                target[i] += weight * row[i]


@kernel
def _combine_columns(
    start: int, stop: int, source: Array, matrix: Array, first: Array, last: Array, out: Array
) -> None:
    """The same product for short rows: 16 blocks are transposed, so that the inner loop runs along them."""
    lanes, total = np.zeros((source.shape[1], 16), np.float32), np.empty(16, np.float32)
    for block in range(start, stop, 16):
        count = min(16, stop - block)
        for c in range(source.shape[2]):
            for lane in range(count):
                row = source[block + lane]
                for old in range(len(row)):
                    lanes[old, lane] = row[old, c]
            for new in range(len(matrix)):
                for lane in range(len(total)):
                    total[lane] = 0
                for old in range(np.uint64(first[new]), np.uint64(last[new])):
                    weight = matrix[new, old]
                    for lane in range(len(total)):
                        total[lane] += weight * lanes[old, lane]
                for lane in range(count):
                    out[np.uint64(block + lane), new, c] = total[lane]
