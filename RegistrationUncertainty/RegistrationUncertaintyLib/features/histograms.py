"""CVH: how much the joint histogram of the two scans varies within an ensemble."""

import numpy as np

from ..results.grid import Array
from ..results.posterior import Posterior
from ..working.filters import resize
from ..working.pair import Pair
from ..working.parallel import kernel, parallel_map

BINS = 32
EPSILON = 100
"""Counts added to each bin's mean, so that nearly empty bins do not dominate."""


def histogram_variation(pair: Pair, ensemble: Posterior) -> Array:
    """On the working grid: std / (mean + ε) of each voxel's bin under the assessed transform."""

    def histogram(deviation: Array) -> Array:
        member = pair.under(pair.displacement + resize(deviation, pair.grid.shape))
        return np.bincount(_bins(pair.fixed, member.warped)[pair.overlap], minlength=BINS**2)

    counts = np.array(parallel_map(histogram, ensemble.deviations))
    variation = counts.std(axis=0, ddof=1) / (counts.mean(axis=0) + EPSILON)
    return variation.astype(np.float32)[_bins(pair.fixed, pair.warped)]


@kernel
def _bins(fixed: Array, warped: Array) -> Array:
    out = np.empty(fixed.shape, np.int16)
    a, b, flat = fixed.reshape(-1), warped.reshape(-1), out.reshape(-1)
    for i in range(len(flat)):
        flat[i] = min(int(a[i] * BINS), BINS - 1) * BINS + min(int(b[i] * BINS), BINS - 1)
    return out
