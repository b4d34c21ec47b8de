"""Fit one result's predicted error to its landmarks. Raising it needs less evidence than lowering it.

The correction is a rising curve from predicted to measured error: at each level of the prediction, the
median ratio of the landmarks near that level, shrunk while they are few. The bound gets the same curve,
and then the factor that makes it cover 90% of the landmarks.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..results.grid import Array

FEWEST_LANDMARKS = 10
"""With one left out, nine are the fewest whose largest ratio is a 90% bound."""

_LEVELS = 2 ** np.arange(-4, 5.1, 0.5)  # In units of the first class limit.
_REACH = math.log(2.5)  # A landmark says nothing of predictions further from its own than this.
_PRIOR_WEIGHT = 1.0
_FEWEST_TO_CLEAR = 5
_MOST_FOLDS = 300


@dataclass(frozen=True)
class Prediction:
    """The model's word at some points or nodes, in mm.

    ``doubt`` is the highest bound of the neighbouring lattice nodes, or infinity where one is flagged.
    """

    error: Array
    bound: Array
    doubt: Array

    def __getitem__(self, which: Array) -> Prediction:
        return Prediction(self.error[which], self.bound[which], self.doubt[which])


@dataclass(frozen=True)
class Recalibration:
    """At the predicted errors ``levels`` (mm), the factors for the error and for its bound.

    A bound may fall only where the doubt is under ``cleared`` mm.
    """

    levels: Array
    error_factors: Array
    bound_factors: Array
    cleared: float

    def apply(self, model: Prediction) -> tuple[Array, Array]:
        """The new error and bound, mm."""
        error = model.error * self._factor(model.error, self.error_factors)
        bound = model.bound * self._factor(model.error, self.bound_factors)
        error = np.where(np.isinf(model.doubt), np.maximum(error, model.error), error)
        bound = np.where(model.doubt >= self.cleared, np.maximum(bound, model.bound), bound)
        return error, np.maximum(bound, error)

    def _factor(self, error: Array, factors: Array) -> Array:
        return np.exp(np.interp(np.log(error), np.log(self.levels), np.log(factors)))


def fit(measured: Array, model: Prediction, limit: float, floor: float) -> Recalibration:
    """``limit`` is where "poor" begins, and ``floor`` the least error that the maps resolve, in mm."""
    levels, position = limit * _LEVELS, np.log(model.error)
    misses, spread = np.log(np.maximum(measured, floor)) - position, position - position.mean()
    # Where the measured error hardly follows the predicted one, a ratio does not carry over to other levels.
    drift = np.clip(spread @ misses / (spread @ spread + _PRIOR_WEIGHT), -1, 0)
    order = np.argsort(level_free := misses - drift * position)
    weights = np.maximum(0, 1 - np.abs(np.log(levels)[:, None] - position[order]) / _REACH)
    evidence = weights.sum(axis=1)
    middle = (weights.cumsum(axis=1) > evidence[:, None] / 2).argmax(axis=1)
    local = level_free[order][middle] + drift * np.log(levels)
    support = evidence / (evidence + _PRIOR_WEIGHT)
    # A model that is too hopeful at the landmarks is not believed where it is more hopeful still.
    prior = np.where(levels < np.median(model.error), max(0, np.median(misses)), 0)
    factors = np.maximum.accumulate(levels * np.exp(support * local + (1 - support) * prior)) / levels
    bounds = model.bound * np.exp(np.interp(position, np.log(levels), np.log(factors)))
    rank = min(len(measured), math.ceil(0.9 * (len(measured) + 1)))
    stretch = np.sort(np.maximum(measured, floor) / bounds)[rank - 1]
    bound_factors = factors * stretch ** (1 if stretch > 1 else support)
    return Recalibration(levels, factors, bound_factors, _cleared(measured, model, limit))


def leave_one_out(measured: Array, model: Prediction, limit: float, floor: float) -> tuple[Array, Array]:
    """Each landmark's error and bound when recalibrated without it. Very many are left out in groups."""
    errors, bounds = np.empty((2, len(measured)))
    folds = np.arange(len(measured)) % _MOST_FOLDS
    for fold in range(folds.max() + 1):
        out = folds == fold
        errors[out], bounds[out] = fit(measured[~out], model[~out], limit, floor).apply(model[out])
    return np.maximum(errors, floor), np.maximum(bounds, floor)


def _cleared(measured: Array, model: Prediction, limit: float) -> float:
    """How far up the model's doubts the landmarks found nothing but correct points, less a margin."""
    doubted = (model.bound >= limit) & np.isfinite(model.doubt)
    first_miss = model.doubt[doubted & (measured >= limit)].min(initial=np.inf)
    correct = np.sort(model.doubt[doubted & (model.doubt < first_miss)])
    return max(limit, float(correct[-3])) if len(correct) >= _FEWEST_TO_CLEAR else limit
