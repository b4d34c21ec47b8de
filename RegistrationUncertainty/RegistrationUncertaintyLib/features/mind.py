"""The distance between two images' modality independent neighbourhood descriptors (Heinrich 2012)."""

import math

import numpy as np

from ..results.grid import Array
from ..working.filters import gaussian
from ..working.parallel import in_parallel, kernel

CUBE = np.array([offset for offset in np.ndindex(3, 3, 3) if offset != (1, 1, 1)]) - 1
"""The 26 neighbours, in working voxels."""

SPARSE = np.array(
    [
        (z, y, x)
        for z in (-3, 0, 3)
        for y in range(-3, 4)
        for x in range(-3, 4)
        if (z, y, x) != (0, 0, 0) and (x * y == 0 or abs(x) == abs(y) or (z == 0 and abs(x * y) == 2))
    ]
)
"""The 2016 paper's 82 offsets. As there, the three planes are as far apart as the region is wide."""

PATCH_SIGMA = 0.5


def mind_distance(fixed: Array, warped: Array, region: Array) -> Array:
    """Per voxel, the Euclidean distance between the descriptors, each scaled to a maximum of 1.

    The channels would take gigabytes together, so only their sums of products and maxima are kept.
    """
    images = [np.ascontiguousarray(image, np.float32) for image in (fixed, warped)]
    variances = [_local_variance(image).ravel() for image in images]
    sums = np.zeros((5, fixed.size), np.float32)
    for offset in region:
        distances = [_patch_distance(image, offset).ravel() for image in images]
        in_parallel(_add_channel, fixed.size, *distances, *variances, sums)
    aa, ab, bb, top_a, top_b = sums.reshape(5, *fixed.shape)
    return np.sqrt(np.maximum(aa / top_a**2 - 2 * ab / (top_a * top_b) + bb / top_b**2, 0))


def _local_variance(image: Array) -> Array:
    variance = np.mean([_patch_distance(image, o) for o in CUBE[np.abs(CUBE).sum(axis=1) == 1]], axis=0)
    return np.maximum(variance, np.float32(1e-3 * variance.mean() + 1e-12))


def _patch_distance(image: Array, offset: Array) -> Array:
    squares = np.empty_like(image)
    in_parallel(_squared_difference, len(image), image, *offset, squares)
    return gaussian(squares, PATCH_SIGMA)


@kernel
def _squared_difference(start: int, stop: int, image: Array, dz: int, dy: int, dx: int, out: Array) -> None:
    depth, height, width = image.shape
    for z in range(start, stop):
        for y in range(height):
            other = image[min(max(z + dz, 0), depth - 1), min(max(y + dy, 0), height - 1)]
            for x in range(width):
                out[z, y, x] = (image[z, y, x] - other[np.uint64(min(max(x + dx, 0), width - 1))]) ** 2


@kernel
def _add_channel(start: int, stop: int, da: Array, db: Array, va: Array, vb: Array, sums: Array) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        # The limit keeps products clear of denormal numbers, which are slow.
        a, b = math.exp(-min(da[i] / va[i], np.float32(30))), math.exp(-min(db[i] / vb[i], np.float32(30)))
        sums[0, i] += a * a
        sums[1, i] += a * b
        sums[2, i] += b * b
        sums[3, i], sums[4, i] = max(sums[3, i], a), max(sums[4, i], b)
