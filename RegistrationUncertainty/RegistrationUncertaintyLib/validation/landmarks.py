"""A result against landmark pairs: the measured error beside the predicted one, and recalibration."""

import math
from typing import Any

import numpy as np

from ..features.pooling import nearby_maximum
from ..forest.maps import write_maps
from ..results import folder
from ..results.errors import InputError
from ..results.folder import Result
from ..results.grid import Array, Volume
from ..results.nrrd import write_nrrd
from ..results.tables import write_table
from ..working.resample import sample
from .recalibration import FEWEST_LANDMARKS, Prediction, fit, leave_one_out
from .scores import score

_NOMINAL = folder.QUANTILE_LEVELS[-1]
_TOO_HOPEFUL = "Landmarks exceed the 90% bound too often"


def check_into(result: Result, fixed_points: Array, moving_points: Array) -> dict[str, Any]:
    """Write the landmark table, and set and return ``result.summary["check"]``, in memory only.

    The points are (N, 3) in LPS mm. What is scored is the model's own prediction, because a
    recalibrated one may have seen these landmarks.
    """
    measured, assessed = measured_at(result, fixed_points, moving_points), assessed_at(result, fixed_points)
    true, model = measured[assessed], model_at(result, fixed_points[assessed])
    limits, left_out = result.summary["settings"]["class_limits"], None
    if len(true) >= FEWEST_LANDMARKS:
        left_out = leave_one_out(true, model, limits[0], _floor(result))
    result.summary["check"] = {
        "count": len(measured),
        "unassessed": len(measured) - len(true),
        "measured": _statistics(measured),
        "predicted": _statistics(model.error) if len(true) else None,
        "scores": score(true, model.error, model.bound, limits) if len(true) else None,
        "leave_one_out": left_out and score(true, *left_out, limits),
        "recalibration_helps": bool(
            left_out and _loss(true, *left_out) < 0.95 * _loss(true, model.error, model.bound)
        ),
    }
    columns = np.full((4, len(measured)), np.nan)
    columns[: 4 if left_out else 2, assessed] = [model.error, model.bound, *(left_out or ())]
    _write(result, fixed_points, moving_points, measured, columns)
    shown = sample(result.volume(folder.ERROR_QUANTILES), fixed_points[assessed])[:, 2]
    others = [warning for warning in result.warnings if not warning.startswith(_TOO_HOPEFUL)]
    result.summary["warnings"] = others + _too_hopeful(int(np.sum(true > shown)), len(true))
    return result.summary["check"]


def recalibrate_into(result: Result, fixed_points: Array, moving_points: Array) -> None:
    """Fit the maps to the landmarks, always starting from the model's own. The summary changes in memory."""
    assessed = assessed_at(result, fixed_points)
    if (count := int(assessed.sum())) < FEWEST_LANDMARKS:
        raise InputError(
            f"Only {count} landmarks lie in the assessed region; recalibrating needs {FEWEST_LANDMARKS}."
        )
    true, floor = measured_at(result, fixed_points, moving_points)[assessed], _floor(result)
    limit = result.summary["settings"]["class_limits"][0]
    curve = fit(true, model_at(result, fixed_points[assessed]), limit, floor)
    quantiles, doubt, flagged = _model_on_lattice(result)
    low, middle, high = np.moveaxis(quantiles.array, -1, 0)
    error, bound = curve.apply(_prediction(result, middle, high, doubt, flagged))
    new = np.stack([low * error / np.maximum(middle, floor), error, bound], axis=-1).astype(np.float32)
    # Some systems cannot rename a file while it is mapped.
    lattice = quantiles.grid
    del quantiles, low, middle, high
    if "recalibration" not in result.summary:
        (result.path / folder.ERROR_QUANTILES).replace(result.path / folder.MODEL_QUANTILES)
    # The file may be a hard link to the one that is being revised.
    (result.path / folder.ERROR_QUANTILES).unlink(missing_ok=True)
    write_nrrd(result.path / folder.ERROR_QUANTILES, Volume(new, lattice))
    result.summary["recalibration"] = {"count": count}
    write_maps(result)


def restore_into(result: Result) -> None:
    """Undo :func:`recalibrate_into`. The summary changes in memory."""
    (result.path / folder.MODEL_QUANTILES).replace(result.path / folder.ERROR_QUANTILES)
    del result.summary["recalibration"]
    write_maps(result)
    with np.load(result.path / folder.LANDMARKS) as stored:
        points = stored["fixed"], stored["moving"]
    check_into(result, *points)


def measured_at(result: Result, fixed_points: Array, moving_points: Array) -> Array:
    """|T(fixed) − moving| in mm, with T as the working grid holds it."""
    mapped = fixed_points + sample(result.volume(folder.DISPLACEMENT), fixed_points)
    return np.linalg.norm(mapped - moving_points, axis=1)


def assessed_at(result: Result, points: Array) -> Array:
    """Which fixed LPS points (N, 3) lie in an assessed voxel."""
    quality = result.quality
    voxels = np.clip(np.rint(quality.grid.to_index(points)), 0, np.array(quality.grid.shape) - 1).astype(int)
    return quality.grid.contains(points) & (quality.array[tuple(voxels.T)] > 0)


def model_at(result: Result, points: Array) -> Prediction:
    """The model's own prediction, whatever recalibration followed, at fixed LPS points (N, 3)."""
    quantiles, doubt, flagged = _model_on_lattice(result)
    stacked = np.stack([quantiles.array[..., 1], quantiles.array[..., 2], doubt, flagged], axis=-1)
    return _prediction(result, *sample(Volume(stacked, quantiles.grid), points).T)


def _model_on_lattice(result: Result) -> tuple[Volume, Array, Array]:
    name = folder.MODEL_QUANTILES if "recalibration" in result.summary else folder.ERROR_QUANTILES
    quantiles = result.volume(name)
    return quantiles, nearby_maximum(quantiles.array[..., 2]), result.volume(folder.FLAGGED).array


def _prediction(result: Result, error: Array, bound: Array, doubt: Array, flagged: Array) -> Prediction:
    """A model without a floor of its own may predict 0, which no factor could raise."""
    least = 1e-3 * _floor(result)
    error, bound = (np.maximum(values, least, dtype=float) for values in (error, bound))
    return Prediction(error, bound, np.where(flagged > 0, np.inf, doubt))


def _floor(result: Result) -> float:
    settings = result.summary["settings"]
    return max(settings["error_floor_mm"], settings["working_spacing_mm"] / 10)


def _statistics(errors: Array) -> dict[str, float]:
    median, p95, largest = np.percentile(errors, [50, 95, 100]).tolist()
    return {"mean_mm": float(errors.mean()), "median_mm": median, "p95_mm": p95, "max_mm": largest}


def _loss(true: Array, error: Array, bound: Array) -> float:
    """The pinball loss of both quantiles, which neither a timid nor a bold prediction can game."""
    pairs = ((0.5, true - error), (_NOMINAL, true - bound))
    return sum(float(np.maximum(level * over, (level - 1) * over).mean()) for level, over in pairs)


def _too_hopeful(above: int, count: int) -> list[str]:
    """A warning if a true 90% bound would fail this often in fewer than one check in twenty."""
    chance = sum(
        math.exp(
            math.lgamma(count + 1) - math.lgamma(n + 1) - math.lgamma(count - n + 1)
            + n * math.log(1 - _NOMINAL) + (count - n) * math.log(_NOMINAL)
        )
        for n in range(above, count + 1)
    )  # fmt: skip
    return [f"{_TOO_HOPEFUL}: {above} of {count}. Check their placement, then recalibrate."] * (chance < 0.05)


def _write(result: Result, fixed: Array, moving: Array, measured: Array, predictions: Array) -> None:
    names = ["measured_mm", "predicted_mm", "p90_mm", "leave_one_out_mm", "leave_one_out_p90_mm"]
    names += [f"{image}_{axis}" for image in ("fixed", "moving") for axis in "lps"]
    rows = np.column_stack([measured, *predictions, fixed, moving]).round(4).tolist()
    write_table(
        result.path / folder.LANDMARK_TABLE,
        [{"pair": number, **dict(zip(names, row, strict=True))} for number, row in enumerate(rows, 1)],
    )
    # The table is the user's to open and save again, so the product reads this copy.
    np.savez(
        result.path / folder.LANDMARKS,
        fixed=fixed,
        moving=moving,
        measured=measured,
        predicted=predictions[0],
    )
