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

    def entropy(self, resolution: float) -> Array:
        """The transform's own entropy at each node, in bits.

        Weighted hypotheses give Shannon's. Equal members would always give log K, so they give the entropy
        of a Gaussian of their covariance, seen in voxels of ``resolution`` mm.
        """
        if self.weights is not None:
            return information(self.weights).sum(axis=0)
        offsets = np.moveaxis(self.deviations - self.mean(), 0, -1)
        covariance = offsets @ offsets.swapaxes(-1, -2) / len(self)
        return np.log2(np.linalg.det(np.eye(3) + 2 * np.pi * np.e * covariance / resolution**2)) / 2

    def table(self) -> Array:
        """(slice, row, column, 3 or 4, K), contiguous: each node's deviations, then any weights."""
        table = np.moveaxis(self.deviations, 0, -1)
        if self.weights is not None:
            table = np.concatenate([table, np.moveaxis(self.weights, 0, -1)[..., None, :]], axis=3)
        return np.ascontiguousarray(table, np.float32)

    @classmethod
    def from_table(cls, grid: Grid, table: Array) -> Posterior:
        """The inverse of :meth:`table`, without a copy."""
        columns = np.moveaxis(table, -1, 0)
        return cls(grid, columns[..., :3], columns[..., 3] if table.shape[3] == 4 else None)


def information(probability: Array) -> Array:
    """−p log₂ p, which is 0 at 0."""
    return -probability * np.log2(np.maximum(probability, np.float32(1e-30)))
