"""Pushing a moving-side value through a posterior, which is all that an ensemble field is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..results.grid import Array, Grid, Volume
from ..results.posterior import Posterior
from ..working.displacement import bounding_box
from ..working.parallel import in_parallel
from .kernels import INSIDE, MIXED, OUTSIDE, push_mask, push_values

Box = tuple[slice, ...]


class Pusher:
    """The hypotheses x ↦ T(x) + deviation(x), from fixed to moving LPS mm.

    ``displacement`` is T(x) − x, on the posterior's grid or on a whole subdivision of it.
    """

    def __init__(self, posterior: Posterior, displacement: Volume) -> None:
        self.table = posterior.table()
        self.posterior = Posterior.from_table(posterior.grid, self.table)
        self.displacement = displacement
        self.shifts = np.ascontiguousarray(displacement.array, np.float32)[..., None]
        self.whole_fields = posterior.weights is None

    def values(self, volume: Volume, points: Array, *, nearest: bool = False) -> tuple[Array, Array]:
        """``volume`` under each hypothesis at fixed LPS ``points`` (N, 3), and its weight; both (N, K).

        Values are NaN outside the volume. Equal weights are left out, as an array of shape (N, 0).
        """
        count = len(self.posterior)
        values = np.empty((len(points), count), np.float32)
        weights = np.empty((len(points), 0 if self.whole_fields else count), np.float32)
        array, frames = np.ascontiguousarray(volume.array, np.float32), self.frames(np.eye(4), volume.grid)
        points = np.ascontiguousarray(points, float)
        push_values(points, self.table, self.shifts, frames, array, nearest, values, weights)
        return values, weights

    def frames(self, to_lps: Array, target: Grid) -> Array:
        """The kernels' matrices, for coordinates that ``to_lps`` takes to the fixed image."""
        to_index = np.linalg.inv([self.posterior.grid.affine, self.displacement.grid.affine, target.affine])
        return np.concatenate([to_index @ to_lps, to_index[2:]])


@dataclass(frozen=True)
class PushedMask:
    """A structure on ``box`` of the fixed grid.

    ``plain`` is the structure under the assessed transform alone. ``counts`` (2, K) holds each
    hypothesis's voxels where the registration was not assessed, and where it was.
    """

    box: Box
    probability: Array
    plain: Array
    counts: Array


class MaskPusher:
    """Pushes masks that are crops of one moving-side ``grid``, working only near their boundaries.

    Each cell of the lattice knows a box that holds all its hypotheses. Where a mask is full or empty
    throughout that box, the cell's voxels are certain and no hypothesis is looked at.
    """

    def __init__(self, pusher: Pusher, grid: Grid, assessed: Volume) -> None:
        self.pusher, self.grid, self.assessed = pusher, grid, assessed
        self._first, self._stop = _reach(pusher, grid)

    def push(self, mask: Volume) -> PushedMask:
        """``mask`` is boolean, and its outermost voxels are empty."""
        cells, pusher, fixed = self._cells(mask), self.pusher, self.assessed.grid
        box = _fixed_box(cells, pusher.posterior.grid, fixed)
        crop = fixed.crop(box)
        probability, plain = np.zeros(crop.shape, np.float32), np.zeros(crop.shape, bool)
        counts = np.zeros((crop.shape[0], 2, len(pusher.posterior)), np.int32)
        assessed = np.ascontiguousarray(self.assessed.array[box])
        sources = (pusher.table, pusher.shifts, pusher.frames(crop.affine, mask.grid), mask.array, cells)
        in_parallel(push_mask, len(plain), *sources, assessed, probability, plain, counts)

        used = (probability > 0) | plain
        kept = bounding_box(used) if used.any() else (slice(0, 1),) * 3
        box = tuple(slice(a.start + b.start, a.start + b.stop) for a, b in zip(box, kept, strict=True))
        return PushedMask(box, probability[kept], plain[kept], counts.sum(axis=0))

    def _cells(self, mask: Volume) -> Array:
        corner = np.rint(self.grid.to_index(mask.grid.origin)).astype(int).tolist()
        touching = np.ones(self._first.shape[1], bool)
        for first, stop, start, size in zip(self._first, self._stop, corner, mask.grid.shape, strict=True):
            touching &= (stop > start) & (first < start + size)
        near = np.flatnonzero(touching)
        ends = np.array([self._first[:, near], self._stop[:, near]]) - np.array(corner)[:, None]
        clipped = np.clip(ends, 0, np.array(mask.grid.shape)[:, None])

        sums = np.zeros(np.array(mask.grid.shape) + 1, np.int32)
        np.cumsum(mask.array, axis=2, dtype=np.int32, out=sums[1:, 1:, 1:])
        # Adding whole rows and planes is several times faster than cumsum along a slow axis.
        for parts in (sums, sums.swapaxes(0, 1)):
            for n in range(1, len(parts)):
                parts[n] += parts[n - 1]
        inside = sum(
            (-1) ** (k + j + i + 1) * sums[clipped[k, 0], clipped[j, 1], clipped[i, 2]].astype(np.int64)
            for k, j, i in np.ndindex(2, 2, 2)
        )
        cells = np.zeros(len(touching), np.uint8)
        cells[near] = np.select(
            [inside == 0, inside == np.prod(ends[1] - ends[0], axis=0)], [OUTSIDE, INSIDE], MIXED
        )
        return cells.reshape(self.pusher.posterior.grid.shape)


def _reach(pusher: Pusher, target: Grid) -> tuple[Array, Array]:
    """(3, cells) twice: the ranges of ``target``'s voxels that hold T and all hypotheses within each cell.

    Interpolation never leaves the range of its nodes, so the nodes around a cell bound it.
    """
    lattice, to_index = pusher.posterior.grid, np.linalg.inv(target.axes).astype(np.float32)
    lowest, highest = np.empty((2, *lattice.shape, 3), np.float32)
    for z, nodes in enumerate(pusher.table):
        deviations = to_index @ nodes[..., :3, :]
        lowest[z], highest[z] = deviations.min(axis=-1, initial=0), deviations.max(axis=-1, initial=0)
    shifts = pusher.displacement.array @ to_index.T
    centres = target.to_index(lattice.points())
    half = np.abs(to_index @ lattice.axes) @ (np.array(lattice.shape) > 1) / 2 + 0.01
    low = centres - half + _pooled(shifts, lattice, np.minimum) + _pooled(lowest, lattice, np.minimum)
    high = centres + half + _pooled(shifts, lattice, np.maximum) + _pooled(highest, lattice, np.maximum)
    first, last = (np.floor(end + 0.5).reshape(-1, 3).T.astype(np.int32, order="C") for end in (low, high))
    return first, last + 1


def _pooled(values: Array, lattice: Grid, extreme: Callable[..., Array]) -> Array:
    """The extreme over each cell's voxels and one more all round."""
    for axis, cells in enumerate(lattice.shape):
        step = values.shape[axis] // cells
        firsts = np.arange(cells) * step
        pooled = values.take(firsts - 1, axis, mode="clip")
        for offset in range(step + 1):
            extreme(pooled, values.take(firsts + offset, axis, mode="clip"), out=pooled)
        values = pooled
    return values


def _fixed_box(cells: Array, lattice: Grid, fixed: Grid) -> Box:
    """The fixed voxels, at least one, around all cells that are not ``OUTSIDE``."""
    if not cells.any():
        return (slice(0, 1),) * 3
    corners = fixed.to_index(lattice.crop(bounding_box(cells)).corners())
    first = np.clip(np.floor(corners.min(axis=0)), 0, np.array(fixed.shape) - 1)
    stop = np.clip(np.ceil(corners.max(axis=0)) + 1, first + 1, fixed.shape)
    return tuple(slice(int(a), int(b)) for a, b in zip(first, stop, strict=True))


def points_of(grid: Grid, voxels: Array) -> Array:
    """The LPS centres (N, 3) of voxels given by flat index."""
    return grid.to_lps(np.stack(np.unravel_index(voxels, grid.shape), axis=-1).astype(float))
