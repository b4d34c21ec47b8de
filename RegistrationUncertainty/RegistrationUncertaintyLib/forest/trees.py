"""Regression trees as plain arrays, and the kernel that evaluates them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..results.grid import Array
from ..working.parallel import in_parallel, kernel


@dataclass(frozen=True, eq=False)
class Trees:
    """All trees' nodes in depth-first order, each tree starting at one of ``roots``.

    A sample goes to the next node if its ``feature`` is at most ``threshold``, and otherwise to node
    ``link``. A leaf has ``feature`` −1, and its ``link`` is a row of ``leaves``: the mean of its training
    targets, and then their quantiles at ``QUANTILE_LEVELS``.
    """

    roots: Array
    feature: Array
    threshold: Array
    link: Array
    leaves: Array

    def predict(self, features: Array) -> Array:
        """The leaves' rows averaged over the trees, (N, 4), for ``features`` of shape (F, N).

        Of the medians it takes the median. Where the search may be either right or lost, their mean
        would be an error that neither case has.
        """
        out, medians = (np.empty((features.shape[1], n), np.float32) for n in (4, len(self.roots)))
        arrays = (self.roots, self.feature, self.threshold, self.link, self.leaves)
        in_parallel(_predict, len(out), *arrays, np.ascontiguousarray(features, np.float32), out, medians)
        # Sorting short rows is several times faster than np.median.
        medians.sort(axis=1)
        out[:, 2] = (medians[:, len(self.roots) // 2] + medians[:, (len(self.roots) - 1) // 2]) / 2
        return out

    def is_sound(self, feature_count: int) -> bool:
        """Whether every walk ends at a leaf within the arrays. The kernel does not check."""
        count, split = len(self.feature), self.feature >= 0
        indices = (self.roots, self.feature, self.link)
        return bool(
            all(array.dtype == np.int32 and array.ndim == 1 and len(array) for array in indices)
            and self.threshold.dtype == self.leaves.dtype == np.float32
            and self.threshold.shape == self.link.shape == (count,)
            and self.leaves.shape[1:] == (4,)
            and np.isfinite(self.leaves).all()
            and np.all((self.roots >= 0) & (self.roots < count))
            and np.all(self.feature < feature_count)
            and np.all((self.link > np.arange(count)) & (self.link < count), where=split)
            and np.all((self.link >= 0) & (self.link < len(self.leaves)), where=~split)
        )


@kernel
def _predict(
    start: int,
    stop: int,
    roots: Array,
    feature: Array,
    threshold: Array,
    link: Array,
    leaves: Array,
    features: Array,
    out: Array,
    medians: Array,
) -> None:
    # A block's features stay in the cache while one tree after the other goes over them.
    block, totals = np.empty((512, len(features)), np.float32), np.empty((512, 4))
    for first in range(start, stop, 512):
        count = min(512, stop - first)
        for f in range(len(features)):
            for i in range(count):
                block[i, f] = features[f, first + i]
        totals.fill(0)
        for tree in range(len(roots)):
            for i in range(count):
                node = np.uint32(roots[tree])
                while feature[node] >= 0:
                    left = block[i, np.uint32(feature[node])] <= threshold[node]
                    node = np.uint32(node + 1 if left else link[node])
                medians[first + i, tree] = leaves[np.uint32(link[node]), 2]
                for c in (0, 1, 3):
                    totals[i, c] += leaves[np.uint32(link[node]), c]
        for i in range(count):
            for c in (0, 1, 3):
                out[first + i, c] = totals[i, c] / len(roots)
