import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn import metrics

from RegistrationUncertaintyLib.validation.scores import score

# Half millimetres give ties, and errors exactly on the class limits.
errors = st.integers(0, 18).map(lambda n: n / 2)


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(errors, errors), min_size=1, max_size=25))
def test_scores_agree_with_scipy_and_scikit_learn(pairs):
    true, predicted = np.transpose(pairs)
    actual, called = ((values >= 3).astype(int) + (values >= 6) for values in (true, predicted))
    found = json.loads(json.dumps(score(true, predicted), allow_nan=False))

    rho = spearmanr(true, predicted).statistic
    assert found["spearman"] == (None if np.isnan(rho) else pytest.approx(rho))
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(true, predicted))
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(actual, called))
    assert found["mean_f1"] == pytest.approx(metrics.f1_score(actual, called, average="macro"))
    _, *expected = metrics.precision_recall_fscore_support(
        actual, called, labels=[0, 1, 2], zero_division=np.nan
    )
    ours = [[one[key] for one in found["classes"].values()] for key in ("accuracy", "f1", "count")]
    np.testing.assert_allclose(np.array(ours, float), expected)


def test_a_worked_example_with_a_bound_and_other_limits():
    found = score([0.5, 1.5, 2, 5], [0.75, 0.5, 0.5, 3], [1, 1.5, 1, 4], limits=(1, 2))
    assert (found["count"], found["missed"], found["coverage"]) == (4, 0.5, 0.5)
    assert found["bound_width"] == pytest.approx((0.25 + 1 + 0.5 + 1) / 4)
    assert [(one["mae"], one["mae_sd"]) for one in found["classes"].values()] == [
        (0.25, 0),
        (1, 0),
        (1.75, 0.25),
    ]


def test_what_cannot_be_scored_is_none_and_never_perfect():
    found = score([1, 2], [1, 1])
    assert (
        found["missed"] is found["coverage"] is found["spearman"] is found["classes"]["wrong"]["f1"] is None
    )


@pytest.mark.parametrize("arguments", [([], []), ([1, 2], [1]), ([1], [np.nan]), ([1], [1], [1, 2])])
def test_unequal_empty_or_unknown_errors_are_refused(arguments):
    with pytest.raises(ValueError, match="finite"):
        score(*arguments)
