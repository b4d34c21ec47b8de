"""Looking at a result and going on with it. Every test starts from a reopened .mrb file."""

import numpy as np
import pytest
import slicer

import RegistrationUncertaintyLib as ru
from mrml_scene import add_points, add_segmentation
from RegistrationUncertaintyLib.results.grid import RAS_TO_LPS
from RegistrationUncertaintyLib.results.probe import nearest
from RegistrationUncertaintyLib.scene.nodes import volume_of
from RegistrationUncertaintyLib.scene.state import State


def layers(app, view="Red"):
    return app.scene.GetSingletonNode(view, "vtkMRMLSliceCompositeNode")


def centre(app, view):
    """The RAS point in the middle of a slice view."""
    return slicer.util.arrayFromVTKMatrix(
        app.scene.GetSingletonNode(view, "vtkMRMLSliceNode").GetSliceToRAS()
    )[:3, 3]


def overlay(app):
    return app.scene.GetNodeByID(layers(app).GetForegroundVolumeID() or layers(app).GetLabelVolumeID() or "")


def view_in_layout(app, kind):
    (view,) = [view for view in app.app.layoutManager().logic.GetViewNodes() if view.IsA(kind)]
    return view


def table_on_show(app):
    return view_in_layout(app, "vtkMRMLTableViewNode").GetTableNode()


def chart_on_show(app):
    return view_in_layout(app, "vtkMRMLPlotViewNode").GetPlotChartNode()


def test_a_reopened_scene_shows_its_result_in_one_folder(app, user, result):
    assert overlay(app) is result.predictedErrorVolume
    assert app.red_view.legends() == ["Predicted error (mm)"]
    assert result.summary["seed"] == app.widget.ui.seedNumber.value == 7
    assert not user.read("staleLabel")
    assert f"mean {np.nanmean(volume_of(result.predictedErrorVolume).array):.1f} mm" in user.read(
        "summaryLabel"
    )
    tree = app.scene.GetSubjectHierarchyNode()
    made = [layer.node for layer in result.layers()] + [result.fields.structureTable, result.fields.contours]
    assert {tree.GetItemParent(tree.GetItemByDataNode(node)) for node in made} == {result.folderItem}


def test_one_control_switches_between_all_maps_and_their_legends(app, user, result):
    titles = user.options("layerCombo")
    wanted = {
        "Predicted error",
        "90th percentile of the error",
        "Quality classes",
        "Tumour probability",
        "Dose spread",
    }
    assert wanted <= set(titles) and any(title.startswith("Feature") for title in titles)
    for title, layer in zip(titles, result.layers(), strict=True):
        user.choose("layerCombo", title)
        (legend,) = app.red_view.legends()
        assert overlay(app) is layer.node and legend.startswith(title)


def test_the_slider_sets_the_opacity_of_maps_and_of_classes(app, user, result):
    user.set(opacitySlider=80)
    assert layers(app).GetForegroundOpacity() == 0.8
    user.choose("layerCombo", "Quality classes")
    user.set(opacitySlider=25)
    assert layers(app).GetLabelOpacity() == 0.25


def test_a_click_on_the_worst_region_goes_to_the_planted_error_each_time(app, user, result, phantom):
    for _ in range(2):
        app.widget.logic.jumpTo((40, 40, 40))
        user.click_row("regionList", 0)
        for view in ("Red", "Green", "Yellow"):
            assert np.linalg.norm(centre(app, view) * RAS_TO_LPS - phantom.failure) < 12


def test_tables_and_bands_open_in_slicers_own_views(app, user, result):
    user.click("structureTableButton")
    assert table_on_show(app) is result.fields.structureTable
    user.click("doseTableButton")
    assert table_on_show(app) is result.fields.doseTable
    user.click("doseChartButton")
    assert chart_on_show(app) is result.fields.doseVolumeChart


def test_the_probe_follows_its_point(app, user, result, phantom):
    user.click("probeButton")
    voxel = np.rint(phantom.fixed.grid.to_index(phantom.failure)).astype(int)
    probe, _ = user.click_in_view(phantom.fixed.grid.to_lps(voxel) * RAS_TO_LPS)
    user.wait_until(lambda: "Predicted error" in user.read("probeLabel"), 20)
    error = volume_of(result.predictedErrorVolume).array[tuple(voxel)]
    assert f"{error:.1f} mm" in user.read("probeLabel") and "Tumour: " in user.read("probeLabel")
    assert chart_on_show(app) is result.probeChart
    histogram = result.probeChart.GetNthPlotSeriesNode(0).GetTableNode()
    intensity, share = (
        slicer.util.arrayFromTableColumn(histogram, name) for name in ("Intensity", "Probability")
    )
    assert share.sum() == pytest.approx(1) and 550 < intensity @ share < 850

    probe.SetNthControlPointPositionWorld(0, 500, 0, 0)
    user.wait_until(lambda: user.read("probeLabel") == "This point was not assessed.", 20)


def test_a_reopened_result_propagates_new_inputs(app, user, result, phantom):
    organ = add_segmentation(app.scene, {"Planned": phantom.fixed_labels.array == 2}, phantom.fixed.grid)
    target = phantom.failure + nearest(phantom.truth, phantom.failure)
    user.select(
        labelsSelector=None, fixedLabelsSelector=organ, pointsSelector=add_points(app.scene, [target])
    )
    user.choose("sourceCombo", "Raw random walker")
    user.click("intensityCheck")

    user.run("propagateButton")

    user.choose("layerCombo", "Intensity spread")
    assert np.nanmax(volume_of(overlay(app)).array) > 0
    assert app.widget.logic.probe(result, (0, 0, 0))["source"] == "walker"
    found = np.array(result.fields.points.GetNthControlPointPositionWorld(0)) * RAS_TO_LPS
    assert np.linalg.norm(found - phantom.failure) < 6
    chart = result.fields.doseVolumeChart
    curves = [chart.GetNthPlotSeriesNode(n).GetName() for n in range(chart.GetNumberOfPlotSeriesNodes())]
    assert any(name.startswith("Planned") for name in curves), curves


def test_a_result_is_stale_while_an_input_differs(user, result):
    voxels = slicer.util.arrayFromVolume(result.movingVolume)
    original = voxels[0, 0, 0].copy()
    for value, stale in ((9999, True), (original, False)):
        voxels[0, 0, 0] = value
        slicer.util.arrayFromVolumeModified(result.movingVolume)
        user.wait_until(
            lambda stale=stale: ("'Moving Doe' has changed" in user.read("staleLabel")) == stale, 20
        )


def test_warnings_stay_in_sight_when_the_results_are_folded(app, user, result):
    state = State(result.node)
    state.notes["warnings"].append("<b>Doe</b> was assessed twice.")
    state.store_notes()
    app.widget.ui.resultsSection.collapsed = True
    user.wait_until(lambda: "Warning: <b>Doe</b> was assessed twice." in user.read("warningsLabel"), 20)
    assert app.widget.ui.resultsSection.collapsed

    result.node.SetAndObservePolyData(None)
    user.wait_until(lambda: "assess again" in user.read("warningsLabel"), 20)
    assert not user.can_use("resultCombo")


def test_the_refined_transform_is_assessed_beside_the_first_result(app, user, result, phantom):
    user.run("refinedButton")
    refined, tumour = app.widget.panel.results.current, phantom.fixed_labels.array == 1
    assert refined.transform is result.refinedTransform and overlay(app) is refined.predictedErrorVolume
    before, after = (volume_of(each.predictedErrorVolume).array[tumour].mean() for each in (result, refined))
    assert after < 0.5 * before

    user.choose("resultCombo", result.name)
    assert overlay(app) is result.predictedErrorVolume
    app.widget.logic.remove(result)
    user.wait_until(lambda: user.options("resultCombo") == [refined.name], 20)


def test_a_report_names_nodes_only_when_asked(user, result, tmp_path):
    user.run("reportButton", tmp_path / "anonymous.html")
    user.click("namesCheck")
    user.run("reportButton", tmp_path / "named.html")
    anonymous, named = (path.read_text(encoding="utf-8") for path in user.opened)
    assert "Tumour" in anonymous and "Moving Doe" not in anonymous and "Moving Doe" in named


def test_exporting_twice_keeps_both_folders(user, result, tmp_path):
    (tmp_path / "out").mkdir()
    for _ in range(2):
        user.click("exportButton", tmp_path / "out")
    first, second = (ru.Result(folder).predicted_error.array for folder in (tmp_path / "out").iterdir())
    np.testing.assert_array_equal(first, volume_of(result.predictedErrorVolume).array)
    np.testing.assert_array_equal(first, second)


def test_landmark_lists_are_checked_against_the_prediction(app, user, result, phantom):
    points = phantom.fixed.grid.points()[24, 12:37:12, 30]
    assert not user.can_use("checkButton")
    user.select(
        fixedLandmarksSelector=add_points(app.scene, points),
        movingLandmarksSelector=add_points(app.scene, points + nearest(phantom.truth, points)),
    )
    user.run("checkButton")
    truth = nearest(phantom.true_error, points)
    assert f"3 landmarks: mean {truth.mean():.1f} mm" in user.read("checkLabel")
    assert table_on_show(app) is result.landmarkTable and not user.can_use("recalibrateButton")


def test_the_guided_audit_leads_to_a_recalibration_that_can_be_undone(app, user, result, phantom):
    original = volume_of(result.predictedErrorVolume).array.copy()
    user.run("auditButton")
    fixed = app.widget.ui.fixedLandmarksSelector.currentNode()
    assert f"without a match: {fixed.GetNumberOfControlPoints()}." in user.read("guideLabel")
    assert layers(app, "Red+").GetBackgroundVolumeID() == result.movingVolume.GetID()
    assert overlay(app) is None and not app.red_view.legends()
    assert not result.fields.contours.GetDisplayNode().GetVisibility()

    # The first point is skipped, and the user stops after twelve.
    for index in range(1, 13):
        user.click("nextButton")
        point = centre(app, "Red") * RAS_TO_LPS
        assert point * RAS_TO_LPS == pytest.approx(fixed.GetNthControlPointPositionWorld(index))
        registered = point + nearest(phantom.registration, point)
        assert np.linalg.norm(centre(app, "Green+") * RAS_TO_LPS - registered) < 1.5
        assert user.click_in_view((point + nearest(phantom.truth, point)) * RAS_TO_LPS)[1] == index
    user.run("checkButton")
    assert "Measured at 12 landmarks" in user.read("checkLabel") and "leave-one-out" in user.read(
        "checkLabel"
    )
    assert overlay(app) is result.predictedErrorVolume

    user.run("recalibrateButton")
    assert "Recalibrated to 12 landmarks" in user.read("summaryLabel")
    assert not np.array_equal(volume_of(result.predictedErrorVolume).array, original, equal_nan=True)
    assert user.read("recalibrateButton") == "Undo recalibration"
    user.run("recalibrateButton")
    np.testing.assert_array_equal(volume_of(result.predictedErrorVolume).array, original)
