"""Dose-volume histogram bands, and intervals for Dmean, D95 and D2. Each whole field gives one histogram."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..inputs.structures import Structure
from ..results.grid import Array, Volume
from .push import Pusher, points_of
from .structures import Placed, Row, interval, rounded

MOST_UNKNOWN = 0.02
"""With a larger share of its dose unknown, a structure has no Dmean, D95 or D2."""

_LEVELS = 101
_METRICS = ("dmean", "d95", "d2")
_CHUNK = 2048


@dataclass(frozen=True)
class DoseVolume:
    """A structure's row of the dose table, and its rows of the histogram table."""

    structure: Structure
    metrics: Row
    curve: list[Row]


class DoseVolumes:
    """Measures structures in a moving-side ``dose``, where NaN and all beyond its grid are unknown."""

    def __init__(self, pusher: Pusher, dose: Volume) -> None:
        self._pusher, self._dose = pusher, Volume(np.ascontiguousarray(dose.array, np.float32), dose.grid)
        self._levels = np.linspace(
            min(np.nanmin(dose.array), 0), np.nanmax(dose.array), _LEVELS, dtype=np.float32
        )

    def measure(self, placed: Placed) -> DoseVolume:
        """The structure moves as ``placed``'s hypotheses say, and the dose as this object's."""
        doses, weights = self._doses(placed)
        structure = placed.structure
        names: Row = {"id": structure.id, "name": structure.name}
        metrics = names | {"unknown_share": 1.0}
        metrics |= {name + end: None for name in _METRICS for end in ("", "_low", "_high")}
        whole = self._pusher.whole_fields
        # Marginals give only the expected histogram, so their hypotheses are pooled into one.
        groups = zip(doses, weights, strict=True) if whole else [(doses.ravel(), weights.ravel())]
        found = [self._histogram(dose, weight, whole) for dose, weight in groups if weight.any()]
        measured = [(figures, above) for _, figures, above in found if len(figures)]
        if not measured:
            return DoseVolume(structure, metrics, [])

        known = np.array([share for share, _, _ in found]) * (1 - placed.beyond)
        metrics["unknown_share"] = 1 - known.mean()
        figures, above = (np.array(part) for part in zip(*measured, strict=True))
        if metrics["unknown_share"] <= MOST_UNKNOWN:
            for name, (low, median, high) in zip(_METRICS, interval(figures).T, strict=True):
                metrics |= {name: median} | ({f"{name}_low": low, f"{name}_high": high} if whole else {})
        # The band allows for any dose in the unknown part; the median is that of the known part.
        known = known[known > 0, None] if known.any() else np.zeros((1, 1))
        bands = 100 * np.array(
            [interval(above * known)[0], interval(above)[1], interval(above * known + 1 - known)[2]]
        )
        curve = [
            names
            | {
                "dose": level,
                "volume_low": low if whole else None,
                "volume_median": median,
                "volume_high": high if whole else None,
            }
            for level, low, median, high in zip(self._levels, *bands, strict=True)
        ]
        return DoseVolume(structure, rounded(metrics), [rounded(row) for row in curve])

    def _doses(self, placed: Placed) -> tuple[Array, Array]:
        """(K, voxels) twice: the dose, and the voxel's weight in the structure, under each hypothesis."""
        points = points_of(placed.grid, placed.voxels)
        unsure = placed.pushed.probability.ravel()[placed.voxels] < 1
        assessed = placed.at_voxels(placed.assessment.assessed.array)
        mask = Volume(placed.mask.array.astype(np.float32), placed.mask.grid) if unsure.any() else None
        doses, weights = np.empty((2, len(self._pusher.posterior), len(points)), np.float32)
        for start in range(0, len(points), _CHUNK):
            part = slice(start, start + _CHUNK)
            dose, weight = self._pusher.values(self._dose, points[part])
            weight = weight if weight.size else np.ones_like(dose)
            if mask:
                weight[unsure[part]] *= (
                    placed.pusher.values(mask, points[part][unsure[part]], nearest=True)[0] > 0
                )
            dose[~assessed[part]] = np.nan
            doses[:, part], weights[:, part] = dose.T, weight.T
        return doses, weights

    def _histogram(self, dose: Array, weight: Array, equal: bool) -> tuple[float, Array, Array]:
        """The known share; and of the known part the metrics, and the share at or above each level."""
        known = (weight > 0) & ~np.isnan(dose)
        if not known.any():
            return 0.0, np.empty(0), np.empty(0)
        values, weights = dose[known], weight[known]
        if equal:
            values.sort()
            running = np.arange(len(values) + 1.0)
        else:
            order = values.argsort()
            values, weights = values[order], weights[order]
            running = np.concatenate([[0], weights.cumsum(dtype=float)])
        total = running[-1]
        d95, d2 = values[np.searchsorted(running[1:], [0.05 * total, 0.98 * total])]
        # Interpolating a plateau rounds to just below it as often as not.
        above = 1 - running[np.searchsorted(values, self._levels - 1e-6 * np.abs(self._levels))] / total
        figures = np.array([(values * weights).sum(dtype=float) / total, d95, d2])
        return min(total / weight.sum(dtype=float), 1.0), figures, above
