"""The nodes that a user gets, and how Slicer shows them."""

import numpy as np
import pytest
import slicer
import vtk
from slicer.util import arrayFromVolume
from vtk.util.numpy_support import vtk_to_numpy

from mrml_scene import add_field, add_segmentation, add_volume, application_logic, open_scene, save_scene
from RegistrationUncertaintyLib import Result
from RegistrationUncertaintyLib.results.colours import ramp
from RegistrationUncertaintyLib.results.grid import Grid, Volume
from RegistrationUncertaintyLib.scene import AssessmentLogic
from RegistrationUncertaintyLib.scene.state import outputs
from scene.examples import (
    FLIP,
    add_acquisition,
    add_linear,
    apply,
    ball,
    displaced,
    put,
    rigid,
    sampled,
    shown_at,
)

POINTS = np.random.default_rng(0).uniform(-32, 32, (60, 3))
legend_of = slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode


def test_the_maps_are_those_of_the_plain_function(assessed, quick_result):
    result = assessed.result
    for node, expected in (
        (result.predictedErrorVolume, quick_result.predicted_error),
        (result.errorP90Volume, quick_result.error_p90),
    ):
        assert np.abs(shown_at(node, POINTS) - sampled(expected, POINTS)).max() < 0.2
        assert np.mean(np.isnan(arrayFromVolume(node)) != np.isnan(expected.array)) < 0.002
    assert np.mean(arrayFromVolume(result.qualityLabelmap) != quick_result.quality.array) < 0.02
    assert result.transform == assessed.transform
    assert result.summary["settings"] == quick_result.summary["settings"]


def test_no_input_is_modified(assessed):
    assert assessed.changed == []


def test_progress_names_stages_and_never_goes_back(assessed):
    stages, shares = zip(*assessed.stages, strict=True)
    assert len(set(stages)) >= 4
    assert list(shares) == sorted(shares)


def test_every_node_is_in_the_results_one_folder(assessed):
    tree, result = assessed.scene.GetSubjectHierarchyNode(), assessed.result
    parents = {tree.GetItemParent(tree.GetItemByDataNode(node)) for node in outputs(result.node).values()}
    assert parents == {result.folderItem}
    assert tree.GetItemName(result.folderItem) == "Moving uncertainty"


def test_a_slice_view_shows_errors_in_the_reports_colours_and_nothing_where_unassessed(reopened):
    node = reopened.result.predictedErrorVolume
    view = application_logic(reopened.scene).GetSliceLogics().GetItemAsObject(0)
    view.GetSliceNode().SetDimensions(128, 128, 1)
    view.GetSliceNode().SetFieldOfView(120, 120, 1)
    layer = view.GetForegroundLayer()
    layer.GetImageDataConnection().GetProducer().Update()
    errors = vtk_to_numpy(layer.GetReslice().GetOutput().GetPointData().GetScalars())
    pixels = vtk_to_numpy(layer.GetImageData().GetPointData().GetScalars())
    assert layer.GetVolumeNode() == node
    assert view.GetBackgroundLayer().GetVolumeNode() == reopened.fixed
    assert np.isnan(errors).any() and np.nanmax(errors) > 6
    assert not pixels[np.isnan(errors), 3].any()
    assert pixels[errors > 0, 3].min() == 255
    assert np.abs(pixels[errors > 0, :3] - ramp(errors[errors > 0], (3, 6))).mean() < 2
    assert legend_of(node).GetTitleText() == "Predicted error (mm)"


def test_showing_a_layer_shows_its_legend_alone(reopened):
    layers = {layer.key: layer.node for layer in reopened.result.layers()}
    view = reopened.scene.GetFirstNodeByClass("vtkMRMLSliceCompositeNode")
    for key in ("quality", "feature/jacobian", "probability/Tumour", "dose_std", "p90"):
        reopened.logic.show(reopened.result, key)
        assert {view.GetForegroundVolumeID(), view.GetLabelVolumeID()} == {layers[key].GetID(), None}
        assert [other for other, node in layers.items() if legend_of(node).GetVisibility()] == [key]


def test_the_classes_are_named_and_unassessed_voxels_are_clear(reopened):
    colours = reopened.result.qualityLabelmap.GetDisplayNode().GetColorNode()
    assert [colours.GetColorName(n) for n in range(1, 5)] == ["correct", "poor", "wrong", "undecided"]
    assert [colours.GetLookupTable().GetTableValue(n)[3] for n in range(5)] == [0, 1, 1, 1, 1]


def test_a_feature_map_lies_where_it_was_measured(assessed, phantom):
    node = next(layer.node for layer in assessed.result.layers() if layer.key == "feature/jacobian")
    gradients = np.stack(np.gradient(phantom.registration.array, 2.5, axis=(2, 1, 0)), axis=-1)
    expected = sampled(Volume(np.linalg.det(np.eye(3) + gradients), phantom.fixed.grid), POINTS)
    assert np.ptp(expected) > 0.4
    assert np.abs(shown_at(node, POINTS) - expected).max() < 0.08


def test_the_worst_region_is_the_planted_failure_and_the_slices_jump_there(reopened, phantom):
    worst = reopened.result.worstRegions()[0]
    assert np.linalg.norm(worst.ras * FLIP - phantom.failure) < 12
    reopened.logic.jumpTo(worst.ras)
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode", reopened.scene):
        assert slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 3] == pytest.approx(worst.ras)


def test_the_refined_transform_aligns_the_moving_volume_better(reopened, phantom):
    near = phantom.failure + POINTS / 5
    misfits = []
    for transform in (reopened.transform, reopened.result.refinedTransform):
        put(transform, reopened.moving)
        misfits.append(np.abs(shown_at(reopened.moving, near) - sampled(phantom.fixed, near)).mean())
    assert misfits[1] < 0.5 * misfits[0]


def test_an_exported_result_is_a_result_folder(assessed, tmp_path):
    folder = Result(assessed.logic.exportResult(assessed.result, tmp_path / "result"))
    expected = arrayFromVolume(assessed.result.predictedErrorVolume)
    assert np.array_equal(folder.predicted_error.array, expected, equal_nan=True)
    assert b"Moving uncertainty" not in b"".join(p.read_bytes() for p in folder.path.rglob("*.*"))
    with pytest.raises(ValueError, match="already exists"):
        assessed.logic.exportResult(assessed.result, tmp_path / "result")


def test_removing_a_result_leaves_only_the_inputs(reopened):
    reopened.logic.remove(reopened.result)
    left = slicer.util.getNodesByClass("vtkMRMLDisplayableNode", reopened.scene)
    names = {node.GetName() for node in left if not node.GetHideFromEditors()}
    assert names == {"Fixed", "Moving", "Registration", "Structures", "Dose"}
    assert not reopened.scene.GetSubjectHierarchyNode().GetItemByName("Moving uncertainty")
    assert reopened.logic.results() == []


def test_a_tilted_restored_moved_and_masked_pair_gives_the_clean_pairs_answer(
    scene, logic, nodes, phantom, quick_result, tmp_path
):
    grid, room = phantom.fixed.grid, rigid((20, -10, 30), (200, -50, 80))
    # Whole-voxel shifts, so that the tilted scan holds the same values.
    steps = np.arange(48) - 24
    pad = np.pad(phantom.fixed.array, ((0, 0), (48, 48), (0, 0)), mode="edge")
    tilted = np.stack([pad[k, 36 + step : 108 + step] for k, step in enumerate(steps)])
    fixed = add_volume(
        scene, Volume(tilted, Grid.axial((48, 72, 48), 2.5, grid.origin - (0, 30, 0))), "Tilted"
    )
    acquisition = add_acquisition(fixed, np.outer(steps, (0, 2.5, 0)))
    restored = Grid.from_axes(grid.shape, grid.axes[:, [2, 0, 1]] * (-1, 1, 1), grid.to_lps((0, 0, 47)))
    moving = add_volume(scene, Volume(phantom.moving.array.transpose(2, 0, 1)[::-1], restored), "Restored")
    mask = add_segmentation(scene, {"Core": ball(grid, 0, 40).array}, grid)
    put(add_linear(scene, room), acquisition, nodes.transform, mask)

    result = logic.assess(fixed, moving, nodes.transform, fixedMask=mask, preset="quick")
    inner = POINTS * 0.6
    expected = sampled(quick_result.predicted_error, inner)
    assert np.abs(shown_at(result.predictedErrorVolume, apply(room, inner)) - expected).mean() < 0.35
    assert np.isnan(shown_at(result.predictedErrorVolume, apply(room, np.array([[45.0, 0, 0]])))).all()
    peak = apply(room, phantom.failure)
    assert np.linalg.norm(result.worstRegions()[0].ras * FLIP - peak) < 12
    assert logic.probe(result, peak * FLIP)["quality"] == "wrong"

    save_scene(scene, tmp_path / "tilted.mrb")
    (again,) = AssessmentLogic(open_scene(tmp_path / "tilted.mrb")).results()
    assert again.staleReasons() == []
    assert np.abs(shown_at(again.predictedErrorVolume, apply(room, inner)) - expected).mean() < 0.35


def test_a_new_registration_starts_from_the_current_alignment_and_replaces_it(
    scene, logic, nodes, phantom, elastix_executable, tmp_path
):
    grid, away = phantom.moving.grid, rigid((0, 0, 90), (300, 0, 0))
    elsewhere = Grid(grid.shape, away @ grid.affine)
    moving = add_volume(scene, Volume(phantom.moving.array, elsewhere), "Elsewhere")
    labels = add_volume(scene, Volume(phantom.moving_labels.array, elsewhere), "Labels", labels=True)
    put(add_linear(scene, np.linalg.inv(away)), moving, labels)
    (tmp_path / "stage.txt").write_text(
        '(Transform "BSplineTransform")\n(FinalGridSpacingInPhysicalUnits 40)\n(NumberOfResolutions 1)\n'
        '(Registration "MultiResolutionRegistration")\n(Metric "AdvancedMeanSquares")\n'
        '(Optimizer "AdaptiveStochasticGradientDescent")\n(MaximumNumberOfIterations 120)\n'
        '(ImageSampler "Random")\n(NumberOfSpatialSamples 1000)\n(NewSamplesEveryIteration "true")\n'
        '(Interpolator "LinearInterpolator")\n(NumberOfSamplesForExactGradient 2000)\n'
    )
    options = {"parameters": [tmp_path / "stage.txt"], "elastix": elastix_executable, "movingLabels": labels}
    result = logic.assess(nodes.fixed, moving, register=True, preset="quick", **options)

    expected = apply(away, displaced(phantom.truth, POINTS))
    assert result.staleReasons() == []
    assert shown_at(result.fields.probabilityVolumes["1"], phantom.failure[None]) > 0.95
    put(result.transform, moving, labels)
    assert result.staleReasons() == []
    save_scene(scene, tmp_path / "registered.mrb")
    (again,) = AssessmentLogic(open_scene(tmp_path / "registered.mrb")).results()
    assert again.staleReasons() == []
    for transform in (result.transform, again.transform, again.refinedTransform):
        from_world = vtk.vtkGeneralTransform()
        transform.GetTransformFromWorld(from_world)
        found = np.array([from_world.TransformPoint(point) for point in POINTS * FLIP]) * FLIP
        assert np.linalg.norm(found - expected, axis=1).mean() < 1


def test_one_slice_is_assessed_and_propagated_in_its_plane(scene, logic, phantom):
    box = (slice(24, 25), slice(None), slice(None))
    grid = phantom.fixed.grid.crop(box)
    offset = 8 * np.exp(-np.sum((grid.points() - phantom.failure) ** 2, axis=-1) / 500)
    scans = (add_volume(scene, Volume(phantom.moving.array[box], grid), name) for name in "FM")
    transform = add_field(scene, Volume(offset[..., None] * (1, 0, 0), grid), "Bump")
    labels = add_segmentation(scene, {"Organ": phantom.moving_labels.array[box] == 2}, grid)
    result = logic.assess(*scans, transform, preset="quick", movingLabels=labels)
    error = arrayFromVolume(result.predictedErrorVolume)
    assert error[offset > 6].mean() > 4 and np.nanmedian(error[offset < 0.5]) < 2
    area = arrayFromVolume(result.fields.probabilityVolumes["Organ"]).sum()
    assert area == pytest.approx((phantom.moving_labels.array[box] == 2).sum(), rel=0.1)
