"""Matching costs of every node under every displacement of a window, and their regularisation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..results.grid import Array, Shape
from ..results.working_grid import CELL
from ..working.parallel import in_parallel, kernel
from .descriptors import UNKNOWN, bit_count

_GUARD = 12000
"""The cost of the unused places between a window's rows; far above any real one, yet safe to add to."""


@dataclass(frozen=True, eq=False)
class Costs:
    """``values`` is int16 (slice, row, column) of nodes + (slice, row, column) of displacements.

    Displacement index ``radius`` is zero, and a step is one voxel. Each window row and column has two
    guard places at its end, which let kernels treat a window as one long row.
    """

    values: Array
    radius: Shape

    @property
    def window(self) -> Array:
        """The values without the guards."""
        return self.values[..., :-2, :-2]

    @property
    def at_zero(self) -> Array:
        return self.values[..., self.radius[0], self.radius[1], self.radius[2]].astype(np.float32)

    def at(self, index: Array) -> Array:
        """Each node's cost at its window index, which is nodes + (3,)."""
        flat = np.ravel_multi_index(tuple(np.moveaxis(index, -1, 0)), self.values.shape[3:], mode="clip")
        rows = self.values.reshape(*flat.shape, -1)
        return np.take_along_axis(rows, flat[..., None], -1)[..., 0].astype(np.float32)


def matching_costs(fixed: Array, moving: Array, radius: int, unknown_cost: float) -> Costs:
    """Differing descriptor bits, summed over each cell, for shifts of up to ``radius`` voxels.

    A comparison with an unknown voxel costs ``unknown_cost`` bits. A single slice is not left.
    """
    radii = tuple(radius if n > 1 else 0 for n in fixed.shape)
    nodes = [-(-n // CELL) for n in fixed.shape]
    fixed, moving = (_whole_cells(descriptors) for descriptors in (fixed, moving))
    moving = np.pad(moving, [(r, r) for r in radii], constant_values=UNKNOWN)
    values = np.empty((*nodes, 2 * radii[0] + 1, 2 * radii[1] + 3, 2 * radii[2] + 3), np.int16)
    unknown = np.uint64(2 ** min(round(unknown_cost), 64) - 1)
    in_parallel(_match, nodes[0] * nodes[1], fixed, moving, unknown, values)
    return Costs(values, radii)


def regularise(costs: Costs, step_penalty: int, jump_penalty: int) -> None:
    """Replace each cost by the least total cost, if the other nodes choose their displacements to suit.

    Neighbours pay ``step_penalty`` per voxel of disagreement, but never over ``jump_penalty``, so that
    organs can slide. Min-sum messages pass along one axis after the other, which is exact on a tree
    that spans the lattice from each node. Totals are halved after each axis, to keep them on the scale
    of the penalties, and each node's least becomes 0.
    """
    nodes, window = costs.values.shape[:3], costs.values.shape[3:]
    guards = np.full(window, _GUARD, np.int16)
    guards[:, :-2, :-2] = 0
    strides = np.array([1, window[2], window[1] * window[2]])
    for axis in (2, 1, 0):
        lines = costs.values.reshape(int(np.prod(nodes[:axis])), nodes[axis], -1, guards.size)
        jobs = lines.shape[0] * lines.shape[2]
        in_parallel(_pass_messages, jobs, lines, guards.ravel(), strides, step_penalty, jump_penalty)


def cheapest(costs: Costs) -> Array:
    """Each node's window index of least cost, nodes + (3,). Zero displacement wins ties."""
    flat = costs.values.reshape(*costs.values.shape[:3], -1).argmin(axis=-1)
    index = np.stack(np.unravel_index(flat, costs.values.shape[3:]), axis=-1)
    return np.where((costs.at_zero <= costs.at(index))[..., None], costs.radius, index)


def _whole_cells(descriptors: Array) -> Array:
    return np.pad(descriptors, [(0, -n % CELL) for n in descriptors.shape], mode="edge")


@kernel
def _match(start: int, stop: int, fixed: Array, moving: Array, unknown: np.uint64, out: Array) -> None:
    depth, height, width = out.shape[3:]
    plane, count = height * width, depth * height * width
    block = np.zeros((depth + 3) * plane, np.uint64)
    total = np.empty(count, np.int64)
    for job in range(start, stop):
        z, y = job // out.shape[1], job % out.shape[1]
        for x in range(out.shape[2]):
            # A copy of all that the cell can reach turns each displacement into one offset.
            for k in range(depth + 2):
                for j in range(height):
                    source, target = moving[3 * z + k, 3 * y + j, 3 * x :], block[k * plane + j * width :]
                    for i in range(width):
                        target[i] = source[i]
            for i in range(count):
                total[i] = 0
            for k in range(3):
                cell = fixed[3 * z + k, 3 * y :, 3 * x :]
                for shift in range(depth):
                    reach, sums = block[(k + shift) * plane :], total[shift * plane :]
                    _add_plane(cell, reach, width, plane - 2 * width, unknown, sums)
            costs = out[z, y, x].reshape(-1)
            for i in range(count):
                costs[i] = total[i]
            for k in range(depth):
                for j in range(height):
                    for i in range(width - 2 if j < height - 2 else 0, width):
                        out[z, y, x, k, j, i] = _GUARD


@kernel
def _add_plane(cell: Array, reach: Array, width: int, count: int, unknown: np.uint64, sums: Array) -> None:
    """Add the differing bits of a cell's nine voxels in one plane. Adders leave four words to be counted."""
    top, middle = (cell[0, 0], cell[0, 1], cell[0, 2]), (cell[1, 0], cell[1, 1], cell[1, 2])
    bottom = cell[2, 0], cell[2, 1], cell[2, 2]
    next_row, last_row = reach[width:], reach[2 * width :]
    # Whole vectors only; the surplus falls on guards.
    for i in range((count + 3) // 4 * 4):
        a, twice_a = _differences(top, reach[i], reach[i + 1], reach[i + 2], unknown)
        b, twice_b = _differences(middle, next_row[i], next_row[i + 1], next_row[i + 2], unknown)
        c, twice_c = _differences(bottom, last_row[i], last_row[i + 1], last_row[i + 2], unknown)
        ones, carried = _full_adder(a, b, c)
        twos, fours = _full_adder(twice_a, twice_b, twice_c)
        sums[i] += bit_count(ones) + 2 * (bit_count(twos) + bit_count(carried)) + 4 * bit_count(fours)


@kernel
def _differences(row: Any, a: np.uint64, b: np.uint64, c: np.uint64, unknown: np.uint64) -> tuple[Any, Any]:
    return _full_adder(
        unknown if np.int64(row[0] | a) < 0 else row[0] ^ a,
        unknown if np.int64(row[1] | b) < 0 else row[1] ^ b,
        unknown if np.int64(row[2] | c) < 0 else row[2] ^ c,
    )


@kernel
def _full_adder(a: np.uint64, b: np.uint64, c: np.uint64) -> tuple[Any, Any]:
    """Bit by bit, the sum and the carry."""
    return a ^ b ^ c, (a & b) | ((a ^ b) & c)


@kernel
def _pass_messages(
    start: int, stop: int, lines: Array, guards: Array, strides: Array, step: int, jump: int
) -> None:
    length, count, margin = lines.shape[1], lines.shape[3], 2 * strides[2]
    forward, backward = np.zeros((length, count), np.int16), np.empty(count, np.int16)
    buffers = np.full((2, count + 2 * margin), _GUARD, np.int16)
    for job in range(start, stop):
        outer, inner = job // lines.shape[2], job % lines.shape[2]
        for n in range(length - 1):
            _send(lines[outer, n, inner], forward[n], buffers, guards, strides, step, jump, forward[n + 1])
        for i in range(count):
            backward[i] = 0
        for n in range(length - 1, -1, -1):
            own, belief = lines[outer, n, inner], forward[n]
            for i in range(count):
                belief[i] = np.int16(own[i] + belief[i] + backward[i])
            _send(own, backward, buffers, guards, strides, step, jump, backward)
            least = np.int16(_GUARD)
            for i in range(count):
                least = min(least, belief[i])
            for i in range(count):
                own[i] = max(np.int16(np.int16(belief[i] - least) >> 1), guards[i])
                belief[i] = 0


@kernel
def _send(
    own: Array,
    received: Array,
    buffers: Array,
    guards: Array,
    strides: Array,
    step: int,
    jump: int,
    message: Array,
) -> None:
    """The distance transform of ``own + received``, less its minimum. Over 3 steps on an axis is a jump."""
    count, margin, side = len(own), 2 * strides[2], 0
    current, least = buffers[0, margin:], np.int16(_GUARD)
    for i in range(count):
        current[i] = np.int16(own[i] + received[i])
        least = min(least, current[i])
    for stride in strides:
        for distance in range(1, 3):
            price = np.int16(step * distance)
            before, after = (
                buffers[side, margin - stride * distance :],
                buffers[side, margin + stride * distance :],
            )
            current, side = buffers[side, margin:], 1 - side
            target = buffers[side, margin:]
            for i in range(count):
                target[i] = max(min(current[i], np.int16(min(before[i], after[i]) + price)), guards[i])
    current, most = buffers[side, margin:], np.int16(jump)
    for i in range(count):
        message[i] = min(np.int16(current[i] - least), most)
