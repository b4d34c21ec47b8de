"""Self-similarity descriptors (Heinrich's MIND-SSC), packed so that comparing two is a bit count."""

from itertools import combinations
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ..results.grid import Array
from ..working.parallel import in_parallel, kernel

UNKNOWN = np.uint64(2**64 - 1)
"""The descriptor of a voxel beyond a field of view."""

_NEIGHBOURS = np.vstack([np.eye(3, dtype=np.int64), -np.eye(3, dtype=np.int64)])
_EDGES = np.array([(a, b) for a, b in combinations(_NEIGHBOURS, 2) if a @ b == 0])
_THRESHOLDS = (-np.log([0.9, 0.7, 0.5, 0.3, 0.1])).astype(np.float32)
_NOISE_FLOOR = 0.01


def describe(image: Array, known: Array | None = None) -> Array:
    """One uint64 per voxel, which does not change with the image's brightness, contrast or its sign.

    It holds 12 distances between the 3³ patches around the voxel's six neighbours, each relative to
    their mean and in five bits of thermometer code. The number of bits in which two descriptors differ
    is therefore the L1 distance between them.
    """
    padded = np.pad(np.asarray(image, np.float32), 2, mode="edge")
    offsets = _EDGES @ np.array(padded.strides) // padded.itemsize
    # Without a floor, noise in empty regions would weigh as much as anatomy.
    lines = image if image.shape[2] > 1 else image.T
    floor = np.float32(_NOISE_FLOOR * 27 * np.mean(np.diff(lines[::2, ::2], axis=2) ** 2) + 1e-9)
    out = np.empty(image.shape, np.uint64)
    in_parallel(_describe, len(out), padded, offsets, floor, out)
    if known is not None:
        np.copyto(out, UNKNOWN, where=~known)
    return out


@intrinsic
def bit_count(context: Any, value: Any) -> Any:
    """The processor's population count, for use in kernels."""
    return types.int64(types.uint64), lambda context, builder, signature, values: builder.ctpop(values[0])


@kernel
def _describe(start: int, stop: int, padded: Array, offsets: Array, floor: float, out: Array) -> None:
    # Planes are handled as flat rows, so that every loop is long; their margins hold no meaning.
    flat, row = padded.reshape(-1), padded.shape[2]
    plane = padded.shape[1] * row
    count = plane - 4 * row - 4
    squares, columns = np.empty(count + 2 * row + 2, np.float32), np.empty(count + 2, np.float32)
    recent, patches = np.zeros((3, 12, count), np.float32), np.empty((12, count), np.float32)
    least, scale, code = np.empty(count, np.float32), np.empty(count, np.float32), np.empty(count, np.uint64)
    t0, t1, t2, t3, t4 = _THRESHOLDS[0], _THRESHOLDS[1], _THRESHOLDS[2], _THRESHOLDS[3], _THRESHOLDS[4]
    for z in range(start - 2, stop):
        for c in range(12):
            first = (z + 3) * plane + row + 1
            a, b = flat[first + offsets[c, 0] :], flat[first + offsets[c, 1] :]
            for i in range(len(squares)):
                squares[i] = (a[i] - b[i]) * (a[i] - b[i])
            a, b = squares[row:], squares[2 * row :]
            for i in range(len(columns)):
                columns[i] = squares[i] + a[i] + b[i]
            newest = recent[z % 3, c]
            for i in range(count):
                newest[i] = columns[i] + columns[i + 1] + columns[i + 2]
        if z < start:
            continue
        for i in range(count):
            least[i], scale[i], code[i] = np.inf, 0, 0
        for c in range(12):
            for i in range(count):
                patch = recent[0, c, i] + recent[1, c, i] + recent[2, c, i]
                patches[c, i], least[i], scale[i] = patch, min(least[i], patch), scale[i] + patch
        for i in range(count):
            scale[i] = np.float32(1) / (scale[i] * np.float32(1 / 12) - least[i] + floor)
        for c in range(12):
            for i in range(count):
                d = (patches[c, i] - least[i]) * scale[i]
                bits = (d > t0) | (d > t1) << 1 | (d > t2) << 2 | (d > t3) << 3 | (d > t4) << 4
                code[i] = code[i] << np.uint64(5) | np.uint64(bits)
        for y in range(out.shape[1]):
            line = code[y * row :]
            for x in range(out.shape[2]):
                out[z, y, x] = line[x]
