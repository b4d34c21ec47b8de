"""One point's histograms of intensities, doses, labels and displacements. Fast, and with numpy only."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import field_files, folder
from .errors import InputError
from .folder import Result
from .grid import Array, Grid, Volume
from .posterior import Posterior
from .sampling import Sampling, calibrated_posterior
from .settings import Quality

_BINS = 16
_CORNERS = np.array(list(np.ndindex(2, 2, 2)))


def probe(result: Result | str | os.PathLike[str], point_lps: ArrayLike) -> dict[str, Any]:
    """What the hypotheses of the last propagation say at a point of the fixed image, in LPS mm.

    Without a propagation they are the calibrated samples. ``docs/fields.md`` lists the answer's keys.
    """
    result = result if isinstance(result, Result) else Result(result)
    point = np.asarray(point_lps)
    if point.shape != (3,) or point.dtype.kind not in "iuf" or not np.isfinite(point).all():
        raise InputError("A probe point is three finite numbers; give L, P and S in mm.")
    point = point.astype(float)
    sampling, fields = Sampling.of(result.summary), result.summary.get("fields", {})
    quality = Quality(int(nearest(result.quality, point)))
    answer: dict[str, Any] = {
        "point_lps": point.tolist(),
        "assessed": quality != Quality.NOT_ASSESSED,
        "source": sampling.source,
        "quality": quality.name.lower(),
        "labels": [],
    } | dict.fromkeys(("predicted_error_mm", "error_p90_mm", "intensity", "dose", "displacement"))
    if not answer["assessed"]:
        return answer

    deviations, weights = _hypotheses(result, sampling, point)
    vectors = _linear(result.volume(folder.DISPLACEMENT), point) + deviations
    positions = point + vectors
    answer["predicted_error_mm"] = float(nearest(result.predicted_error, point))
    answer["error_p90_mm"] = float(nearest(result.error_p90, point))
    answer["displacement"] = _histogram(np.linalg.norm(deviations, axis=1), weights) | {
        "vectors": vectors.tolist(),
        "weights": weights.tolist(),
        "mean_lps": (weights @ vectors).tolist(),
    }
    answer["intensity"] = _histogram_of(result.volume(folder.MOVING), positions, weights)
    if "dose" in fields:
        answer["dose"] = _histogram_of(result.volume(field_files.MOVING_DOSE), positions, weights)
    if "labels" in fields:
        found = nearest(result.volume(field_files.MOVING_LABELS), positions).reshape(len(positions), -1)
        answer["labels"] = _labels(fields["labels"]["structures"], found, weights)
    return answer


def nearest(volume: Volume, points: Array) -> Array:
    """The values of the voxels that hold the LPS ``points`` (..., 3); 0 outside the volume."""
    indices = np.floor(volume.grid.to_index(points) + 0.5)
    kept = np.clip(indices, 0, np.array(volume.grid.shape) - 1)
    values = volume.array[tuple(np.moveaxis(kept.astype(int), -1, 0))]
    inside = (kept == indices).all(axis=-1)
    return np.where(inside[..., None] if volume.array.ndim == 4 else inside, values, 0)


def _hypotheses(result: Result, sampling: Sampling, point: Array) -> tuple[Array, Array]:
    """Deviations (K, 3) and weights (K,), from the eight nodes around the point."""
    if sampling.source == "calibrated":
        nodes, _ = _neighbours(result.volume(folder.RESIDUAL).grid, point)
        box = tuple(slice(low, high + 1) for low, high in zip(nodes[0], nodes[-1], strict=True))
        posterior: Posterior = calibrated_posterior(result, sampling, box)
        table = Volume(posterior.table(), posterior.grid)
    else:
        table = result.volume(field_files.RAW_POSTERIOR)
    count = (
        result.summary["fields"]["sampling"]["hypotheses"] if "fields" in result.summary else sampling.samples
    )
    rows = _linear(table, point).reshape(-1, count)
    weights = rows[3] if len(rows) == 4 else np.ones(count)
    return rows[:3].T, weights / weights.sum()


def _neighbours(grid: Grid, points: Array) -> tuple[Array, Array]:
    """The indices (..., 8, 3) and trilinear weights (..., 8) of the voxels around LPS points."""
    last = np.array(grid.shape) - 1
    indices = np.clip(grid.to_index(points), 0, last)[..., None, :]
    low = np.floor(indices)
    weights = np.where(_CORNERS, indices - low, 1 - indices + low).prod(axis=-1)
    return np.minimum(low + _CORNERS, last).astype(int), weights


def _linear(volume: Volume, points: Array) -> Array:
    """A volume of vectors at one point, or a volume of scalars at many."""
    indices, weights = _neighbours(volume.grid, points)
    values = volume.array[tuple(np.moveaxis(indices, -1, 0))]
    return np.tensordot(weights, values, 1) if weights.ndim == 1 else (weights * values).sum(axis=-1)


def _histogram_of(volume: Volume, positions: Array, weights: Array) -> dict[str, Any] | None:
    values = _linear(volume, positions)
    known = volume.grid.contains(positions) & np.isfinite(values) & (weights > 0)
    return _histogram(values[known], weights[known]) if known.any() else None


def _histogram(values: Array, weights: Array) -> dict[str, Any]:
    # Rounding noise on a certain value must neither look like spread nor be too narrow to cut into bins.
    margin = max(1e-4 * np.abs(values).max(), 1e-12)
    span = (values.min() - margin, values.max() + margin)
    probabilities, edges = np.histogram(
        values, _BINS if np.ptp(values) > margin else 1, span, weights=weights
    )
    mean = np.average(values, weights=weights)
    return {
        "edges": edges.tolist(),
        "probabilities": probabilities.tolist(),
        "mean": float(mean),
        "std": float(np.sqrt(np.average((values - mean) ** 2, weights=weights))),
        "unknown": max(0.0, round(1 - float(weights.sum()), 9)),
    }


def _labels(structures: list[dict[str, Any]], found: Array, weights: Array) -> list[dict[str, Any]]:
    """``found`` is (K, layers), and holds each structure's position in the list, from 1."""
    entries = [
        {key: structures[number - 1][key] for key in ("id", "name", "color")}
        | {"probability": float(weights @ (found == number).any(axis=1))}
        for number in np.unique(found[found > 0]).tolist()
    ]
    background = float(weights @ ~found.any(axis=1))
    entries.append({"id": None, "name": "Background", "color": [0.5, 0.5, 0.5], "probability": background})
    return sorted((e for e in entries if e["probability"] > 0), key=lambda entry: -entry["probability"])
