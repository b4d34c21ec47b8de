"""Fitting and calibrating a forest. The bundled models and users' own come from this code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from ..features.design import DESIGNS
from ..forest.model import Calibration, Model, target_of
from ..forest.trees import Trees
from ..results.folder import QUANTILE_LEVELS
from ..results.grid import Array
from ..working.parallel import thread_count
from .table import Table

REALITY_GAP = {"trust": 0.5, "trust_mm": 2.0, "lean": 0.05, "floor_mm": 1.0, "margin_mm": 0.8}
"""The only constants set on real landmarks: how much of their error generated cases cannot show."""

_OURS = {"n_estimators": 48, "max_leaf_nodes": 1500, "min_samples_leaf": 20, "max_features": 0.25}
FORESTS: dict[str, dict[str, Any]] = {
    "quick": _OURS | {"max_samples": 0.3},
    "standard": _OURS | {"max_samples": 0.3},
    "paper": {"n_estimators": 50, "max_depth": 9, "min_samples_leaf": 5, "max_features": 20},
}


def fit_forest(table: Table, preset: str, seed: int, **changes: Any) -> RandomForestRegressor:
    """``changes`` replace the preset's scikit-learn settings."""
    settings = FORESTS[preset] | changes
    if isinstance(settings["max_features"], int):
        settings["max_features"] = min(settings["max_features"], len(table.names))
    forest = RandomForestRegressor(random_state=seed, n_jobs=thread_count(), **settings)
    return forest.fit(table.features.T, target_of(table.errors, table.features, table.names))


def model_of(forest: RandomForestRegressor, table: Table, preset: str, sources: Sequence[str] = ()) -> Model:
    """The forest as plain arrays, with only the features that it uses, and not yet calibrated."""
    trees = trees_of(forest, table.features, target_of(table.errors, table.features, table.names))
    # The first feature always stays, because it may be the one that the target is relative to.
    used = np.union1d(trees.feature[trees.feature >= 0], [0])
    renumbered = np.where(trees.feature < 0, -1, np.searchsorted(used, trees.feature)).astype(np.int32)
    training = {
        "cases": len(np.unique(table.case)),
        "samples": len(table.errors),
        "sources": list(sources),
        "scale": [float(table.scale.min()), float(table.scale.max())],
        "least_thickness": int(table.thickness.min()),
    }
    return Model(
        preset=preset,
        design=DESIGNS[preset],
        features=tuple(table.names[index] for index in used),
        trees=replace(trees, feature=renumbered),
        ranges=np.column_stack([table.features.min(axis=1), table.features.max(axis=1)])[used],
        centre="mean" if preset == "paper" else "median",
        calibration=Calibration(**REALITY_GAP) if table.generated.all() else Calibration(),
        training=training,
    )


def fit_model(table: Table, preset: str, seed: int, sources: Sequence[str] = ()) -> Model:
    """A model whose 90th percentile covers 90% of the errors in cases that its trees have not seen.

    Those are other patients; where there is only one, other cases; and else other points.
    """
    blocks = np.arange(len(table.errors)) * 3 // len(table.errors)
    units = next(ids for ids in (table.patient, table.case, blocks) if len(np.unique(ids)) > 1)
    trials = []
    for held_out in replace(table, patient=units).folds(3):
        seen = table.rows(~held_out)
        model = model_of(fit_forest(seen, preset, seed, n_estimators=16), seen, preset)
        unseen = table.rows(held_out & table.measured).columns(model.features)
        leaves = model.trees.predict(unseen.features)
        centre = model.centre_of(leaves)
        excess = target_of(unseen.errors, unseen.features, unseen.names) - centre
        trials.append(excess / np.maximum(leaves[:, 3] - centre, 1e-3))
    widening = float(np.clip(np.quantile(np.concatenate(trials), QUANTILE_LEVELS[-1]), 0.5, 10))
    model = model_of(fit_forest(table, preset, seed), table, preset, sources)
    return replace(model, calibration=replace(model.calibration, widening=widening))


def trees_of(forest: RandomForestRegressor, features: Array, targets: Array) -> Trees:
    """Each leaf keeps scikit-learn's mean, and the quantiles of all the ``targets`` that reach it."""
    samples = np.ascontiguousarray(features.T, np.float32)
    roots, feature, threshold, link, leaves = [], [], [], [], []
    node_count = leaf_count = 0
    for estimator in forest.estimators_:
        tree = estimator.tree_
        order = _depth_first(tree)
        is_leaf = tree.children_left[order] < 0
        place = np.argsort(order) + node_count
        roots.append(node_count)
        feature.append(np.where(is_leaf, -1, tree.feature[order]))
        # Rounding down keeps every float32 sample on the side that scikit-learn sends it to.
        exact = tree.threshold[order]
        rounded = exact.astype(np.float32)
        threshold.append(np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded))
        link.append(np.where(is_leaf, leaf_count + np.cumsum(is_leaf) - 1, place[tree.children_right[order]]))
        quantiles = _leaf_quantiles(tree.apply(samples), targets, order[is_leaf])
        leaves.append(np.column_stack([tree.value[order[is_leaf], 0, 0], quantiles]))
        node_count, leaf_count = node_count + len(order), leaf_count + int(is_leaf.sum())
    return Trees(
        np.array(roots, np.int32),
        np.concatenate(feature).astype(np.int32),
        np.concatenate(threshold),
        np.concatenate(link).astype(np.int32),
        np.concatenate(leaves).astype(np.float32),
    )


def _depth_first(tree: Any) -> Array:
    left, right = tree.children_left.tolist(), tree.children_right.tolist()
    order, waiting = [], [0]
    while waiting:
        order.append(node := waiting.pop())
        if left[node] >= 0:
            waiting += [right[node], left[node]]
    return np.array(order)


def _leaf_quantiles(reached: Array, targets: Array, leaves: Array) -> Array:
    order = np.lexsort((targets, reached))
    first, last = (np.searchsorted(reached[order], leaves, side) for side in ("left", "right"))
    ranks = first[:, None] + (last - first - 1)[:, None] * np.array(QUANTILE_LEVELS)
    return np.interp(ranks, np.arange(len(order)), targets[order])
