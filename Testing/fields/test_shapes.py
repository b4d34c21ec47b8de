"""Points, tracts and surfaces as VTK and Slicer save them, under a known shift."""

import json

import numpy as np
import pytest
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from fields_examples import designed_result, rigid_noise
from RegistrationUncertaintyLib import InputError
from RegistrationUncertaintyLib.fields.propagation import Request, write_fields
from RegistrationUncertaintyLib.inputs.shapes import read_shape
from RegistrationUncertaintyLib.results import field_files as files
from RegistrationUncertaintyLib.results.grid import Grid
from RegistrationUncertaintyLib.results.sampling import Sampling
from RegistrationUncertaintyLib.results.tables import read_table

GRID = Grid.axial((24, 24, 24), 3.0, -35.0)
WRITERS = {
    "vtk": vtk.vtkPolyDataWriter,
    "vtp": vtk.vtkXMLPolyDataWriter,
    "stl": vtk.vtkSTLWriter,
    "obj": vtk.vtkOBJWriter,
}


def mesh_of(*, tract):
    sphere, line, both = (
        vtk.vtkSphereSource(radius=8, center=(9, 5, 1)),
        vtk.vtkLineSource(),
        vtk.vtkAppendPolyData(),
    )
    line.SetResolution(6)
    for source in [sphere, line][: 1 + tract]:
        both.AddInputConnection(source.GetOutputPort())
    both.Update()
    return both.GetOutput()


def saved(path, mesh, ras=False):
    writer = WRITERS[path.suffix[1:]](file_name=str(path))
    if ras and path.suffix == ".vtp":
        space = vtk.vtkStringArray(name="SPACE")
        space.InsertNextValue("RAS")
        mesh.GetFieldData().AddArray(space)
    elif ras:
        writer.SetHeader("3D Slicer output. SPACE=RAS")
    writer.SetInputData(mesh)
    writer.Write()
    return path


def points_in(mesh):
    return vtk_to_numpy(mesh.GetPoints().GetData())


@pytest.mark.parametrize("suffix", ["vtk", "vtp"])
def test_polydata_moves_against_the_displacement_and_keeps_its_cells(tmp_path, suffix):
    mesh = mesh_of(tract=True)
    result = designed_result(tmp_path / "result", GRID, shift=(4, 0, -2), error=(0, 0, 15))
    shape = read_shape(saved(tmp_path / f"mesh.{suffix}", mesh), GRID)
    write_fields(result, Request(points=shape), Sampling())
    # New hypotheses redo the points from what the folder kept.
    write_fields(result, Request(), rigid_noise(400))
    reader = vtk.vtkPolyDataReader(file_name=str(result.path / files.POINTS_POLYDATA))
    reader.Update()
    moved = reader.GetOutput()
    np.testing.assert_allclose(points_in(moved), points_in(mesh) - (4, 0, -2), atol=0.02)
    for cells in ("lines", "polys"):
        ours, theirs = (vtk_to_numpy(getattr(one, cells).GetConnectivityArray()) for one in (moved, mesh))
        assert len(ours) and np.array_equal(ours, theirs)
    covariance = vtk_to_numpy(moved.GetPointData().GetArray("covariance")).reshape(-1, 3, 3)
    np.testing.assert_allclose(covariance[0], 1.5**2 * np.eye(3), atol=0.6)
    assert "SPACE=LPS" in reader.GetHeader()
    assert float(read_table(result.path / files.POINTS_TABLE)[0]["cov_lp"]) == pytest.approx(
        covariance[0, 0, 1], abs=1e-5
    )


@pytest.mark.parametrize(
    ("suffix", "ras"), [("vtk", True), ("vtp", True), ("stl", True), ("stl", False), ("obj", False)]
)
def test_a_file_is_lps_unless_it_says_ras(tmp_path, suffix, ras):
    points = read_shape(saved(tmp_path / f"mesh.{suffix}", mesh_of(tract=False), ras), GRID).points
    np.testing.assert_allclose(points.mean(axis=0), (-9, -5, 1) if ras else (9, 5, 1), atol=1e-3)


def test_a_markups_curve_keeps_the_order_of_its_points(tmp_path):
    points = [{"position": [n, 2, 3], "label": f"C-{9 - n}"} for n in range(4)]
    curve = {"markups": [{"type": "Curve", "coordinateSystem": "RAS", "controlPoints": points}]}
    (tmp_path / "c.mrk.json").write_text(json.dumps(curve))
    assert read_shape(tmp_path / "c.mrk.json", GRID).points.tolist() == [[-n, -2, 3] for n in range(4)]


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("kept", [0, 0.1, 0.6])
def test_a_cut_off_file_is_refused_without_vtks_own_messages(tmp_path, capfd, suffix, kept):
    path = saved(tmp_path / f"mesh.{suffix}", mesh_of(tract=False))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match="mesh"):
        read_shape(path, GRID)
    assert capfd.readouterr().err == ""


def test_points_that_cannot_be_used_are_refused(tmp_path):
    for source, cause in (
        ([[900, 0, 0]], "outside"),
        ([[0, 0, 0], [np.nan, 0, 0]], "not numbers"),
        ("a.ply", "PLY"),
    ):
        with pytest.raises(InputError, match=cause):
            read_shape(source, GRID)
