"""Labels, dose, points and the probe, from nodes to nodes."""

import numpy as np
import pytest
import slicer
import vtk
from slicer.util import arrayFromMarkupsControlPoints, arrayFromModelPoints, arrayFromVolume
from vtk.util.numpy_support import vtk_to_numpy

from mrml_scene import add_points, add_segmentation
from scene.examples import FLIP, add_linear, apply, column, displaced, put, rigid, sampled, shown_at

NAMES = ["Tumour", "=Lever <å>", "../Margin"]
ORGAN = np.array([-24.0, -16.8, 0.0])
POINTS = ORGAN + np.random.default_rng(0).uniform(-10, 10, (12, 3))


def segment_array(node, segment, reference):
    labels, ids = node.GetScene().AddNewNodeByClass("vtkMRMLLabelMapVolumeNode"), vtk.vtkStringArray()
    ids.InsertNextValue(segment)
    assert slicer.vtkSlicerSegmentationsModuleLogic.ExportSegmentsToLabelmapNode(node, ids, labels, reference)
    return arrayFromVolume(labels) > 0


def test_overlapping_segments_each_get_a_probability_around_the_true_structure(assessed, phantom):
    volumes, points = assessed.result.fields.probabilityVolumes, phantom.fixed.grid.points()
    assert list(volumes) == NAMES
    for name, label in zip(NAMES, (1, 2), strict=False):
        assert shown_at(volumes[name], points[phantom.fixed_labels.array == label]).mean() > 0.7
        assert shown_at(volumes[name], points[phantom.fixed_labels.array == 3 - label]).max() == 0
    assert shown_at(volumes["../Margin"], points[phantom.fixed_labels.array == 1]).mean() > 0.9


def test_the_most_likely_labels_keep_ids_names_and_colours(reopened, phantom):
    node, source = reopened.result.fields.mostLikelyLabels, reopened.labels.GetSegmentation()
    assert list(node.GetSegmentation().GetSegmentIDs()) == NAMES
    for name in NAMES:
        segment = node.GetSegmentation().GetSegment(name)
        assert segment.GetName() == name
        assert segment.GetColor() == pytest.approx(source.GetSegment(name).GetColor())
    found, truth = segment_array(node, NAMES[1], reopened.fixed), phantom.fixed_labels.array == 2
    assert 2 * (found & truth).sum() / (found.sum() + truth.sum()) > 0.9


def test_contours_nest_and_are_shown_as_outlines_and_surfaces(reopened):
    node = reopened.result.fields.contours
    wide, middle, narrow = (segment_array(node, f"Tumour_{p}", reopened.fixed) for p in ("p05", "p50", "p95"))
    assert wide.sum() > middle.sum() > narrow.sum() > 0
    assert not (narrow & ~middle).any() and not (middle & ~wide).any()
    display = node.GetDisplayNode()
    assert display.GetVisibility() and display.GetVisibility2DOutline() and not display.GetVisibility2DFill()
    surface = vtk.vtkMassProperties()
    surface.SetInputData(node.GetClosedSurfaceInternalRepresentation("Tumour_p50"))
    assert surface.GetVolume() == pytest.approx(middle.sum() * 2.5**3, rel=0.15)


def test_the_structure_table_has_text_and_numbers_after_reopening(reopened, phantom):
    table = reopened.result.fields.structureTable
    assert column(table, "name") == NAMES
    true_ml = (phantom.fixed_labels.array == 2).sum() * 2.5**3 / 1000
    assert column(table, "volume_ml")[1] == pytest.approx(true_ml, rel=0.1)
    assert column(table, "mean_error_mm")[0] > 3 * column(table, "mean_error_mm")[1]


def test_the_dose_arrives_with_its_spread(assessed, phantom):
    fields = assessed.result.fields
    expected = sampled(phantom.moving_dose, displaced(phantom.truth, POINTS))
    assert np.abs(shown_at(fields.doseMeanVolume, POINTS) - expected).max() < 1
    assert np.nanmax(arrayFromVolume(fields.doseStdVolume)) > 1
    assert column(fields.doseTable, "name") == NAMES


def test_the_dose_volume_chart_has_a_band_for_each_structure_in_its_colour(reopened):
    chart, table = reopened.result.fields.doseVolumeChart, reopened.result.fields.doseVolumeTable
    series = {node.GetName(): node for node in map(chart.GetNthPlotSeriesNode, range(9))}
    assert list(series) == [name + suffix for name in NAMES for suffix in ("", " 5%", " 95%")]
    low, median, high = (
        np.array(column(table, series[f"Tumour{suffix}"].GetYColumnName())) for suffix in (" 5%", "", " 95%")
    )
    assert (low <= median).all() and (median <= high).all() and (low < high).any()
    assert median[0] == pytest.approx(100) and median[-1] < 1
    assert series["Tumour"].GetTableNode() == table
    assert series["Tumour"].GetColor() == pytest.approx((1, 0, 0.5))


def test_a_reopened_scene_answers_a_probe_as_the_maps_do(reopened, phantom):
    result, edge = reopened.result, phantom.fixed.grid.to_lps((24, 28, 36))
    answer = reopened.logic.probe(result, edge * FLIP)
    shares = {entry["name"]: entry["probability"] for entry in answer["labels"]}
    mapped = shown_at(result.fields.probabilityVolumes["Tumour"], edge[None])[0]
    assert 0.05 < mapped < 0.95 and shares["Tumour"] == pytest.approx(mapped, abs=0.15)
    assert answer["predicted_error_mm"] == pytest.approx(shown_at(result.predictedErrorVolume, edge[None])[0])
    table = result.probeChart.GetNthPlotSeriesNode(0).GetTableNode()
    assert column(table, "Probability") == answer["intensity"]["probabilities"]
    assert not reopened.logic.probe(result, (500, 0, 0))["assessed"]
    assert table.GetNumberOfRows() == 0


def test_a_reopened_scene_propagates_more_and_replaces_only_what_was_given(reopened, phantom):
    scene, grid, shift = reopened.scene, phantom.moving.grid, rigid(0, (30, 0, 0))
    points = add_points(scene, apply(np.linalg.inv(shift), displaced(phantom.truth, POINTS)), "Clips")
    points.UnsetNthControlPointPosition(0)
    own = add_linear(scene, shift)
    put(own, points), put(reopened.transform, own)
    labels = add_segmentation(scene, {"Organ": phantom.moving_labels.array == 2}, grid)
    drawn = add_segmentation(scene, {"Drawn": phantom.fixed_labels.array == 1}, grid)
    dose = reopened.result.fields.doseMeanVolume.GetImageData()

    fields = reopened.logic.propagate(
        reopened.result, labels, fixedLabels=drawn, movingPoints=points, intensity=True
    )
    assert np.abs(arrayFromMarkupsControlPoints(fields.points, world=True) * FLIP - POINTS[1:]).max() < 1.5
    assert fields.points.GetNthControlPointLabel(0) == points.GetNthControlPointLabel(1)
    assert fields.pointSamples.GetPolyData().GetNumberOfPoints() == 64 * 11
    assert list(fields.probabilityVolumes) == ["Organ"] and not scene.GetFirstNodeByName("Tumour probability")
    assert column(fields.doseTable, "name") == ["Organ", "Drawn (fixed)"]
    assert fields.doseVolumeChart.GetNumberOfPlotSeriesNodes() == 6
    assert fields.doseMeanVolume.GetImageData() == dose
    mean = next(layer.node for layer in reopened.result.layers() if layer.key == "intensity_mean")
    assert np.corrcoef(shown_at(mean, POINTS), sampled(phantom.fixed, POINTS))[0, 1] > 0.9
    assert reopened.result.staleReasons() == []


def test_a_curve_becomes_a_line_with_a_covariance_per_point(reopened, phantom):
    curve = add_points(
        reopened.scene, displaced(phantom.truth, POINTS[:4]), "Vessel", "vtkMRMLMarkupsCurveNode"
    )
    put(reopened.transform, curve)
    line = reopened.logic.propagate(reopened.result, movingPoints=curve).points
    assert line.GetPolyData().GetNumberOfLines() == 1
    assert np.abs(arrayFromModelPoints(line)[[0, -1]] * FLIP - POINTS[[0, 3]]).max() < 1.5
    covariance = slicer.util.arrayFromModelPointData(line, "covariance").reshape(-1, 3, 3)
    assert (np.linalg.eigvalsh(covariance) > 0).all()


def test_a_surface_loses_only_the_faces_that_leave_the_scan(reopened):
    sphere = vtk.vtkSphereSource()
    sphere.SetCenter(55, 0, 0), sphere.SetRadius(20), sphere.Update()
    model = reopened.scene.AddNewNodeByClass("vtkMRMLModelNode", "Skin")
    model.SetAndObservePolyData(sphere.GetOutput())
    surface = reopened.logic.propagate(reopened.result, movingPoints=model).points
    assert 0 < surface.GetPolyData().GetNumberOfPolys() < sphere.GetOutput().GetNumberOfPolys()
    spread = slicer.util.arrayFromModelPointData(surface, "spread_mm")
    assert not np.isnan(spread[vtk_to_numpy(surface.GetPolyData().GetPolys().GetConnectivityArray())]).any()
    assert np.abs(np.linalg.norm(arrayFromModelPoints(surface) - (55, 0, 0), axis=1) - 20).max() < 6
