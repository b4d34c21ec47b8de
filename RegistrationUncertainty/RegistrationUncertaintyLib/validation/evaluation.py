"""The evaluation of Sokooti et al. 2016: Table 1, and the numbers behind Figures 3 to 5.

Whatever the preset's features, the forests here are the paper's: 50 trees, nine deep, that average the
error itself. No patient is ever in both a forest's training and its test.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from ..features.design import GROUPS, Design
from ..features.pooling import feature_name, mother_of
from ..results.grid import Array
from ..training.fit import FORESTS
from ..training.table import Table
from ..working.parallel import thread_count

FOLDS = 10
DEPTHS = (3, 4, 5, 6, 7, 8, 9, 10, 12, 15, 20, 30, 50, 100)
ALL, ALL_POOLED = "all", "all pooled"

_MOST_DRAWS = 20_000
_MOST_PERMUTED = 3_000


@dataclass(frozen=True)
class Pool:
    """A row of Table 1: its features, and how many of them a split chooses from."""

    name: str
    features: Sequence[str]
    tried: int


def pools(design: Design, names: Sequence[str]) -> list[Pool]:
    """Each mother feature with its boxes, all of them in their smallest box, and everything."""
    mothers = [mother for group in design.groups for mother in GROUPS[group]]
    return [
        *(Pool(mother, [name for name in names if mother_of(name) == mother], 10) for mother in mothers),
        Pool(ALL, [feature_name(mother, "mean", min(design.mean_boxes)) for mother in mothers], 2),
        Pool(ALL_POOLED, names, 20),
    ]


def cross_validate(table: Table, pool: Pool, seed: int) -> Array:
    """The error in mm at each measured row, as predicted by a forest of the other folds' patients."""
    table, predicted = table.columns(pool.features), np.empty(len(table.errors))
    for held_out in table.folds(FOLDS):
        forest, unseen = paper_forest(table.rows(~held_out), pool.tried, seed), held_out & table.measured
        predicted[unseen] = forest.predict(table.features.T[unseen])
    return (predicted * table.scale)[table.measured]


def constant(table: Table) -> Array:
    """The same for the best guess that looks at no image: the other patients' median error."""
    predicted = np.empty(len(table.errors))
    for held_out in table.folds(FOLDS):
        predicted[held_out] = np.median(table.errors[~held_out & table.measured])
    return (predicted * table.scale)[table.measured]


def depth_sweep(table: Table, pool: Pool, seed: int) -> Array:
    """:func:`cross_validate` at each of ``DEPTHS``, (depths, measured rows).

    A split does not depend on those below it, so one deep forest that is cut off serves every depth.
    """
    table, predicted = table.columns(pool.features), np.empty((len(DEPTHS), len(table.errors)))
    for held_out in table.folds(FOLDS):
        forest = paper_forest(table.rows(~held_out), pool.tried, seed, max_depth=max(DEPTHS))
        unseen = held_out & table.measured
        predicted[:, unseen] = predict_at_depths(forest, table.features.T[unseen], DEPTHS)
    return (predicted * table.scale)[:, table.measured]


def predict_at_depths(forest: RandomForestRegressor, samples: Array, depths: Sequence[int]) -> Array:
    """The forest's predictions for ``samples`` (N, F) were its trees cut at each depth, (depths, N)."""
    total = np.zeros((len(depths), len(samples)))
    for tree in forest.estimators_:
        paths = tree.decision_path(samples)
        reached = np.minimum(paths.indptr[:-1] + np.array(depths)[:, None], paths.indptr[1:] - 1)
        total += tree.tree_.value[paths.indices[reached], 0, 0]
    return total / len(forest.estimators_)


def importance(table: Table, pool: Pool, seed: int) -> Array:
    """Eq. 3: how much permuting each feature raises a tree's out-of-bag squared error, in mm², on average."""
    table, rng = table.columns(pool.features), np.random.default_rng(seed)
    forest, rise = paper_forest(table, pool.tried, seed), np.zeros(len(pool.features))
    for estimator, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        out_of_bag = rng.permutation(np.setdiff1d(np.flatnonzero(table.measured), drawn))[:_MOST_PERMUTED]
        if len(out_of_bag):
            rise += _rise(estimator.tree_, table.rows(out_of_bag), rng)
    return rise / len(forest.estimators_)


def paper_forest(table: Table, tried: int, seed: int, **changes: Any) -> RandomForestRegressor:
    """A landmark's neighbours repeat its error, so a tree draws only two rows for each measured one."""
    draws = min(len(table.errors), 2 * int(table.measured.sum()), _MOST_DRAWS)
    settings = FORESTS["paper"] | {"max_features": min(tried, len(table.names)), "max_samples": draws}
    forest = RandomForestRegressor(random_state=seed, n_jobs=thread_count(), **settings | changes)
    # Threads would add the trees' predictions in any order, and so round differently each time.
    return forest.fit(table.features.T, table.errors).set_params(n_jobs=1)


def _rise(tree: Any, rows: Table, rng: np.random.Generator) -> Array:
    samples, rise = rows.features.T.astype(np.float32, "C"), np.zeros(len(rows.names))

    def squared_error() -> float:
        return float(np.mean(((tree.predict(samples).ravel() - rows.errors) * rows.scale) ** 2))

    before = squared_error()
    for feature in np.unique(tree.feature[tree.feature >= 0]):
        samples[:, feature] = rng.permutation(rows.features[feature])
        rise[feature] = squared_error() - before
        samples[:, feature] = rows.features[feature]
    return rise
