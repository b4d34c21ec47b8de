"""Stored trees against scikit-learn, calibration, and the bundled models."""

from dataclasses import replace

import numpy as np
import pytest

from RegistrationUncertaintyLib.features.design import DESIGNS
from RegistrationUncertaintyLib.forest.model import BUNDLED, Calibration, choose_model, load_model
from RegistrationUncertaintyLib.results.settings import PRESETS
from RegistrationUncertaintyLib.training.fit import FORESTS, fit_forest, fit_model, model_of
from RegistrationUncertaintyLib.training.table import Table


def made_up_table(preset, count, seed=0):
    """The error is the first feature, times noise that grows with the second."""
    rng, design = np.random.default_rng(seed), DESIGNS[preset]
    names = tuple(design.feature_names(design.groups[0]))[:6]
    features = rng.uniform(0, 10, (len(names), count)).astype(np.float32)
    errors = features[0] * np.exp(rng.normal(size=count) * features[1] / 20)
    ones, ids = np.ones(count), (np.arange(count) % 6).astype(str)
    return Table(names, features, errors, ones > 0, ones, 50 * ones, ones < 0, ids, ids)


@pytest.mark.parametrize("preset", ["quick", "paper"])
def test_a_saved_model_predicts_what_scikit_learn_predicts(preset, tmp_path):
    table = made_up_table(preset, 3000)
    forest = fit_forest(table, preset, 0, n_estimators=8)
    model_of(forest, table, preset).save(tmp_path / "model.npz")
    model = load_model(tmp_path / "model.npz")
    unseen = made_up_table(preset, 1000, seed=1)
    # Samples on a threshold are where float32 and float64 would part.
    tree = forest.estimators_[0].tree_
    unseen.features[tree.feature[0], :100] = tree.threshold[0]
    found = model.trees.predict(unseen.columns(model.features).features)[:, 0]
    np.testing.assert_allclose(found, forest.predict(unseen.features.T), atol=1e-5)


def test_the_median_is_that_of_the_single_trees_medians():
    model = choose_model("quick", None)
    features = np.random.default_rng(0).uniform(*model.ranges.T, (200, len(model.features))).T
    singles = [replace(model.trees, roots=root).predict(features) for root in model.trees.roots[:, None]]
    found = model.trees.predict(features)
    np.testing.assert_allclose(found[:, 2], np.median(singles, axis=0)[:, 2], atol=1e-6)
    np.testing.assert_allclose(found[:, 3], np.mean(singles, axis=0)[:, 3], atol=1e-5)


def test_the_bound_covers_nine_in_ten_where_noise_is_low_and_where_it_is_high():
    model = fit_model(made_up_table("quick", 12000), "quick", 0)
    unseen = made_up_table("quick", 8000, seed=1)
    covered = unseen.errors <= model.quantiles(unseen.columns(model.features).features)[:, 2]
    assert covered.mean() == pytest.approx(0.9, abs=0.02)
    for part in (unseen.features[1] < 5, unseen.features[1] >= 5):
        assert covered[part].mean() == pytest.approx(0.9, abs=0.05)


def test_errors_beyond_the_training_range_do_not_saturate_and_are_noticed():
    table = made_up_table("quick", 3000)
    model = model_of(fit_forest(table, "quick", 0, n_estimators=8), table, "quick")
    features = table.columns(model.features).features[:, :50].copy()
    assert not model.unfamiliar(features).any()
    features[0] = 40
    assert np.median(model.quantiles(features)[:, 1]) == pytest.approx(40, rel=0.15)
    assert model.unfamiliar(features).all()


def test_a_prediction_rises_towards_the_match_only_where_the_scans_correlate():
    bundled = choose_model("quick", None)
    plain, trusting = (replace(bundled, calibration=Calibration(trust=t, trust_mm=4 * t)) for t in (0, 0.5))
    features = np.random.default_rng(0).uniform(*bundled.ranges.T, (2000, len(bundled.features))).T
    features[0] = np.linspace(0, 20, 2000)
    for correlation, weight in ((0.2, 0), (0.45, 0.5), (0.9, 1)):
        features[bundled.features.index("patch_correlation:mean:18")] = correlation
        _, median, bound = plain.quantiles(features).T
        gap = np.maximum(np.minimum(features[0], bound) - median, 0)
        assert np.any((gap > 0) & (gap < 2)) and np.any(gap > 4)
        rise = weight * np.select([gap < 2, gap < 4], [gap, 2], gap / 2)
        known = median > 0
        np.testing.assert_allclose(trusting.quantiles(features)[known, 1], (median + rise)[known], atol=1e-3)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_bundled_model_is_small_and_was_built_by_todays_recipe(preset):
    model = choose_model(preset, None)
    assert (BUNDLED / f"{preset}.npz").stat().st_size < 5e6
    assert model.design == DESIGNS[preset]
    assert len(model.trees.roots) == FORESTS[preset]["n_estimators"]
    assert model.training["cases"] == choose_model("quick", None).training["cases"]


def test_trees_that_loop_or_leave_their_arrays_are_unsound():
    model = choose_model("quick", None)
    trees, count = model.trees, len(model.features)
    assert trees.is_sound(count)
    assert not trees.is_sound(count - 1)
    assert not replace(trees, link=np.zeros_like(trees.link)).is_sound(count)
    assert not replace(trees, leaves=trees.leaves[:-1]).is_sound(count)
