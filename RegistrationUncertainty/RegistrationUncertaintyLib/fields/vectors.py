"""Vector ensemble fields: where points of the moving image lie in the fixed image, under each hypothesis."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ..results.grid import Array, Volume
from ..results.posterior import Posterior
from ..results.probe import nearest
from ..working.displacement import length
from ..working.parallel import kernel, parallel_map
from ..working.resample import sample
from .push import Pusher

MOST_POSITIONS = 8_000_000
"""Of more points times hypotheses, only the first hypotheses are kept. Moments always use all."""

_CHUNK = 1024


@dataclass(frozen=True)
class PointEnsemble:
    """In LPS mm of the fixed image: ``positions`` (M, N, 3), their ``weights`` (M, N), and their moments.

    Where a point is not ``located``, in the assessed region, they are extrapolations.
    """

    positions: Array
    weights: Array
    mean: Array
    covariance: Array
    located: Array


def push_points(pusher: Pusher, points: Array, assessed: Volume) -> PointEnsemble:
    """Solve T(x) + deviation(x) = y for the moving LPS ``points`` y (N, 3), under every hypothesis.

    Where a hypothesis folds there are several solutions, and one near the mean field's is taken.
    """
    lattice, count = pusher.posterior.grid, len(pusher.posterior)
    centre = Pusher(Posterior(lattice, pusher.posterior.mean()[None]), pusher.displacement)
    nodes = lattice.points().reshape(-1, 3)
    images = KDTree(nodes + sample(pusher.displacement, nodes) + centre.table.reshape(-1, 3))
    kept = min(count, max(1, MOST_POSITIONS // len(points)))

    def work(start: int) -> tuple[Array, ...]:
        targets = points[start : start + _CHUNK]
        central, missed = _inverse(centre, targets, nodes[images.query(targets)[1]])
        solved = length(missed[:, 0, :3]) < lattice.spacing[-1] / 2
        positions, state = _inverse(pusher, targets, central[:, 0])
        weights = np.ones(positions.shape[:2]) if pusher.whole_fields else state[..., 3] + 1e-12
        weights /= weights.sum(axis=1, keepdims=True)
        mean = np.einsum("nk,nkc->nc", weights, positions)
        offsets = positions - mean[:, None]
        covariance = (offsets * weights[..., None]).swapaxes(1, 2) @ offsets
        covariance *= count / max(count - 1, 1) if pusher.whole_fields else 1
        some = (array[:, :kept].astype(np.float32) for array in (positions, weights))
        return *some, mean, covariance, solved & (nearest(assessed, mean) > 0)

    parts = parallel_map(work, range(0, len(points), _CHUNK))
    positions, weights, mean, covariance, located = map(np.concatenate, zip(*parts, strict=True))
    return PointEnsemble(positions.swapaxes(0, 1), weights.T, mean, covariance, located)


def _inverse(pusher: Pusher, targets: Array, guesses: Array) -> tuple[Array, Array]:
    """Positions (N, K, 3), and (N, K, 4): by how much each misses its target, and its weight."""
    positions = np.repeat(guesses[:, None], len(pusher.posterior), axis=1)
    state = np.empty((*positions.shape[:2], 4))
    frames, tolerance = (
        pusher.frames(np.eye(4), pusher.posterior.grid),
        1e-3 * pusher.displacement.grid.spacing[-1],
    )
    _newton(
        np.ascontiguousarray(targets, float), pusher.table, pusher.shifts, frames, tolerance, positions, state
    )
    return positions, state


@kernel
def _newton(
    targets: Array,
    table: Array,
    shifts: Array,
    frames: Array,
    tolerance: float,
    positions: Array,
    state: Array,
) -> None:
    """Damped Newton steps. Row c of ``jet`` is component c of the miss, after its gradient."""
    x, step, jet, index = np.empty(3), np.zeros(3), np.empty((4, 4)), np.empty((3, 4))
    for n in range(len(targets)):
        for k in range(positions.shape[1]):
            best, damping = np.inf, 0.0
            for _ in range(40):
                for c in range(4):
                    for a in range(4):
                        jet[c, a] = c == a and c < 3
                for c in range(3):
                    x[c] = positions[n, k, c] - damping * step[c]
                    jet[c, 3] = x[c] - targets[n, c]
                for part in range(2):
                    _add_jet(shifts if part else table, 0 if part else k, frames, part, x, index, jet)
                miss = jet[0, 3] ** 2 + jet[1, 3] ** 2 + jet[2, 3] ** 2
                if not miss < best:
                    damping /= 2
                    continue
                best, damping, state[n, k, 3] = miss, 1.0, jet[3, 3]
                for c in range(3):
                    positions[n, k, c], state[n, k, c] = x[c], jet[c, 3]
                if miss < tolerance**2:
                    break
                for c in range(3):
                    step[c] = _minor(jet, c) / _minor(jet, -1)


@kernel
def _minor(jet: Array, replaced: int) -> float:
    """The determinant of the gradient with one column replaced by the miss, for Cramer's rule."""
    a, b, c = 3 if replaced == 0 else 0, 3 if replaced == 1 else 1, 3 if replaced == 2 else 2
    return (
        jet[0, a] * (jet[1, b] * jet[2, c] - jet[1, c] * jet[2, b])
        - jet[0, b] * (jet[1, a] * jet[2, c] - jet[1, c] * jet[2, a])
        + jet[0, c] * (jet[1, a] * jet[2, b] - jet[1, b] * jet[2, a])
    )


@kernel
def _add_jet(table: Array, k: int, frames: Array, frame: int, x: Array, index: Array, jet: Array) -> None:
    """Add hypothesis ``k``'s trilinear value and gradient at the LPS point ``x``. ``index`` is scratch."""
    for a in range(3):
        free = frames[frame, a, 3]
        for c in range(3):
            free += frames[frame, a, c] * x[c]
        clamped = min(free, table.shape[a] - 1.0) if free > 0 else 0.0
        low = np.floor(clamped)
        index[a, 0], index[a, 1] = low, min(low + 1, table.shape[a] - 1.0)
        index[a, 2], index[a, 3] = clamped - low, clamped == free
    for corner in range(8):
        z, y, w = corner >> 2, corner >> 1 & 1, corner & 1
        wz = index[0, 2] if z else 1 - index[0, 2]
        wy = index[1, 2] if y else 1 - index[1, 2]
        ww = index[2, 2] if w else 1 - index[2, 2]
        gz = (2 * z - 1) * index[0, 3] * wy * ww
        gy = (2 * y - 1) * index[1, 3] * wz * ww
        gw = (2 * w - 1) * index[2, 3] * wz * wy
        for c in range(table.shape[3]):
            value = table[int(index[0, z]), int(index[1, y]), int(index[2, w]), c, k]
            jet[c, 3] += wz * wy * ww * value
            for a in range(3):
                jet[c, a] += (
                    gz * frames[frame, 0, a] + gy * frames[frame, 1, a] + gw * frames[frame, 2, a]
                ) * value
