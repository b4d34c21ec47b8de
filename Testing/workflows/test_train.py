import numpy as np
import pytest

import RegistrationUncertaintyLib as ru
from RegistrationUncertaintyLib.forest.model import load_model
from RegistrationUncertaintyLib.results.phantom import make_phantom
from workflow_examples import landmarks, value_at, without, write_case, write_list, write_points


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    return [
        {"id": f"Smith{n}", **write_case(folder / f"Smith{n}", n, mm, 32)} for n, mm in enumerate((7, 10))
    ]


@pytest.mark.parametrize("unused", [("true_transform",), ("_landmarks",)], ids=["landmarks", "known fields"])
def test_a_model_of_listed_cases_finds_an_unseen_failure(rows, unused, tmp_path):
    cases = write_list(tmp_path / "cases.csv", [without(row, *unused) for row in rows])
    model = ru.train(cases, tmp_path / "new" / "model.npz", preset="quick")

    unseen, files = make_phantom(32, 2.5, 8.0, seed=5), write_case(tmp_path / "unseen", 5, size=32)
    result = ru.assess(files["fixed"], files["moving"], files["transform"], model=model)
    points = landmarks(unseen, 100, seed=3)[0]
    true = value_at(unseen.true_error, points)
    assert (
        np.abs(value_at(result.predicted_error, points) - true).mean()
        < 0.4 * np.abs(true - np.median(true)).mean()
    )
    assert np.mean(true <= value_at(result.error_p90, points)) > 0.7
    assert (result.summary["settings"]["preset"], result.summary["settings"]["model"]) == ("quick", "custom")
    assert "Smith" not in str(load_model(model).training)


def test_a_model_of_deformed_volumes_is_accepted_and_ranks_a_failure_highest(rows, tmp_path):
    files = rows[1]
    model = ru.train(None, tmp_path / "model.npz", volumes=[rows[0]["fixed"]], deformations=1, preset="quick")
    result = ru.assess(files["fixed"], files["moving"], files["transform"], model=model)
    at_failure, far = value_at(result.predicted_error, np.array([[12.8, 8, 0], [-16, -12, 0]]))
    assert at_failure > 2 * far
    assert load_model(model).training["cases"] == 4


def test_bad_requests_are_refused_before_any_work(rows, tmp_path):
    def refused(message, cases, output="model.npz", **options):
        stages = []
        with pytest.raises(ru.InputError, match=message):
            ru.train(
                cases, tmp_path / output, preset="quick", progress=lambda s, _: stages.append(s), **options
            )
        assert not any(stage.startswith("Measuring") for stage in stages)

    def listing(row):
        return write_list(tmp_path / "cases.csv", [rows[0], row])

    refused("nothing to train on", None)
    refused("give volumes", listing(rows[1]), deformations=2)
    refused("is not a model", listing(rows[1]), "cases.csv", overwrite=True)
    refused("cannot be written", listing(rows[1]), "cases.csv/model.npz")
    refused("gone.nrrd, of case 'Smith1', does not exist", listing(rows[1] | {"moving": "gone.nrrd"}))
    refused("'Smith1' needs", listing(without(rows[1], "_landmarks", "true_transform")))
    refused("gone.nrrd", listing(rows[1]), volumes=[tmp_path / "gone.nrrd"])
    assert [path.name for path in tmp_path.iterdir()] == ["cases.csv"]


def test_a_handful_of_landmarks_gives_no_model(rows, tmp_path):
    few = write_points(tmp_path / "few.csv", np.eye(3) * 5)
    cases = write_list(tmp_path / "cases.csv", [rows[0] | {"fixed_landmarks": few, "moving_landmarks": few}])
    with pytest.raises(ru.InputError, match="only 3 points"):
        ru.train(cases, tmp_path / "model.npz", preset="quick")
