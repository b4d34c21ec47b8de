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
    for size in array.shape if width > 1 or stride > 1 else ():
        # Each axis takes its turn in front, where the kernel can work on long rows.
        if size > 1:
            rows = np.ascontiguousarray(array, np.float32).reshape(size, -1)
            out = np.empty((len(range(stride // 2, size, stride)), rows.shape[1]), np.float32)
            _pool_rows(rows, width, maximum, stride, out)
            array = out.reshape(-1, *array.shape[1:])
        array = np.moveaxis(array, 0, -1)
    return np.ascontiguousarray(array, np.float32)


def nearby_maximum(values: Array) -> Array:
    """The maximum over each voxel's 3 × 3 × 3 box, as float32."""
    return pool(values, 3, maximum=True)


@kernel
def _pool_rows(rows: Array, width: int, maximum: bool, stride: int, out: Array) -> None:
    """van Herk's method: in blocks of the box's width, any box is one block's tail and the next's head."""
    size, lead = len(rows), (width - 1) // 2
    heads, tails = np.empty((2, size, 256), np.float32)
    for first in range(0, rows.shape[1], 256):
        count = min(256, rows.shape[1] - first)
        for n in range(size):
            back, behind = size - 1 - n, (size - n) % size
            _join(rows[n, first:], heads[n - 1], n % width > 0, maximum, heads[n], count)
            _join(rows[back, first:], tails[behind], behind % width > 0, maximum, tails[back], count)
        for node in range(len(out)):
            start = node * stride + stride // 2 - lead
            low, high = max(start, 0), min(start + width, size) - 1
            target, split = out[node, first:], low // width != high // width
            _join(
                tails[low] if split or low % width else heads[high],
                heads[high],
                split,
                maximum,
                target,
                count,
            )
            if not maximum:
                share = np.float32(1 / (high - low + 1))
                for i in range(count):
                    target[i] *= share


@kernel
def _join(a: Array, b: Array, both: bool, maximum: bool, out: Array, count: int) -> None:
    if not both:
        for i in range(count):
            out[i] = a[i]
    elif maximum:
        for i in range(count):
            out[i] = a[i] if a[i] > b[i] else b[i]
    else:
        for i in range(count):
            out[i] = a[i] + b[i]
