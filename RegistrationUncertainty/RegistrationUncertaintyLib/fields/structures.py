"""One structure on the fixed grid: its probability, and the figures of its row in the structure table."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.ndimage import find_objects

from ..inputs.structures import Structure, Structures
from ..results import folder
from ..results.grid import Array, Grid, Volume
from ..results.probe import nearest
from ..results.settings import Quality
from ..working.resample import sample
from .push import Box, PushedMask, Pusher, points_of

Row = dict[str, Any]

MOST_VOXELS = 100_000
"""Error and dose statistics of a larger structure come from this many evenly spaced voxels."""

_CLASSES = (Quality.CORRECT, Quality.POOR, Quality.WRONG, Quality.UNDECIDED, Quality.NOT_ASSESSED)


class Assessment:
    """What the fields need of a result: maps on the fixed grid, and the Jacobian on the working grid."""

    def __init__(self, result: folder.Result) -> None:
        self.quality, self.error = result.quality.array, result.predicted_error
        self.grid, self.jacobian = self.error.grid, result.volume(folder.JACOBIAN)
        self.assessed = Volume(self.quality != Quality.NOT_ASSESSED.value, self.grid)


def boxes_of(structures: Structures) -> list[Box]:
    """Each structure's bounding box. An empty one gets a single voxel."""
    layers = structures.layers.array
    found = [find_objects(layers[..., n], len(structures.items)) for n in range(layers.shape[3])]
    return [found[item.layer][n] or (slice(0, 1),) * 3 for n, item in enumerate(structures.items)]


def mask_of(structures: Structures, position: int, box: Box) -> Volume:
    """``structures.items[position]`` in its ``box``, with a margin of one empty voxel."""
    mask = np.pad(structures.layers.array[box][..., structures.items[position].layer] == position + 1, 1)
    grid = structures.layers.grid
    return Volume(mask, Grid.from_axes(mask.shape, grid.axes, grid.to_lps([part.start - 1 for part in box])))


@dataclass(frozen=True, eq=False)
class Placed:
    """A structure's own ``mask``, and where ``pusher``'s hypotheses put it in the fixed image."""

    structure: Structure
    mask: Volume
    pushed: PushedMask
    pusher: Pusher
    assessment: Assessment

    @cached_property
    def grid(self) -> Grid:
        return self.assessment.grid.crop(self.pushed.box)

    @cached_property
    def probability(self) -> Array:
        """As it is published: at most one half where the registration was not assessed."""
        assessed = self.assessment.assessed.array[self.pushed.box]
        return np.where(assessed, self.pushed.probability, np.minimum(self.pushed.probability, 0.5))

    @cached_property
    def voxels(self) -> Array:
        """Flat indices in ``grid`` of evenly spaced voxels that may belong to the structure."""
        return _spaced(self.pushed.probability > 0)

    @cached_property
    def own_ml(self) -> float:
        return np.count_nonzero(self.mask.array) * self.mask.grid.voxel_volume / 1000

    @cached_property
    def beyond(self) -> float:
        """The share of the structure that lies outside the fixed image."""
        if not len(self.voxels):
            return 1.0
        shape, plain = self.assessment.grid.shape, self.pushed.plain
        sides = [(axis, end) for axis in range(3) for end in (0, -1)]
        at_border = any(
            range(shape[axis])[self.pushed.box[axis]][end] == range(shape[axis])[end]
            and plain.take(end, axis).any()
            for axis, end in sides
        )
        # A single slice is a section, which no volume can be compared with.
        if 1 in shape or not at_border:
            return 0.0
        stretch = np.abs(sample(self.assessment.jacobian, points_of(self.grid, _spaced(plain)))).mean()
        return max(0.0, 1 - float(stretch) * plain.sum() * self.grid.voxel_volume / 1000 / self.own_ml)

    def at_voxels(self, array: Array) -> Array:
        """The values at ``voxels`` of an array on the whole fixed grid."""
        return array[self.pushed.box][np.unravel_index(self.voxels, self.grid.shape)]

    def figures(self) -> Row:
        """The structure table's columns but for id and name. None is what cannot be known."""
        return self._volumes() | self._errors()

    def _volumes(self) -> Row:
        pushed, ml = self.pushed, self.grid.voxel_volume / 1000
        row: Row = {
            "volume_ml": pushed.probability.sum(dtype=float) * ml,
            "volume_low_ml": None,
            "volume_high_ml": None,
            "propagated_volume_ml": np.count_nonzero(pushed.plain) * ml,
        }
        if self.pusher.whole_fields:
            # What was not assessed, or not seen, may be absent or present.
            row["volume_low_ml"] = interval(pushed.counts[1])[0] * ml
            row["volume_high_ml"] = interval(pushed.counts.sum(axis=0))[2] * ml + self.beyond * self.own_ml
        assessed = self.assessment.assessed.array[pushed.box]
        probability, plain = pushed.probability * assessed, pushed.plain & assessed
        both = probability.sum(dtype=float) + np.count_nonzero(plain)
        return row | {"expected_dice": 2 * probability[plain].sum(dtype=float) / both if both else None}

    def _errors(self) -> Row:
        weights = self.pushed.probability.ravel()[self.voxels].astype(float)
        weights *= (1 - self.beyond) / (weights.sum() or 1)
        quality, error = self.at_voxels(self.assessment.quality), self.at_voxels(self.assessment.error.array)
        shares = np.bincount(quality, weights, len(Quality)) + self.beyond * np.eye(len(Quality))[0]
        row: Row = {"mean_error_mm": None, "p95_error_mm": None}
        known = quality != Quality.NOT_ASSESSED.value
        if weights[known].any():
            row["mean_error_mm"] = np.average(error[known], weights=weights[known])
            p95 = np.quantile(error[known], 0.95, weights=weights[known], method="inverted_cdf")
            row["p95_error_mm"] = float(p95)
        folded = nearest(self.assessment.jacobian, points_of(self.grid, self.voxels)) <= 0
        row |= {f"{kind.name.lower()}_share": shares[kind] for kind in _CLASSES}
        return row | {"folded_share": weights[folded].sum() if len(weights) else None}


def interval(values: Array) -> Array:
    """The 5th, 50th and 95th percentile along the first axis, which holds whole fields.

    Weibull's positions make the interval hold nine in ten further draws, however few the fields are.
    """
    return np.quantile(values, (0.05, 0.5, 0.95), axis=0, method="weibull")


def rounded(row: Row) -> Row:
    """Plain numbers of six digits, for JSON and tables."""
    return {key: float(f"{v:.6g}") if isinstance(v, float | np.floating) else v for key, v in row.items()}


def _spaced(mask: Array) -> Array:
    voxels = np.flatnonzero(mask)
    if len(voxels) <= MOST_VOXELS:
        return voxels
    return voxels[np.linspace(0, len(voxels) - 1, MOST_VOXELS).round().astype(int)]
