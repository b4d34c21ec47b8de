"""Choosing what to assess, and assessing it."""

import numpy as np
import pytest
import slicer

from mrml_scene import add_field, add_segmentation, add_volume, application_logic, open_scene, save_scene
from RegistrationUncertaintyLib.results.grid import RAS_TO_LPS, Grid, Volume
from RegistrationUncertaintyLib.scene.nodes import volume_of


def test_two_volumes_and_apply_are_enough(app, user, with_elastix, small_phantom):
    """With the standard preset and real elastix. Nothing is registered, so all motion is error."""
    assert not user.can_use("applyButton") and not user.can_use("resultCombo")
    fixed = add_volume(app.scene, small_phantom.fixed, "Fixed")
    moving = add_volume(app.scene, small_phantom.moving, "Moving")
    far_away = Volume(small_phantom.moving.array, Grid.axial((32,) * 3, 2.5, 900.0))
    slicer.util.setSliceViewerLayers(background=add_volume(app.scene, far_away, "Loaded last"))
    app.widget.logic.jumpTo((-900, -900, 900))
    inputs = fixed, moving, fixed.GetImageData(), moving.GetImageData()
    last_changed = [each.GetMTime() for each in inputs]
    user.select(fixedSelector=fixed, movingSelector=moving)

    user.click("applyButton")
    assert not user.can_use("applyButton")
    seen = []

    def watch():
        seen.append((user.read("statusLabel"), user.look_at("progressBar").value()))
        return user.can_use("applyButton")

    user.wait_until(watch)

    stages, shares = zip(*seen, strict=True)
    assert len(set(stages) - {""}) >= 3 and list(shares) == sorted(shares) and shares[-1] > 50
    (result,) = app.widget.logic.results()
    assert result.summary["settings"]["preset"] == "standard"
    assert result.summary["elastix"]["members"] > 0 == result.summary["elastix"]["failed"]
    inside = small_phantom.fixed.array > 150
    truth = np.linalg.norm(small_phantom.truth.array, axis=-1)[inside]
    assert (
        np.nanmean(np.abs(volume_of(result.predictedErrorVolume).array[inside] - truth)) < 0.5 * truth.mean()
    )
    for view in application_logic(app.scene).GetSliceLogics():
        layers = view.GetSliceCompositeNode()
        assert layers.GetBackgroundVolumeID() == fixed.GetID()
        assert layers.GetForegroundVolumeID() == result.predictedErrorVolume.GetID()
        assert abs(view.GetSliceOffset()) < 5
    assert app.red_view.legends() == ["Predicted error (mm)"]
    assert user.read("summaryLabel").startswith("Predicted error: mean")
    assert "Raw elastix ensemble" in user.options("sourceCombo")
    assert last_changed == [each.GetMTime() for each in inputs]


def test_a_new_registration_takes_the_chosen_preset_mask_and_limits(
    app, user, with_elastix, nodes, small_phantom
):
    grid, shift = small_phantom.fixed.grid, np.array([6.0, -4.0, 3.0])
    nodes.moving.SetAndObserveImageData(nodes.fixed.GetImageData())
    nodes.moving.SetOrigin(np.array(nodes.fixed.GetOrigin()) + shift)
    left = grid.points()[..., 0] > 0
    mask = add_segmentation(app.scene, {"Right": ~left, "Left": left}, grid)
    assert not user.can_use("registrationCombo") and not user.can_use("poorLength")
    user.click("registerRadio")
    user.choose("registrationCombo", "generic rigid")
    user.select(maskSelector=mask)
    user.choose("segmentCombo", "Left")
    user.choose("presetCombo", "Quick")
    user.click("limitsCheck")
    user.set(poorLength=2.0, wrongLength=4.5)

    user.run("applyButton")

    result = app.widget.panel.results.current
    assert (app.home / "default-rigid.txt").exists() and not (app.home / "default0.txt").exists()
    assert result.transform.GetTransformFromParent().TransformPoint(0, 0, 0) == pytest.approx(shift, abs=0.5)
    assessed = np.isfinite(volume_of(result.predictedErrorVolume).array)
    assert not assessed[~left].any() and assessed[left].mean() > 0.8
    assert "Poor begins at 2 mm, and wrong at 4.5 mm." in user.read("summaryLabel")


def test_without_slicer_elastix_the_panel_says_how_to_get_it_and_offers_quick(user, nodes):
    assert "Extensions Manager" in user.read("elastixLabel")
    assert [text.split(":")[0] for text in user.options("presetCombo")] == ["Quick"]
    assert user.can_use("applyButton") and not user.can_use("registerRadio")


def test_a_transform_made_by_slicer_elastix_fills_in_the_volumes(app, user, nodes):
    user.select(fixedSelector=None, movingSelector=None)
    made = nodes.transform
    made.AddNodeReferenceID(made.GetFixedNodeReferenceRole(), nodes.fixed.GetID())
    made.AddNodeReferenceID(made.GetMovingNodeReferenceRole(), nodes.moving.GetID())

    user.select(transformSelector=made)

    ui = app.widget.ui
    assert (ui.fixedSelector.currentNode(), ui.movingSelector.currentNode()) == (nodes.fixed, nodes.moving)
    assert ui.transformRadio.checked
    user.click("currentRadio")
    made.SetName("Renamed")
    assert ui.currentRadio.checked


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda user, nodes: user.click("transformRadio"), "No transform is selected"),
        (lambda user, nodes: user.select(movingSelector=nodes.fixed), "both fixed and moving"),
        (lambda user, nodes: nodes.moving.SetAndObserveImageData(None), "'Moving Doe' is empty"),
    ],
)
def test_bad_input_gets_one_line_and_starts_nothing(user, nodes, mistake, message):
    mistake(user, nodes)
    user.click("applyButton")
    error = user.errors.pop()
    assert message in error and "\n" not in error
    assert user.can_use("applyButton") and not user.can_use("cancelButton")


def test_settings_are_saved_with_the_scene_and_reset_when_it_closes(app, user, with_elastix, nodes, tmp_path):
    def state():
        ui = app.widget.ui
        picked = (
            selector.currentNode() for selector in (ui.fixedSelector, ui.transformSelector, ui.maskSelector)
        )
        combos = (combo.currentData for combo in (ui.presetCombo, ui.segmentCombo))
        return (
            [node and node.GetName() for node in picked],
            *combos,
            ui.registerRadio.checked,
            ui.seedNumber.value,
        )

    user.select(transformSelector=nodes.transform, maskSelector=nodes.structures)
    user.click("registerRadio")
    user.choose("registrationCombo", "generic rigid")
    user.choose("segmentCombo", "Tumour")
    user.choose("presetCombo", "Paper")
    user.set(seedNumber=42)
    save_scene(app.scene, tmp_path / "scene.mrb")

    app.scene.Clear(0)
    assert state() == ([None] * 3, "standard", None, False, 0)
    open_scene(tmp_path / "scene.mrb", app.scene)
    assert state() == (["Fixed Doe", "Registration", "Structures"], "paper", "Tumour", True, 42)
    assert app.widget.ui.registrationCombo.currentData == "default-rigid"


def test_deleting_a_picked_volume_does_not_pick_another(app, user, nodes):
    app.scene.RemoveNode(nodes.moving)
    assert app.widget.ui.movingSelector.currentNode() is None and not user.can_use("applyButton")


def test_a_model_trained_in_the_panel_is_used_by_apply(
    app, user, nodes, phantom_files, small_phantom, tmp_path
):
    files = [phantom_files[name] for name in ("fixed", "moving", "registration", "truth")]
    cases = tmp_path / "cases.csv"
    cases.write_text(f"id,fixed,moving,transform,true_transform\na,{','.join(map(str, files))}\n")
    assert not user.can_use("trainButton")
    user.set(casesPath=cases)
    user.choose("trainingPresetCombo", "Quick")
    user.click("trainButton", "")
    assert not user.can_use("cancelButton")

    user.click("trainButton", tmp_path / "own.npz")
    app.scene.Clear(0)
    user.wait_for_job()

    assert app.widget.ui.modelPath.currentPath == str(tmp_path / "own.npz")
    user.select(
        fixedSelector=add_volume(app.scene, small_phantom.fixed, "Fixed"),
        movingSelector=add_volume(app.scene, small_phantom.moving, "Moving"),
        transformSelector=add_field(app.scene, small_phantom.registration, "Registration"),
    )
    user.run("applyButton")
    result = app.widget.panel.results.current
    assert (result.summary["settings"]["model"], result.summary["settings"]["preset"]) == ("custom", "quick")
    assert np.linalg.norm(result.worstRegions()[0].ras * RAS_TO_LPS - small_phantom.failure) < 15
    user.set(modelPath="")
    assert user.options("presetCombo")[0].startswith("Quick")


def test_a_volume_of_the_scene_can_be_trained_on(app, user, nodes, jobs_folder, tmp_path):
    """Only the start is tested, since a dozen synthetic cases take minutes."""
    user.select(trainingSelector=nodes.fixed)
    user.click("trainButton", tmp_path / "own.npz")
    user.wait_until(lambda: user.read("statusLabel") not in ("", "Starting"))
    assert list(jobs_folder.rglob("volume0*"))
    user.click("cancelButton")
    assert not (tmp_path / "own.npz").exists()
