"""Markups and models on their way to the fixed image, and the point lists of an audit."""

import io
import uuid
from dataclasses import dataclass

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray

from ..results.errors import InputError
from ..results.field_files import POINTS_ARRAYS
from ..results.grid import RAS_TO_LPS, Array
from .export import control_points
from .frames import frame_node
from .inputs import Inputs
from .nodes import ROLE, Node, add_node, lps_points, vtk_points
from .state import STATE, State, outputs, remove_node

_MOST_SAMPLED_POINTS = 1_000_000
_FIDUCIALS, _MODEL = "vtkMRMLMarkupsFiducialNode", "vtkMRMLModelNode"


@dataclass(frozen=True)
class Shape:
    """A node's points and cells as they were when the job began. Only markup points have ``labels``."""

    name: str
    mesh: Node
    labels: list[str]

    @property
    def points(self) -> Array:
        """(N, 3) in the node's own coordinates as LPS."""
        return lps_points(self.mesh.GetPoints())


def shape_of(node: Node) -> Shape:
    """A model's mesh, a curve's whole line, or any other markup's placed points."""
    mesh, labels = vtk.vtkPolyData(), []
    if node.IsA(_MODEL) or node.IsA("vtkMRMLMarkupsCurveNode"):
        source = node.GetPolyData() if node.IsA(_MODEL) else node.GetCurve()
        mesh.DeepCopy(source or vtk.vtkPolyData())
    else:
        points = control_points(node)
        placed = np.flatnonzero(~np.isnan(points[:, 0])).tolist()
        mesh.SetPoints(vtk_points(points[placed]))
        labels = [node.GetNthControlPointLabel(n) for n in placed]
    if not mesh.GetNumberOfPoints() or node.GetAttribute(ROLE) == STATE:
        raise InputError(f"'{node.GetName()}' has no points; choose a markup, a surface or a tract.")
    if not mesh.GetNumberOfCells():
        mesh.SetVerts(vtk.vtkCellArray())
        for n in range(mesh.GetNumberOfPoints()):
            mesh.GetVerts().InsertNextCell(1, [n])
    return Shape(node.GetName(), mesh, labels)


def load_shape(state: State, shape: Shape) -> None:
    """The shape at its mean position with a covariance per point, and its ensemble as one model."""
    with np.load(io.BytesIO(state.files[POINTS_ARRAYS].data)) as stored:
        mean, covariance = stored["mean"], stored["covariance"] * np.outer(RAS_TO_LPS, RAS_TO_LPS)
        count = max(1, _MOST_SAMPLED_POINTS // len(mean))
        positions, weights = stored["positions"][:count], stored["weights"][:count]
    spread = np.sqrt(np.trace(covariance, axis1=1, axis2=2))
    _remove_shape(state)
    node = state.output("points/mean", _FIDUCIALS if shape.labels else _MODEL, f"{shape.name} registered")
    node.CreateDefaultDisplayNodes()
    if shape.labels:
        _set_points(node, mean, shape.labels, [f"spread {mm:.2f} mm" if mm >= 0 else "" for mm in spread])
        node.SetLocked(True)
    else:
        node.SetAndObservePolyData(
            _at(shape.mesh, mean, spread_mm=spread, covariance=covariance.reshape(-1, 9))
        )
        node.GetDisplayNode().SetVisibility2D(True)
    together = vtk.vtkAppendPolyData()
    for points, weight in zip(positions, weights, strict=True):
        together.AddInputData(_at(shape.mesh, points, weight=weight))
    together.Update()
    samples = state.output("points/samples", _MODEL, f"{shape.name} samples")
    samples.SetAndObservePolyData(together.GetOutput())
    samples.CreateDefaultDisplayNodes()
    samples.GetDisplayNode().SetOpacity(0.3)
    samples.GetDisplayNode().SetPointSize(3)
    samples.GetDisplayNode().SetVisibility(not shape.mesh.GetNumberOfPolys())


def reload_shape(state: State) -> None:
    """After the samples have changed. The cells come from the user's node, so that must be as it was."""
    inputs = Inputs.of(state.node, state.notes)
    if "moving_points" in inputs.changes(state.node, state.notes):
        _remove_shape(state)
    else:
        load_shape(state, shape_of(inputs.moving_points))


def add_audit_lists(state: State, points: Array, moving: Node) -> tuple[Node, Node]:
    """The proposed points, and unplaced matches that follow the moving volume. Earlier audits stay."""
    labels = [f"A{n + 1}" for n in range(len(points))]
    proposed, matches = (
        state.adopt(add_node(state.scene, _FIDUCIALS, title), f"audit/{uuid.uuid4()}")
        for title in ("Audit points", "Audit matches")
    )
    _set_points(proposed, points, labels)
    proposed.SetLocked(True)
    _set_points(matches, np.full(points.shape, np.nan), labels)
    parent = frame_node(moving)
    matches.SetAndObserveTransformNodeID(parent.GetID() if parent else None)
    matches.GetDisplayNode().SetSelectedColor(0.2, 0.9, 0.9)
    return proposed, matches


def _remove_shape(state: State) -> None:
    for role, node in outputs(state.node).items():
        if role.startswith("points/"):
            remove_node(node)


def _set_points(node: Node, points: Array, labels: list[str], notes: list[str] | None = None) -> None:
    """A point with NaN coordinates is listed, but not placed."""
    node.CreateDefaultDisplayNodes()
    with slicer.util.NodeModify(node):
        for n, point in enumerate(points * RAS_TO_LPS):
            node.AddControlPoint(*np.nan_to_num(point).tolist(), labels[n])
            node.SetNthControlPointDescription(n, notes[n] if notes else "")
            if np.isnan(point).any():
                node.UnsetNthControlPointPosition(n)


def _at(mesh: Node, points: Array, **values: Array) -> Node:
    """The mesh's cells on other points. Lines and faces stop short of points that were not located."""
    lost = np.isnan(points[:, 0])
    result = vtk.vtkPolyData()
    result.CopyStructure(mesh)
    result.SetPoints(vtk_points(np.where(lost[:, None], np.nan_to_num(points[lost.argmin()]), points)))
    for name, array in values.items():
        data = numpy_to_vtk(array, deep=True)
        data.SetName(name)
        result.GetPointData().AddArray(data)
    if not lost.any():
        return result
    pieces, kept = vtk.vtkTriangleFilter(), vtk.vtkRemovePolyData()
    pieces.SetInputData(result)
    kept.SetInputConnection(pieces.GetOutputPort())
    kept.SetPointIds(numpy_to_vtkIdTypeArray(np.flatnonzero(lost).astype(np.int64), deep=True))
    kept.Update()
    return kept.GetOutput()
