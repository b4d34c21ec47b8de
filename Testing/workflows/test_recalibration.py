import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from RegistrationUncertaintyLib.validation.recalibration import Prediction, fit, leave_one_out

LIMIT, FLOOR = 3.0, 0.2


def drawn(rng, count, factor):
    """A model whose 90% bound would be right, were the true errors not ``factor`` times as large."""
    error = np.exp(rng.uniform(np.log(0.7), np.log(10), count))
    bound = error * np.exp(0.4 * 1.2816)
    return factor * error * np.exp(rng.normal(0, 0.4, count)), Prediction(error, bound, 1.1 * bound)


@pytest.mark.parametrize("factor", [0.5, 1, 3])
def test_twenty_landmarks_give_a_bound_that_covers_nine_in_ten_unseen_points(factor):
    rng, coverages, bias = np.random.default_rng(0), [], []
    for _ in range(60):
        curve, (true, model) = fit(*drawn(rng, 20, factor), LIMIT, FLOOR), drawn(rng, 200, factor)
        error, bound = curve.apply(model)
        coverages.append(np.mean(true <= bound))
        bias.append(np.median(error / true))
    # Lowering a bound needs more evidence, so a timid model stays somewhat timid.
    assert 0.86 < np.mean(coverages) < (0.96 if factor >= 1 else 1)
    assert np.mean(bias) == pytest.approx(1, abs=0.2)


def test_a_left_out_landmark_has_no_say_in_its_own_prediction():
    true, model = drawn(np.random.default_rng(1), 15, 2)
    before = np.array(leave_one_out(true, model, LIMIT, FLOOR))
    true[4] *= 50
    after = np.array(leave_one_out(true, model, LIMIT, FLOOR))
    assert np.array_equal(before[:, 4], after[:, 4])
    assert not np.array_equal(before, after)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.floats(0, 60), min_size=10, max_size=30))
def test_any_landmarks_keep_the_order_of_errors_and_never_clear_a_flagged_point(measured):
    curve = fit(np.array(measured), drawn(np.random.default_rng(2), len(measured), 1)[1], LIMIT, FLOOR)
    levels = np.geomspace(0.1, 90, 50)
    error, bound = curve.apply(Prediction(levels, 1.5 * levels, 2 * levels))
    assert np.all(np.diff(error) >= -1e-9 * error[1:]) and np.all(bound >= error) and np.all(error > 0)
    error, bound = curve.apply(Prediction(levels, 1.5 * levels, np.full(50, np.inf)))
    assert np.all(error >= levels) and np.all(bound >= 1.5 * levels)
