"""Means and maxima over boxes, at a cost that does not grow with the box."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..results.grid import Array, Shape
from ..results.working_grid import CELL, NOMINAL_SPACING
from ..working.parallel import kernel, parallel_map


def feature_name(mother: str, pooling: str, box_mm: int) -> str:
    """``pooling`` is "mean" or "max"; the box is in nominal mm."""
    return f"{mother}:{pooling}:{box_mm}"


def mother_of(name: str) -> str:
    return name.partition(":")[0]


def pooled_features(mothers: Mapping[str, Array], names: Sequence[str], lattice: Shape) -> Array:
    """The named features at the lattice's nodes, (features,) + ``lattice``.

    A mother feature lies on the lattice, or on the working grid.
    """
    out = np.empty((len(names), *lattice), np.float32)

    def fill(index: int) -> None:
        mother, pooling, box = names[index].split(":")
        stride = 1 if mothers[mother].shape == lattice else CELL
        width = max(1, round(int(box) * stride / (CELL * NOMINAL_SPACING)))
        out[index] = pool(mothers[mother], width, pooling == "max", stride)

    parallel_map(fill, range(len(names)))
    return out


def pool(array: Array, width: int, maximum: bool, stride: int = 1) -> Array:
    """Pool over boxes of ``width`` voxels, cut at the border, around the centre of every ``stride``³ cell.

    An even box reaches one voxel further towards higher indices.
    """
    array = np.ascontiguousarray(array, np.float32)
    for axis, size in enumerate(array.shape):
        if size > 1 and (width > 1 or stride > 1):
            shape = (*array.shape[:axis], len(range(stride // 2, size, stride)), *array.shape[axis + 1 :])
            lines = array.reshape(int(np.prod(shape[:axis])), size, -1)
            out = np.empty((len(lines), shape[axis], lines.shape[2]), np.float32)
            _pool_lines(lines, width, maximum, stride, out)
            array = out.reshape(shape)
    return array


def nearby_maximum(values: Array) -> Array:
    """The maximum over each voxel's 3 × 3 × 3 box, as float32."""
    return pool(values, 3, maximum=True)


@kernel
def _pool_lines(lines: Array, width: int, maximum: bool, stride: int, out: Array) -> None:
    """van Herk's method: cut into blocks of the box's width, any box is one block's tail and the next's head."""
    size, lead = lines.shape[1], (width - 1) // 2
    heads, tails = np.empty((2, size, 128), np.float32)
    for outer in range(len(lines)):
        for first in range(0, lines.shape[2], 128):
            count = min(128, lines.shape[2] - first)
            for n in range(size):
                back = size - 1 - n
                ahead, behind = lines[outer, n, first:], lines[outer, back, first:]
                _join(ahead, heads[n - 1], n % width > 0, maximum, heads[n], count)
                _join(
                    behind,
                    tails[(back + 1) % size],
                    n > 0 and (back + 1) % width > 0,
                    maximum,
                    tails[back],
                    count,
                )
            for node in range(out.shape[1]):
                start = node * stride + stride // 2 - lead
                low, high = max(start, 0), min(start + width, size) - 1
                target, split = out[outer, node, first:], low // width != high // width
                _join(
                    tails[low] if split or low % width else heads[high],
                    heads[high],
                    split,
                    maximum,
                    target,
                    count,
                )
                if not maximum:
                    for i in range(count):
                        target[i] /= high - low + 1


@kernel
def _join(a: Array, b: Array, both: bool, maximum: bool, out: Array, count: int) -> None:
    for i in range(count):
        out[i] = a[i] if not both else max(a[i], b[i]) if maximum else a[i] + b[i]
