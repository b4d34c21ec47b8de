"""Mending the voxels of a scan that are no measurements. All others keep their values."""

import numpy as np

from ..results.errors import InputError
from ..results.grid import Array

_SAMPLES = 200_000
_BELOW_AIR = -1100.0
_NEIGHBOURS = np.array(list(np.ndindex(3, 3, 3))) - 1


def mended(stored: Array, name: str) -> Array:
    """A finite float32 copy without out-of-view padding and hot voxels. A constant image is refused."""
    with np.errstate(over="ignore", invalid="ignore"):
        array = stored.astype(np.float32, order="C")
    sample = _sample(array)
    floor = _padding_floor(sample)
    if floor is not None:
        # The test leaves -Inf for the step that fills it in from its neighbours.
        np.copyto(array, floor, where=(array < min(floor, _BELOW_AIR)) & (array > -np.inf))
        sample = _sample(array)
    finite = sample[np.isfinite(sample)].astype(float)
    least, low, high, most = np.percentile(finite, [0.1, 0.5, 99.5, 99.9]) if finite.size else np.zeros(4)
    if least == most:
        raise InputError(f"{name} is constant, or all but so; give a scan, cropped to what it shows.")
    if low == high:
        low, high = least, most
    # Integers have their extremes found faster as they are stored.
    extremes = stored if stored.dtype.kind != "f" and floor is None else array
    bounds = low - 2 * (high - low), high + 2 * (high - low)
    if not (bounds[0] <= extremes.min() and extremes.max() <= bounds[1]):
        _mend_strays(array, bounds, low, high)
    return array


def _sample(array: Array) -> Array:
    """A coarse 3D view, for statistics."""
    steps = np.ones(3, int)
    while np.prod(lengths := np.ceil(array.shape / steps)) > _SAMPLES:
        steps[lengths.argmax()] += 1
    return array[:: steps[0], :: steps[1], :: steps[2]]


def _padding_floor(sample: Array) -> float | None:
    """The least real value, if a part of the image is one value far below both it and air's -1000 HU."""
    finite = np.isfinite(sample)
    values, counts = np.unique(sample[finite & (sample < _BELOW_AIR)], return_counts=True)
    if not counts.size or counts.max() < max(0.001 * sample.size, 0.1 * counts.sum()):
        return None
    padding = float(values[counts.argmax()])
    # Resampling blurs the padding into the voxels beside it.
    near = sample <= padding
    for axis in range(3):
        line = np.moveaxis(near, axis, 0)
        line[1:] |= line[:-1].copy()
        line[:-1] |= line[1:].copy()
    real = sample[finite & ~near].astype(float)
    if not real.size:
        return None
    low, top = np.percentile(real, [2, 99])
    floor = np.percentile(real[real >= min(low - 0.05 * (top - low), _BELOW_AIR)], 0.1)
    return float(floor) if floor < top and floor - padding > 0.2 * (top - floor) else None


def _mend_strays(array: Array, bounds: tuple[float, float], low: float, high: float) -> None:
    """Give NaN, Inf and lone extreme voxels their neighbours' median. Metal and PET lesions are not lone."""
    unknown = ~np.isfinite(array)
    array[unknown] = np.nan
    # Whole regions of NaN are out of view, and become background.
    strays = unknown if np.count_nonzero(unknown) <= 0.05 * array.size else False
    found = np.flatnonzero(strays | (array < np.float64(bounds[0])) | (array > np.float64(bounds[1])))
    for part in np.array_split(found, found.size // _SAMPLES + 1):
        values, around = array.flat[part].astype(float), _median_around(array, part)
        lone = ~(np.abs(around - around.clip(low, high)) > 0.1 * np.abs(values - values.clip(low, high)))
        array.flat[part[lone]] = around[lone]
    array[np.isnan(array)] = low


def _median_around(array: Array, flat_indices: Array) -> Array:
    """Of the known values in the 3 × 3 × 3 voxels around each index; NaN if there are none."""
    centres = np.unravel_index(flat_indices, array.shape)
    block = tuple(centre[:, None] + offsets for centre, offsets in zip(centres, _NEIGHBOURS.T, strict=True))
    values = np.sort(array.flat[np.ravel_multi_index(block, array.shape, mode="clip")], axis=1)
    known = np.count_nonzero(values == values, axis=1)
    return values[np.arange(len(values)), known // 2].astype(float)
