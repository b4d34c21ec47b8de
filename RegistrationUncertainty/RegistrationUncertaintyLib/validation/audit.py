"""Points for a guided audit: easy to find again, spread out, and at every level of predicted error."""

import json
from itertools import combinations_with_replacement, cycle

import numpy as np

from ..features.pooling import nearby_maximum
from ..results import folder
from ..results.errors import InputError
from ..results.folder import Result
from ..results.grid import Array, Volume
from ..working.filters import gaussian
from .landmarks import assessed_at, model_at

MOST_POINTS = 500

_STRATA = 4
_NEAREST_VOXELS = 4
"""Closer points share their error, and would flatter a leave-one-out score."""

_FAINT = 0.05
"""A corner under this share of the strong ones' response is taken for noise."""

_MARKUPS_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/"
    "Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"
)


def propose_points(result: Result, count: int, seed: int) -> Array:
    """Up to ``count`` assessed voxel centres of the fixed image, (N, 3) in LPS mm.

    Their order says nothing of the predicted error, so whoever places the matches is not swayed by it.
    """
    if not 1 <= count <= MOST_POINTS:
        raise InputError(f"An audit cannot have {count} points; ask for 1 to {MOST_POINTS}.")
    rng = np.random.default_rng(seed)
    points, strength = _candidates(result)
    strata = _strata(model_at(result, points).error)
    appeal = strength**0.25 * rng.uniform(0.8, 1, len(points))
    # Beyond the spacing of an even spread, being distinctive counts for more than being further away.
    room = np.full(len(points), max(np.ptp(points, axis=0).max(), 1e-3) / count ** (1 / 3))
    nearest = _NEAREST_VOXELS * result.summary["settings"]["working_spacing_mm"]
    chosen: list[int] = []
    for stratum in cycle(range(_STRATA)[::-1]):
        if len(chosen) == count or not room.any():
            break
        merit = np.where(strata == stratum, appeal * room, 0)
        if merit.any():
            chosen.append(int(merit.argmax()))
            distance = np.linalg.norm(points - points[chosen[-1]], axis=1)
            room = np.where(distance < nearest, 0, np.minimum(room, distance))
    return points[rng.permutation(chosen)]


def as_markups(points: Array) -> str:
    """LPS points as a Slicer point list, locked so that a stray drag does not move one."""
    controls = [{"label": f"A{n}", "position": p, "locked": True} for n, p in enumerate(points.tolist(), 1)]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": controls}
    return json.dumps({"@schema": _MARKUPS_SCHEMA, "markups": [markup]}, indent=2)


def cornerness(image: Volume) -> Array:
    """Förstner's measure, 1 / trace(S⁻¹) of the structure tensor S: high only where no direction is flat."""
    slopes = [np.gradient(image.array, axis=axis) for axis, n in enumerate(image.grid.shape) if n > 1]
    products = [gaussian(a * b, 1.5) for a, b in combinations_with_replacement(slopes, 2)]
    if len(slopes) == 2:
        a, b, d = products
        determinant, minors = a * d - b * b, a + d
    else:
        a, b, c, d, e, f = products
        determinant = a * (d * f - e * e) - b * (b * f - e * c) + c * (b * e - d * c)
        minors = a * d - b * b + a * f - c * c + d * f - e * e
    return determinant / np.maximum(minors, 1e-12)


def _candidates(result: Result) -> tuple[Array, Array]:
    """The assessed local maxima of cornerness: distinct fixed voxel centres in LPS mm, and their response."""
    image, fixed = result.volume(folder.FIXED), result.predicted_error.grid
    response = cornerness(image)
    peaks = np.argwhere((response > 0) & (response == nearby_maximum(response)))
    voxels, first = np.unique(np.rint(fixed.to_index(image.grid.to_lps(peaks))), axis=0, return_index=True)
    points, strength = fixed.to_lps(voxels), response[tuple(peaks[first].T)]
    # Where the field of view cuts the anatomy, there are corners that the other image does not have.
    shape = np.array(fixed.shape)
    margin = np.minimum(2 * image.grid.spacing[-1] / fixed.spacing, (shape - 1) // 4)
    usable = assessed_at(result, points) & np.all((voxels >= margin) & (voxels <= shape - 1 - margin), axis=1)
    if not usable.any():
        raise InputError("The assessed region has no distinctive point; assess with a larger mask.")
    usable &= strength >= _FAINT * np.percentile(strength[usable], 95)
    return points[usable], strength[usable]


def _strata(errors: Array) -> Array:
    """Equal steps of log error, not equal counts: a small wrong region gets as many points as the rest."""
    edges = np.geomspace(np.percentile(errors, 2), errors.max(), _STRATA + 1)
    return np.searchsorted(edges[1:-1], errors)
