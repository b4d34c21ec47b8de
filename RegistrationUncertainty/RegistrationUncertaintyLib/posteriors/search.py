"""The displacement search: a second opinion that shares neither elastix's metric nor its optimiser."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..results.grid import Array, Grid, Volume
from ..results.posterior import Posterior
from ..results.working_grid import CELL, at_nodes
from ..working.displacement import length
from ..working.filters import gaussian, resize
from ..working.pair import Pair
from ..working.resample import resample
from .costs import Costs, cheapest, matching_costs, regularise
from .descriptors import describe
from .walker import diffuse, likelihood, random_walker

WIDE_RADIUS = 9
"""Steps of two working voxels: ±36 nominal mm, and ±44 with the finer levels."""

_NEAR_RADIUS = 3
_WIDE_PENALTIES = (25, 100)
_NEAR_PENALTIES = (20, 150)
_WALKER = {"beta": 100.0, "gamma": 1.5}
_TEMPERATURE = 20.0
_UNKNOWN_COST = 1.3
"""Times the typical cost. Below 1, anatomy would rather leave the field of view than be matched."""

_HEAD_START = 15.0
"""Bits per cell by which the answer near T must win, since T may have been fitted to a false match."""


@dataclass(frozen=True)
class Match:
    """The descriptors of a pair, at the working resolution or a coarser one."""

    fixed: Array
    moving: Array
    typical_cost: float

    @classmethod
    def of(cls, fixed: Array, pair: Pair) -> Match:
        """``fixed`` is the fixed scan's descriptors, and sets the resolution."""
        moving = _described(pair.warped, pair.in_moving, fixed.shape)
        differences = (fixed[::2, ::2] ^ moving[::2, ::2])[(fixed[::2, ::2] | moving[::2, ::2]) < 2**63]
        return cls(fixed, moving, float(np.bitwise_count(differences).mean()) if differences.size else 20.0)

    def costs(self, radius: int) -> Costs:
        return matching_costs(self.fixed, self.moving, radius, _UNKNOWN_COST * self.typical_cost)

    def backward(self) -> Match:
        return Match(self.moving, self.fixed, self.typical_cost)


@dataclass(frozen=True)
class SecondOpinion:
    """``displacement`` is the best answer on the working grid: LPS mm, fixed to moving.

    ``findings`` are maps on the lattice, with lengths in nominal mm and costs in bits per cell.
    """

    displacement: Array
    findings: dict[str, Array]


def search(pair: Pair) -> SecondOpinion:
    """Search widely around T's linear part and closely around T, and keep the better match at each node.

    Starting from the linear part matters: where T is wrong it distorts the warped scan beyond matching.
    """
    fixed = _described(pair.fixed, pair.in_fixed, pair.grid.shape)
    wide, findings = search_widely(pair)
    far, far_costs = _search_closely(fixed, pair.under(wide))
    near, near_costs = _search_closely(fixed, pair)
    advantage = gaussian(far_costs["found"] - near_costs["found"], 2) - _HEAD_START
    trust_near = resize(0.5 + 0.5 * np.tanh(advantage / 4), pair.grid.shape)
    near_nodes, far_nodes = at_nodes(near), at_nodes(far)
    near -= far
    near *= trust_near[..., None]
    near += far
    best, spread, cost = _walk(fixed, pair.under(near))
    best_nodes = at_nodes(best)
    lengths = {
        "search_distance": best_nodes - pair.at_nodes,
        "far_distance": far_nodes - pair.at_nodes,
        "near_distance": near_nodes - pair.at_nodes,
        "disagreement": far_nodes - near_nodes,
        "correction": far_nodes - at_nodes(wide),
        "roughness": best_nodes - gaussian(best_nodes, 1.5),
    }
    findings |= {name: length(vectors) / pair.scale for name, vectors in lengths.items()}
    findings |= {
        "walker_spread": spread,
        "cost_assessed": near_costs["start"],
        "cost_found": cost,
        "cost_gain": near_costs["start"] - cost,
        "distinctness": far_costs["chance"] - far_costs["found"],
        "far_advantage": near_costs["found"] - far_costs["found"],
        "unseen": 1 - resize(pair.under(best).overlap, pair.lattice.shape),
    }
    return SecondOpinion(best, findings)


def walker_posterior(pair: Pair, answer: Array, radius: int = 2) -> Posterior:
    """The random walker's probabilities for every step of up to ``radius`` voxels from ``answer``."""
    around = pair.under(answer)
    costs = Match.of(_described(pair.fixed, pair.in_fixed, pair.grid.shape), around).costs(radius)
    values, steps = _listed(costs)
    weights = random_walker(
        resize(pair.fixed, pair.lattice.shape), values, temperature=_TEMPERATURE, **_WALKER
    )
    shifts = (np.broadcast_to(step, pair.at_nodes.shape) for step in pair.to_lps(steps))
    deviations = np.stack([around.after(shift, pair.lattice) - pair.at_nodes for shift in shifts])
    return Posterior(pair.lattice, deviations, np.ascontiguousarray(np.moveaxis(weights, -1, 0)))


def resting_costs(pair: Pair, answers: Sequence[Array]) -> list[Array]:
    """Each node's cost in bits per cell, under each displacement on the working grid."""
    fixed = _described(pair.fixed, pair.in_fixed, pair.grid.shape)
    return [Match.of(fixed, pair.under(answer)).costs(0).at_zero for answer in answers]


def mismatch(pair: Pair) -> float:
    """The mean cost of the pair as it lies, in bits per voxel at half resolution."""
    match = Match.of(_coarse_descriptors(pair), pair)
    seen = np.count_nonzero(pair.overlap) / np.count_nonzero(pair.in_fixed)
    # Sliding out of view must not pay.
    return match.typical_cost * (1 + 0.1 * (1 - seen))


def _coarse_descriptors(pair: Pair) -> Array:
    """The fixed scan's descriptors at half the working resolution."""
    return _described(pair.fixed, pair.in_fixed, pair.grid.coarsened(2).shape)


def search_widely(pair: Pair) -> tuple[Array, dict[str, Array]]:
    """A rough answer around T's linear part, and findings; both as in :class:`SecondOpinion`.

    It runs forward and backward at half resolution, since a match that is real is found from both sides.
    """
    match = Match.of(_coarse_descriptors(pair), pair.linear)
    backward = _choose_widely(match.backward())[0]
    forward, totals = _choose_widely(match)
    nodes = Grid.from_axes(forward.shape[:3], CELL * np.eye(3), 0)
    round_trip = forward + resample(Volume(backward, nodes), nodes, forward)
    own = resize(pair.at_nodes - pair.linear.at_nodes, nodes.shape) @ np.linalg.inv(2 * pair.grid.axes).T
    own_index = np.clip(np.rint(own).astype(int) + totals.radius, 0, 2 * np.array(totals.radius))
    findings = {
        "inconsistency": 4 * length(round_trip),
        "on_border": np.abs(forward).max(axis=-1) > WIDE_RADIUS - 0.6,
        "implausibility": totals.at(own_index),
    }
    answer = _moved(pair.linear, 2 * forward)
    return answer, {name: resize(values, pair.lattice.shape) for name, values in findings.items()}


def _choose_widely(match: Match) -> tuple[Array, Costs]:
    costs = match.costs(WIDE_RADIUS)
    regularise(costs, *_WIDE_PENALTIES)
    return _between_steps(costs, cheapest(costs)), costs


def _search_closely(fixed: Array, pair: Pair) -> tuple[Array, dict[str, Array]]:
    costs = Match.of(fixed, pair).costs(_NEAR_RADIUS)
    totals = Costs(costs.values.copy(), costs.radius)
    regularise(totals, *_NEAR_PENALTIES)
    index = cheapest(totals)
    corners = costs.window[..., :: 2 * _NEAR_RADIUS, :: 2 * _NEAR_RADIUS, :: 2 * _NEAR_RADIUS]
    chance = corners.mean(axis=(3, 4, 5), dtype=np.float32)
    found = {"start": costs.at_zero, "found": costs.at(index), "chance": chance}
    return _moved(pair, _between_steps(costs, index)), found


def _walk(fixed: Array, pair: Pair) -> tuple[Array, Array, Array]:
    """The random walker's mean over the adjacent voxels, its spread, and the least cost."""
    values, steps = _listed(Match.of(fixed, pair).costs(1))
    moments = likelihood(values, _TEMPERATURE) @ np.column_stack([steps, np.sum(steps**2, axis=1)])
    moments = diffuse(resize(pair.fixed, pair.lattice.shape), moments, **_WALKER)
    mean = moments[..., :3]
    spread = 2 * np.sqrt(np.maximum(moments[..., 3] - length(mean) ** 2, 0))
    return _moved(pair, mean), spread, values.min(axis=-1).astype(np.float32)


def _listed(costs: Costs) -> tuple[Array, Array]:
    """Costs as nodes + (K,), and the K steps in voxels."""
    window = costs.window
    steps = np.array(list(np.ndindex(window.shape[3:]))) - costs.radius
    return window.reshape(*window.shape[:3], -1), steps.astype(np.float32)


def _between_steps(costs: Costs, index: Array) -> Array:
    """Steps from zero, moved to the tip of the V through the neighbouring costs."""
    steps = (index - costs.radius).astype(np.float32)
    middle = gaussian(costs.at(index), 0.7)
    for axis in np.flatnonzero(costs.radius):
        beside = (
            np.clip(index + side * np.eye(3, dtype=int)[axis], 0, 2 * np.array(costs.radius))
            for side in (-1, 1)
        )
        low, high = (gaussian(costs.at(neighbour), 0.7) for neighbour in beside)
        steps[..., axis] += np.clip(
            (low - high) / (2 * np.maximum(np.maximum(low, high) - middle, 10)), -0.5, 0.5
        )
    return steps


def _moved(pair: Pair, steps: Array) -> Array:
    """The displacement after a residual, which is in working voxels on any coarser lattice."""
    return pair.after(resize(pair.to_lps(steps), pair.grid.shape), pair.grid)


def _described(image: Array, known: Array, shape: tuple[int, ...]) -> Array:
    if shape != image.shape:
        image, known = resize(image, shape), resize(known, shape) > 0.5
    return describe(image, known)
