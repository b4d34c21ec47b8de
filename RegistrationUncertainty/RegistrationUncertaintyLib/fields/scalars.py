"""Scalar ensemble fields: the distribution of a moving-side intensity or dose at each fixed voxel."""

from __future__ import annotations

import numpy as np

from ..results.grid import Array, Volume
from ..results.posterior import Posterior
from ..working.parallel import kernel, parallel_map
from ..working.resample import resample
from .push import Pusher, points_of

MOST_VOXELS = 10_000_000
"""Larger fixed grids are thinned, since every voxel of a scalar field costs all hypotheses."""

_STATISTICS = ("unknown", "mean", "std", "p05", "p50", "p95", "most_likely", "above_threshold")
_LEVELS = (0.05, 0.5, 0.95)
_MODE_WINDOWS = 32
_CHUNK = 4096


def thinned(volume: Volume) -> Volume:
    """Every n-th voxel along the finest axes, until at most ``MOST_VOXELS`` are left."""
    steps, shape = np.ones(3, int), np.array(volume.grid.shape)
    while np.prod(np.ceil(shape / steps)) > MOST_VOXELS:
        steps[np.argmin(np.where(shape > steps, volume.grid.spacing * steps, np.inf))] += 1
    box = tuple(slice(None, None, step) for step in steps.tolist())
    return Volume(volume.array[box], volume.grid.crop(box))


def dose_maps(pusher: Pusher, dose: Volume, assessed: Volume) -> dict[str, Array]:
    """Mean, std, percentiles and the probability that the dose is unknown, on ``assessed``'s grid.

    They are NaN where nothing was assessed; all but the last also where most hypotheses leave the dose.
    """
    return _maps(pusher, dose, assessed, _STATISTICS[:6])


def intensity_maps(
    pusher: Pusher, moving: Volume, assessed: Volume, threshold: float | None = None
) -> dict[str, Array]:
    """The maps of :func:`dose_maps`, the two modes that the paper compares, and the transform's entropy.

    ``mode_difference`` is the most likely intensity minus that of the most likely displacement, and 0 where
    they agree within a 32nd of the image's range. ``above_threshold`` is P(intensity ≥ ``threshold``).
    """
    window = float(np.ptp(moving.array)) / _MODE_WINDOWS
    names = (*_STATISTICS[: 7 if threshold is None else 8], "of_likeliest_displacement")
    maps = _maps(pusher, moving, assessed, names, window, threshold or 0.0)
    difference = maps["most_likely"] - maps["of_likeliest_displacement"]
    maps["mode_difference"] = np.where(np.abs(difference) <= window, np.float32(0), difference)
    entropy = pusher.posterior.entropy(float(pusher.displacement.grid.spacing[-1]))
    entropy = resample(Volume(entropy, pusher.posterior.grid), assessed.grid)
    return maps | {"transform_entropy": np.where(assessed.array, entropy, np.float32(np.nan))}


def _maps(
    pusher: Pusher,
    volume: Volume,
    assessed: Volume,
    names: tuple[str, ...],
    window: float = 0.0,
    threshold: float = 0.0,
) -> dict[str, Array]:
    grid = assessed.grid
    volume = Volume(np.ascontiguousarray(volume.array, np.float32), volume.grid)
    maps = {name: np.full(grid.shape, np.nan, np.float32) for name in names}
    voxels = np.flatnonzero(assessed.array)
    # Equal members have no likeliest one; their mean stands for it, and is the calibrated samples' mode.
    centre = None
    if "of_likeliest_displacement" in names and pusher.whole_fields:
        centre = Pusher(Posterior(pusher.posterior.grid, pusher.posterior.mean()[None]), pusher.displacement)

    def work(start: int) -> None:
        chosen = voxels[start : start + _CHUNK]
        points = points_of(grid, chosen)
        values, weights = pusher.values(volume, points)
        found = {}
        if pusher.whole_fields:
            values.sort(axis=1)
        else:
            found["of_likeliest_displacement"] = values[np.arange(len(chosen)), weights.argmax(axis=1)]
            order = values.argsort(axis=1)
            values, weights = np.take_along_axis(values, order, 1), np.take_along_axis(weights, order, 1)
        if centre:
            found["of_likeliest_displacement"] = centre.values(volume, points)[0][:, 0]
        statistics = np.full((len(_STATISTICS), len(chosen)), np.nan, np.float32)
        _summarise(values, weights, np.float32(window), np.float32(threshold), statistics)
        found.update(zip(_STATISTICS, statistics, strict=True))
        for name, array in maps.items():
            array.ravel()[chosen] = found[name]

    parallel_map(work, range(0, len(voxels), _CHUNK))
    return maps


@kernel
def _summarise(values: Array, weights: Array, window: float, threshold: float, out: Array) -> None:
    """``_STATISTICS`` of rows sorted with NaN last. Without a ``window`` the last two are skipped."""
    count = values.shape[1]
    weight = np.ones(count, np.float32)
    running = np.arange(count + 1).astype(np.float32)
    for n in range(len(values)):
        row, known = values[n], count
        for k in range(weights.shape[1]):
            weight[k] = weights[n, k]
            running[k + 1] = running[k] + weight[k]
        while known and np.isnan(row[known - 1]):
            known -= 1
        total = running[known]
        out[0, n] = (running[count] - total) / running[count]
        if 2 * total < running[count]:
            continue
        mean = variance = above = np.float32(0)
        for k in range(known):
            mean += weight[k] * (row[k] - row[0])
        mean = row[0] + mean / total
        for k in range(known):
            variance += weight[k] * (row[k] - mean) * (row[k] - mean)
            above += weight[k] * np.float32(row[k] >= threshold)
        out[1, n], out[2, n] = mean, np.sqrt(variance / total)
        for slot, level in enumerate(_LEVELS):
            below, goal = 0, np.float32(level * total)
            for k in range(known):
                below += running[k + 1] < goal
            out[3 + slot, n] = row[below]
        if window > 0:
            out[6, n], out[7, n] = _mode(row, running, known, window), min(above / total, 1)


@kernel
def _mode(row: Array, running: Array, known: int, window: float) -> float:
    """The median of the heaviest run of sorted values that fits in ``window``."""
    first, stop, heaviest, end = 0, 1, np.float32(0), 0
    for start in range(known):
        while end < known and row[end] - row[start] <= window:
            end += 1
        if running[end] - running[start] > heaviest:
            first, stop, heaviest = start, end, running[end] - running[start]
        if end == known:
            break
    middle = first
    while middle + 1 < stop and running[middle + 1] - running[first] < heaviest / 2:
        middle += 1
    return row[middle]
