"""Each node matches its own patch of intensities near an answer, free of its neighbours.

Descriptors and splines both blur the motion across a sliding surface, where a small patch still finds
its match. The steps are too rough for a transform, so they only serve to measure the error.
"""

import numpy as np

from ..results.grid import Array
from ..results.working_grid import CELL
from ..working.filters import apply_matrices
from ..working.pair import Pair
from ..working.parallel import in_parallel, kernel

WIDTH = 5
REACH = 4.3
"""A patch's edge and its longest step, in working voxels. The kernels' sums are written out for this edge."""

RELUCTANCE = 0.5
"""How fast a step's log prior falls, per working voxel."""

NOISE_FLOOR = 0.003
"""Times the mean variance of a patch. Flatter patches stay where they are."""

_SHARPNESS = 45.0
_ENOUGH_VOXELS = 50
"""With fewer voxels of the scans themselves in a patch, chance correlations run high."""


def match_patches(pair: Pair) -> tuple[Array, Array]:
    """On the lattice: each node's step in working voxels (numpy order), and its correlation without it.

    Intensities say nothing between unlike modalities, so the steps fade where the scans do not correlate.
    """
    voxels = pair.resolved * WIDTH ** np.count_nonzero(np.array(pair.grid.shape) > 1)
    sharpness = _SHARPNESS * min(1, voxels / _ENOUGH_VOXELS) ** 2
    steps, correlation = expected_steps(pair.fixed, pair.warped, sharpness)
    typical = correlation.sum() / max(1, np.count_nonzero(correlation))
    return steps * np.float32(np.interp(typical, [0.1, 0.4], [0, 1])), correlation


def expected_steps(fixed: Array, moving: Array, sharpness: float) -> tuple[Array, Array]:
    """The mean of the steps, each weighed by its prior and (1 + ``sharpness`` (c − ½) / 64)⁶⁴.

    c is the patches' correlation, or 0 if that is negative. Also returns the correlation at no step.
    """
    flat = np.array(fixed.shape) == 1
    radii, nodes = int(REACH) * ~flat, [-(-n // CELL) for n in fixed.shape]
    steps = np.array(sorted(np.indices(2 * radii + 1).reshape(3, -1).T - radii, key=np.linalg.norm))
    steps = steps[np.linalg.norm(steps, axis=1) <= REACH]
    priors = np.exp(-RELUCTANCE * np.linalg.norm(steps, axis=1)).astype(np.float32)
    margins = [(margin, margin) for margin in radii + (WIDTH - CELL) // 2 + flat * (CELL // 2)]
    fixed, moving = (np.pad(scan, margins, mode="edge") for scan in (fixed, moving))
    own = _statistics(fixed, [r + CELL * np.arange(n) for r, n in zip(radii, nodes, strict=True)])
    other = _statistics(moving, [np.arange(n - WIDTH + 1) for n in moving.shape])
    floor = np.float32(NOISE_FLOOR * own[1].mean() + 1e-7)
    textured = own[1] > floor
    for variance in (own[1], other[1]):
        np.divide(1, np.sqrt(variance + floor), out=variance)
    sums = np.zeros((nodes[0], 5, *nodes[1:]), np.float32)
    in_parallel(_weigh, len(sums), fixed, moving, own, other, radii, steps, priors, sharpness / 64, sums)
    sums = np.moveaxis(sums, 1, -1)
    return sums[..., 1:4] / sums[..., :1] * textured[..., None], sums[..., 4] * textured


def _statistics(scan: Array, corners: list[Array]) -> tuple[Array, Array]:
    """The mean and the variance of the patches that begin at the indices ``corners`` of each axis."""
    boxes = [
        (np.abs(np.arange(size) - WIDTH // 2 - first[:, None]) <= WIDTH // 2) / WIDTH
        for size, first in zip(scan.shape, corners, strict=True)
    ]
    mean = apply_matrices(scan, boxes)
    return mean, np.maximum(apply_matrices(scan * scan, boxes) - mean * mean, 0)


@kernel
def _weigh(
    start: int,
    stop: int,
    fixed: Array,
    moving: Array,
    own: tuple[Array, Array],
    other: tuple[Array, Array],
    radii: Array,
    steps: Array,
    priors: Array,
    gain: float,
    out: Array,
) -> None:
    """``own`` and ``other`` are the patches' means and reciprocal deviations. Each plane of ``out`` gets
    the sum of the weights, that of the weighted steps, and the first step's correlation.
    """
    rows, count, width = out.shape[2], out.shape[3], fixed.shape[2]
    plane, span = fixed.shape[1] * width, CELL * (count - 1) + WIDTH
    products = np.empty((CELL * (rows - 1) + WIDTH - 1) * width + span, np.float32)
    columns, correlation = np.empty(span, np.float32), np.empty((rows, count), np.float32)
    values = correlation.reshape(-1)
    for z in range(start, stop):
        first = (CELL * z + radii[0]) * plane + radii[1] * width + radii[2]
        sums = out[z].reshape(5, -1)
        for n in range(len(steps)):
            dz, dy, dx = steps[n]
            # Neighbouring patches overlap, so their products are summed along one axis after the other.
            shifted = first + dz * plane + dy * width + dx
            _sum_planes(fixed.reshape(-1)[first:], moving.reshape(-1)[shifted:], plane, products)
            for y in range(rows):
                _sum_rows(products[CELL * y * width :], width, columns)
                k, j, left = CELL * z + radii[0] + dz, CELL * y + radii[1] + dy, radii[2] + dx
                mean, scale = own[0][z, y], own[1][z, y]
                other_mean, other_scale = other[0][k, j, left:], other[1][k, j, left:]
                for x in range(count):
                    i = CELL * x
                    total = columns[i] + columns[i + 1] + columns[i + 2] + columns[i + 3] + columns[i + 4]
                    covariance = total * np.float32(1 / WIDTH**3) - mean[x] * other_mean[i]
                    correlation[y, x] = covariance * scale[x] * other_scale[i]
            if n == 0:
                for i in range(len(values)):
                    sums[4, i] = values[i]
            for i in range(len(values)):
                # Six squarings vectorise, where an exponential does not.
                weight = np.float32(1) + np.float32(gain) * (max(values[i], np.float32(0)) - np.float32(0.5))
                for _ in range(6):
                    weight *= weight
                values[i] = weight * priors[n]
            for row, factor in enumerate((1, dz, dy, dx)):
                for i in range(len(values)):
                    sums[row, i] += np.float32(factor) * values[i]


@kernel
def _sum_planes(a: Array, b: Array, plane: int, out: Array) -> None:
    a1, a2, a3, a4 = a[plane:], a[2 * plane :], a[3 * plane :], a[4 * plane :]
    b1, b2, b3, b4 = b[plane:], b[2 * plane :], b[3 * plane :], b[4 * plane :]
    for i in range(len(out)):
        out[i] = a[i] * b[i] + a1[i] * b1[i] + a2[i] * b2[i] + a3[i] * b3[i] + a4[i] * b4[i]


@kernel
def _sum_rows(a: Array, row: int, out: Array) -> None:
    b, c, d, e = a[row:], a[2 * row :], a[3 * row :], a[4 * row :]
    for i in range(len(out)):
        out[i] = a[i] + b[i] + c[i] + d[i] + e[i]
