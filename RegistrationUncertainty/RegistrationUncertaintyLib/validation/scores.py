"""How well predicted errors agree with measured ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..results.grid import Array
from ..results.settings import CLASS_LIMITS

CLASSES = ("correct", "poor", "wrong")


def score(
    true: ArrayLike,
    predicted: ArrayLike,
    p90: ArrayLike | None = None,
    limits: Sequence[float] = CLASS_LIMITS,
) -> dict[str, Any]:
    """Scores as plain numbers, from finite errors in mm at one or more points. What is undefined is None.

    ``classes`` has each true class's count, MAE, accuracy (its recall) and F1. ``mean_f1`` averages the
    classes that occur, in truth or in prediction. ``missed`` is the share of wrong points that were
    predicted correct. ``coverage`` is the share at or under ``p90``, and ``bound_width`` the mean of
    ``p90`` − ``predicted``.
    """
    true, predicted = (np.asarray(values, float).ravel() for values in (true, predicted))
    bound = predicted if p90 is None else np.asarray(p90, float).ravel()
    if not (0 < len(true) == len(predicted) == len(bound) and np.isfinite([true, predicted, bound]).all()):
        raise ValueError("Scores need equally many finite errors of each kind, and at least one.")
    misses = np.abs(predicted - true)
    actual, called = np.digitize(true, limits), np.digitize(predicted, limits)
    classes = {name: _of_class(actual == n, called == n, misses) for n, name in enumerate(CLASSES)}
    return {
        "count": len(true),
        "mae": _mean(misses),
        "mae_sd": float(misses.std()),
        "spearman": spearman(true, predicted),
        "accuracy": _mean(actual == called),
        "mean_f1": _mean(np.array([found["f1"] for found in classes.values() if found["f1"] is not None])),
        "missed": _mean(called[actual == 2] == 0),
        "coverage": None if p90 is None else _mean(true <= bound),
        "bound_width": None if p90 is None else _mean(bound - predicted),
        "classes": classes,
    }


def spearman(one: Array, other: Array) -> float | None:
    """The rank correlation, in which ties share their mean rank. None if either side is constant."""
    if np.ptp(one) == 0 or np.ptp(other) == 0:
        return None
    return float(np.corrcoef(_ranks(one), _ranks(other))[0, 1])


def _ranks(values: Array) -> Array:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[places]


def _of_class(actual: Array, called: Array, misses: Array) -> dict[str, Any]:
    either = actual.sum() + called.sum()
    return {
        "count": int(actual.sum()),
        "mae": _mean(misses[actual]),
        "mae_sd": float(misses[actual].std()) if actual.any() else None,
        "accuracy": _mean(called[actual]),
        "f1": float(2 * (actual & called).sum() / either) if either else None,
    }


def _mean(values: Array) -> float | None:
    return float(values.mean()) if values.size else None
