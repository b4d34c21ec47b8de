"""Audit, check, recalibration, the report and training, from a scene."""

import numpy as np
import pytest
from slicer.util import arrayFromMarkupsControlPoints, arrayFromVolume

from mrml_scene import add_points
from RegistrationUncertaintyLib import InputError
from RegistrationUncertaintyLib.forest.model import load_model
from scene.examples import FLIP, column, displaced


def test_an_audit_measures_the_error_and_its_recalibration_can_be_undone(reopened, phantom):
    logic, result = reopened.logic, reopened.result
    proposed, matches = logic.audit(result, count=14)
    points = arrayFromMarkupsControlPoints(proposed, world=True) * FLIP
    assert (len(points), matches.GetNumberOfDefinedControlPoints()) == (14, 0)
    # The moving volume is shown under the transform, so the user clicks on the registered image.
    assert logic.movingPosition(result, points[0] * FLIP) == pytest.approx(points[0] * FLIP, abs=0.01)
    placed = displaced(phantom.truth, points) + np.array([0, 0, 4])
    for n in range(1, 14):
        clicked = reopened.transform.GetTransformToParent().TransformPoint(placed[n] * FLIP)
        matches.SetNthControlPointPositionWorld(n, clicked)
    maps = (result.predictedErrorVolume, result.fields.probabilityVolumes["Tumour"])
    before = [arrayFromVolume(node).copy() for node in maps]

    logic.check(result, proposed, matches, recalibrate=True)
    expected = np.linalg.norm(displaced(phantom.registration, points) - placed, axis=1)[1:]
    assert column(result.landmarkTable, "measured_mm") == pytest.approx(expected, abs=0.2)
    assert np.nanmedian(arrayFromVolume(maps[0])) > np.nanmedian(before[0]) + 1
    assert not np.array_equal(arrayFromVolume(maps[1]), before[1])

    logic.undoRecalibration(result)
    assert "recalibration" not in result.summary
    for node, array in zip(maps, before, strict=True):
        assert np.array_equal(arrayFromVolume(node), array, equal_nan=True)


def test_landmarks_clicked_on_a_transformed_volume_are_refused_unless_they_follow_it(reopened):
    fixed, moving = (add_points(reopened.scene, np.eye(3), name) for name in ("Here", "There"))
    with pytest.raises(InputError, match="'Moving' sits under 'Registration' but 'There' does not"):
        reopened.logic.check(reopened.result, fixed, moving)


def test_node_names_enter_a_report_only_when_asked_for_and_never_the_scenes_copy(reopened, tmp_path):
    reopened.fixed.SetName("Doe^Jane <CT>")
    named = reopened.logic.saveReport(reopened.result, tmp_path / "named.html", includeNames=True)
    assert "Doe^Jane &lt;CT&gt;" in named.read_text(encoding="utf-8")
    exported = reopened.logic.exportResult(reopened.result, tmp_path / "result")
    page = (exported / "report.html").read_text(encoding="utf-8")
    assert "Tumour" in page and "Doe^Jane" not in page


def test_a_model_is_trained_from_a_case_list(logic, phantom_files, tmp_path):
    paths = [str(phantom_files[name]) for name in ("fixed", "moving", "registration", "truth")]
    (tmp_path / "cases.csv").write_text(f"id,fixed,moving,transform,true_transform\none,{','.join(paths)}\n")
    model = logic.train(tmp_path / "cases.csv", tmp_path / "own.npz", preset="quick")
    assert load_model(model).preset == "quick"
