import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from sklearn.ensemble import RandomForestRegressor

import RegistrationUncertaintyLib as ru
from RegistrationUncertaintyLib.elastix.residual import Recipe
from RegistrationUncertaintyLib.features.cache import Cache
from RegistrationUncertaintyLib.features.design import DESIGNS, Design
from RegistrationUncertaintyLib.posteriors.ensembles import Ensemble
from RegistrationUncertaintyLib.results.settings import silent
from RegistrationUncertaintyLib.training.table import Table, tabulate
from RegistrationUncertaintyLib.validation import evaluation
from RegistrationUncertaintyLib.validation.case_lists import known_cases
from RegistrationUncertaintyLib.validation.ensemble_sizes import size_sweep
from RegistrationUncertaintyLib.validation.figures import draw_sweeps
from workflow_examples import read_rows, without, write_case, write_list


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    return [
        {"id": name, **write_case(folder / str(n), n, size=32)} for n, name in enumerate(("a", "=SUM(A1)"))
    ]


def table_of(features, errors, patient):
    ones = np.ones(len(errors))
    names = tuple(f"f{n}" for n in range(len(features)))
    return Table(names, features.astype(np.float32), errors, ones > 0, ones, ones, ones < 0, patient, patient)


def test_the_whole_evaluation_is_written_and_its_tables_agree(rows, tmp_path):
    output = tmp_path / "out"
    found = ru.evaluate(write_list(tmp_path / "cases.csv", rows), output, preset="quick", threads=1)

    assert found == json.loads((output / "evaluation.json").read_bytes())
    assert (found["cases"], found["folds"], found["warnings"]) == (2, 2, [])
    points, scores = read_rows(output / "predictions.csv"), read_rows(output / "scores.csv")
    assert len(points) == 80 and points[-1]["case"] == "'=SUM(A1)"
    assert {"constant", "jacobian", "all", "all pooled", "bundled model"} < {
        row["predictor"] for row in scores
    }
    for row in scores:
        name = row["predictor"].replace(" ", "_")
        misses = [abs(float(point[f"{name}_mm"]) - float(point["true_mm"])) for point in points]
        assert float(row["mae"]) == pytest.approx(np.mean(misses), abs=1e-3)
    assert found["scores"]["all pooled"]["mae"] < 0.4 * found["scores"]["constant"]["mae"]
    assert [int(row["depth"]) for row in read_rows(output / "tree_depth.csv")] == list(evaluation.DEPTHS)
    for name in ("predictions", "sweeps", "importance"):
        assert np.ptp(np.asarray(Image.open(output / f"{name}.png").convert("L"))) == 255


def test_one_patient_scores_models_only_and_a_model_is_not_flattered_by_its_own_cases(rows, tmp_path):
    cases, options = write_list(tmp_path / "cases.csv", rows[:1]), {"cache": tmp_path / "cache"}
    model = ru.train(cases, tmp_path / "model.npz", preset="quick", **options)
    found = ru.evaluate(cases, tmp_path / "out", model=model, **options)
    assert list(found["scores"]) == ["given model", "bundled model"] and found["folds"] == 0
    assert "nothing was cross-validated" in found["warnings"][0] and "too good" in found["warnings"][1]
    with pytest.raises(ru.InputError, match="already exists"):
        ru.train(cases, model, preset="quick", **options)
    (tmp_path / "cache" / ".release-0.0.0").touch()
    with pytest.raises(ru.InputError, match="Another release"):
        ru.evaluate(cases, tmp_path / "again", model=model, **options)


def test_cases_that_share_a_scan_are_one_patient_unless_the_list_says_otherwise(rows, tmp_path):
    back = rows[0] | {"id": "back", "fixed": rows[0]["moving"], "moving": rows[0]["fixed"]}

    def patients(*listed):
        return [case.patient for case in known_cases(write_list(tmp_path / "cases.csv", listed), Cache())[0]]

    first, other, second = patients(*rows, back)
    assert first == second != other
    assert patients(rows[0], back | {"patient": "P1"}) == ["P1", "P1"]
    assert patients(rows[0] | {"patient": "P1"}, back | {"patient": "P2"}) == ["P1", "P2"]


def test_a_forest_never_sees_the_patient_that_it_is_scored_on():
    patient = np.repeat([0, 1], 60)
    table = table_of(patient[None], 1.0 + 9 * patient, patient)
    pool = evaluation.Pool("f", table.names, 1)
    for predicted in (evaluation.cross_validate(table, pool, 0), evaluation.constant(table)):
        np.testing.assert_allclose(predicted, 10 - 9 * patient)
    np.testing.assert_allclose(evaluation.depth_sweep(table, pool, 0)[3], 10 - 9 * patient)


def test_importance_is_twice_the_variance_that_a_feature_explains():
    features = np.random.default_rng(0).uniform(size=(3, 1500))
    table = table_of(features, 6 * features[0] + 3 * features[1], np.arange(1500))
    rises = evaluation.importance(table, evaluation.Pool("all", table.names, 3), 0)
    np.testing.assert_allclose(rises, [2 * 36 / 12, 2 * 9 / 12, 0], rtol=0.15, atol=0.02)


def test_a_deep_forest_cut_off_predicts_as_a_shallow_one():
    samples = np.random.default_rng(0).uniform(size=(200, 1))
    errors, depths = np.sin(9 * samples[:, 0]), (1, 3, 50)
    forests = [RandomForestRegressor(4, max_depth=d, random_state=0).fit(samples, errors) for d in depths]
    cut = evaluation.predict_at_depths(forests[-1], samples, depths)
    np.testing.assert_allclose(cut, [forest.predict(samples) for forest in forests])


def test_the_papers_pools_have_its_sizes():
    design = DESIGNS["paper"]
    pools = evaluation.pools(
        design, [name for group in design.groups for name in design.feature_names(group)]
    )
    assert [(len(pool.features), pool.tried) for pool in pools] == [(60, 10)] * 8 + [(8, 2), (480, 20)]


def test_the_size_sweep_runs_no_elastix_and_equals_a_smaller_ensemble(rows, tmp_path):
    cases = write_list(tmp_path / "cases.csv", [without(rows[0], "true_transform")])
    known = known_cases(cases, Cache(tmp_path / "cache"))[0]
    three = Ensemble("assessed", 3, Recipe(levels=1, iterations=10, samples=300))
    designs = [
        Design(("assessed",), (ensemble,), (6,), ()) for ensemble in (replace(three, members=2), three)
    ]
    tables = [tabulate(known, 1, design) for design in designs]

    true = tables[0].errors[tables[0].measured]
    sweep = size_sweep(known, true, designs[1], 0, tmp_path / "no elastix", silent)
    assert [row["members"] for row in sweep] == [2, 3]
    spreads = [(table.features[0] * table.scale)[table.measured].mean() for table in tables]
    np.testing.assert_allclose([row["mean_std_mm"] for row in sweep], spreads, rtol=1e-4)
    draw_sweeps(tmp_path / "sweeps.png", sweep, [])
    assert Image.open(tmp_path / "sweeps.png").width == 1000
