"""The posterior: for each fixed position, weighted hypotheses of where it lies in the moving image."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .grid import Array, Grid


@dataclass(frozen=True, eq=False)
class Posterior:
    """Hypothesis ``k`` puts the fixed point x at T(x) + ``deviations[k]``(x), T being the assessed transform.

    ``deviations`` is (K, slice, row, column, 3) on ``grid``, float32, in LPS mm of the moving image.
    ``weights`` is (K, slice, row, column) and sums to 1 at each node. It is None for whole fields of
    equal weight, and only those can give intervals for a whole structure.
    """

    grid: Grid
    deviations: Array
    weights: Array | None = None

    def __len__(self) -> int:
        return len(self.deviations)

    def expectation(self, values: Array) -> Array:
        """The weighted mean over hypotheses of ``values``, which is (K, slice, row, column, ...)."""
        if self.weights is None:
            return values.mean(axis=0)
        return np.einsum("kzyx,kzyx...->zyx...", self.weights, values)

    def mean(self) -> Array:
        """The mean deviation: (slice, row, column, 3), LPS mm."""
        return self.expectation(self.deviations)

    def spread(self) -> Array:
        """Root mean square distance from the mean, mm; over P − 1 for P equal members."""
        offsets = self.deviations - self.mean()
        variance = self.expectation(np.einsum("...c,...c->...", offsets, offsets))
        return np.sqrt(variance * (len(self) / (len(self) - 1) if self.weights is None else 1))
