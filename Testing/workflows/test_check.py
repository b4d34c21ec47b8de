import json
import shutil

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import RegistrationUncertaintyLib as ru
from RegistrationUncertaintyLib.inputs.landmarks import read_landmarks
from RegistrationUncertaintyLib.results import folder
from RegistrationUncertaintyLib.results.grid import Grid, Volume
from RegistrationUncertaintyLib.results.nrrd import write_nrrd
from RegistrationUncertaintyLib.results.settings import Quality
from RegistrationUncertaintyLib.validation.audit import cornerness
from workflow_examples import Page, contents, copied, landmarks, read_rows, value_at, write_points


@pytest.fixture
def result(quick_result, tmp_path):
    return copied(quick_result, tmp_path)


def off_by(phantom, millimetres, count=30):
    """Pairs at which the registration is wrong by about that much, whatever the images say."""
    points, _ = landmarks(phantom, count)
    steps = np.outer(np.linspace(0.8, 1.2, count), [0, 0, millimetres])
    return points, points + value_at(phantom.registration, points) + steps


def column(result, name):
    return np.array([float(row[name] or "nan") for row in read_rows(result.path / "landmarks.csv")])


def test_a_check_sets_the_true_error_beside_what_the_maps_show(result, phantom):
    points, matches = landmarks(phantom)
    check = ru.check(result, points, matches)

    true = np.linalg.norm(points + value_at(phantom.registration, points) - matches, axis=1)
    np.testing.assert_allclose(column(result, "measured_mm"), true, atol=0.1)
    np.testing.assert_allclose(
        column(result, "predicted_mm"), value_at(result.predicted_error, points), atol=0.4
    )
    assert check["measured"]["max_mm"] == pytest.approx(true.max(), abs=0.1)
    assert check["scores"]["coverage"] == np.mean(column(result, "measured_mm") <= column(result, "p90_mm"))
    assert check["scores"]["spearman"] > 0.7
    assert check == result.summary["check"] == ru.Result(result.path).summary["check"]
    assert "Measured at 40 landmarks" in Page(result.path / "report.html").text


def test_landmarks_outside_the_mask_are_measured_but_not_scored(phantom, phantom_files, tmp_path):
    grid, (points, matches) = phantom.fixed.grid, landmarks(phantom)
    write_nrrd(tmp_path / "mask.nrrd", Volume(grid.points()[..., 0] < 0, grid))
    files = [phantom_files[name] for name in ("fixed", "moving", "registration")]
    result = ru.assess(
        *files, preset="quick", fixed_mask=tmp_path / "mask.nrrd", check_landmarks=(points, matches)
    )

    outside = points[:, 0] > 0
    assert np.array_equal(np.isnan(column(result, "predicted_mm")), outside)
    assert result.summary["check"]["scores"]["count"] == np.sum(~outside)
    assert np.all(np.array(ru.audit(result))[:, 0] < 0)
    check = ru.check(result, points[outside], matches[outside])
    assert check["scores"] is None and check["count"] == check["unassessed"] == outside.sum()


def test_recalibrating_corrects_a_hopeful_model_and_its_fields_and_can_be_undone(
    result, phantom, phantom_files
):
    ru.propagate(result, moving_labels=phantom_files["moving_labels"])
    pairs = off_by(phantom, 9)
    check = ru.check(result, *pairs)
    assert (
        check["recalibration_helps"]
        and check["scores"]["coverage"] < 0.7 < check["leave_one_out"]["coverage"]
    )
    assert any("exceed the 90% bound" in warning for warning in result.warnings)
    before, organ = contents(result.path), result.summary["fields"]["labels"]["structures"][1]

    assert ru.check(result, *pairs, recalibrate=True) == check
    assert np.median(value_at(result.predicted_error, pairs[0])) == pytest.approx(9, abs=1.5)
    assert (
        result.summary["fields"]["labels"]["structures"][1]["expected_dice"] < organ["expected_dice"] - 0.05
    )
    assert not any("exceed the 90% bound" in warning for warning in result.warnings)
    once = contents(result.path)
    ru.check(result, *pairs, recalibrate=True)
    assert contents(result.path) == once

    ru.undo_recalibration(result)
    assert contents(result.path) == before


def test_perfect_landmarks_never_make_a_flagged_region_correct(phantom, tmp_path):
    files = {name: tmp_path / f"{name}.nrrd" for name in ("fixed", "moving", "registration")}
    centre, grid = np.array([-25.0, -20, 0]), phantom.fixed.grid
    offsets = grid.points() - centre
    fold = -1.8 * offsets * [1, 0, 0] * np.exp(-np.sum(offsets**2, axis=-1, keepdims=True) / 60)
    folded = Volume((phantom.truth.array + fold).astype(np.float32), grid)
    for path, volume in zip(files.values(), (phantom.fixed, phantom.moving, folded), strict=True):
        write_nrrd(path, volume)
    result = ru.assess(*files.values(), preset="quick")
    points = np.vstack([landmarks(phantom)[0], centre + np.random.default_rng(0).normal(0, 4, (20, 3))])

    ru.check(result, points, points + value_at(folded, points), recalibrate=True)
    assert result.quality.array[tuple(np.rint(grid.to_index(centre)).astype(int))] > Quality.CORRECT


def test_a_refused_or_interrupted_check_leaves_the_folder_as_it_was(result, phantom):
    def interrupt(stage, done):
        if stage == "Writing the report":
            raise KeyboardInterrupt

    before, (points, matches) = contents(result.path.parent), off_by(phantom, 9)
    with pytest.raises(ru.InputError, match="recalibrating needs 10"):
        ru.check(result, points[:9], matches[:9], recalibrate=True)
    with pytest.raises(ru.InputError, match="30 fixed landmarks but 29"):
        ru.check(result, points, matches[1:])
    with pytest.raises(ru.InputError, match="nothing to undo"):
        ru.undo_recalibration(result)
    with pytest.raises(KeyboardInterrupt):
        ru.check(result, points, matches, recalibrate=True, progress=interrupt)
    assert contents(result.path.parent) == before and "check" not in result.summary


def test_a_users_file_with_the_tables_name_is_not_replaced(result, phantom):
    points, matches = landmarks(phantom)
    own = write_points(result.path / "landmarks.csv", points).read_bytes()
    with pytest.raises(ru.InputError, match="rename"):
        ru.check(result, points, matches)
    assert (result.path / "landmarks.csv").read_bytes() == own


def test_a_result_copied_without_its_hidden_files_is_recalibrated_without_strays(result, phantom, tmp_path):
    copy = shutil.copytree(result.path, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    for each in (result, copy):
        ru.check(each, *off_by(phantom, 9), recalibrate=True)
    assert contents(copy).keys() == contents(result.path).keys()


def test_an_audit_spreads_over_the_region_and_over_all_levels_of_error(result, phantom):
    points = np.array(ru.audit(result))
    predicted = value_at(result.predicted_error, points)

    assert len(points) == 20 and pdist(points).min() > 5 and np.all(np.ptp(points, axis=0) > 50)
    # The failure is a few hundredths of the volume, so points at random would hardly find it.
    assert np.sum(value_at(phantom.true_error, points) > 3) >= 4 and np.sum(predicted < 2) >= 4
    assert np.all(value_at(phantom.fixed, points) > 100)
    np.testing.assert_allclose(read_landmarks(result.path / folder.AUDIT_POINTS, phantom.fixed.grid), points)


def test_an_audits_own_file_can_be_checked_and_survives_the_next_audit(result, phantom):
    points, path = np.array(ru.audit(result, 12)), result.path / folder.AUDIT_POINTS
    first = path.read_bytes()
    assert ru.check(result, path, points + value_at(phantom.truth, points))["leave_one_out"]["count"] == 12
    assert ru.audit(result, 12) == points.tolist() and len(list(result.path.glob("audit*"))) == 1

    ru.audit(result, 5, seed=1)
    assert (result.path / "audit_points-1.mrk.json").read_bytes() == first
    assert len(json.loads(path.read_bytes())["markups"][0]["controlPoints"]) == 5
    with pytest.raises(ru.InputError, match="1 to 500"):
        ru.audit(result, 0)


@pytest.mark.parametrize("shape", [(24, 24, 24), (1, 24, 24)])
def test_a_corner_is_distinctive_and_an_edge_is_not(shape):
    image = np.zeros(shape, np.float32)
    image[shape[0] // 2 :, 12:, 12:] = 1
    response = cornerness(Volume(image, Grid.axial(shape)))
    peak = np.unravel_index(response.argmax(), shape)
    assert np.abs(np.subtract(peak, (shape[0] // 2, 12, 12))).max() <= 1
    assert response[shape[0] // 2, 12, 22] < 0.01 * response.max()
