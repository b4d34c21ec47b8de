"""Mappings between the coordinates of two nodes, and volumes carried along them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from ..results.errors import InputError
from ..results.grid import RAS_TO_LPS, Array, Grid, Volume
from .nodes import RAS_TO_LPS_MATRIX, Node, ijk_to_ras, image_data


@dataclass(frozen=True)
class Route:
    """VTK transforms in RAS, in the order in which they act. Calling it maps LPS points (..., 3)."""

    steps: tuple[Node, ...] = ()

    @classmethod
    def between(cls, start: Sequence[Node], end: Sequence[Node]) -> Route:
        """From the coordinates under one chain of transform nodes to those under another.

        Chains are innermost first. The outer links that they share cancel, so none is inverted needlessly.
        """
        while start and end and start[-1] == end[-1]:
            start, end = start[:-1], end[:-1]
        for link in [*start, *end]:
            _require_invertible(link)
        up = [link.GetTransformToParent() for link in start]
        down = [link.GetTransformFromParent() for link in reversed(end)]
        return cls(tuple(up + down))

    @classmethod
    def of_matrix(cls, matrix: Array) -> Route:
        """From a 4 × 4 matrix in LPS."""
        transform = vtk.vtkTransform()
        transform.SetMatrix((RAS_TO_LPS_MATRIX @ matrix @ RAS_TO_LPS_MATRIX).ravel())
        return cls((transform,))

    def then(self, other: Route) -> Route:
        return Route(self.steps + other.steps)

    @property
    def transform(self) -> Node:
        general = vtk.vtkGeneralTransform()
        general.PostMultiply()
        for step in self.steps:
            general.Concatenate(step)
        return general

    @property
    def is_linear(self) -> bool:
        return bool(slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(self.transform))

    def __call__(self, points: Array) -> Array:
        return _mapped(self.transform, points * RAS_TO_LPS) * RAS_TO_LPS

    def displacements(self, grid: Grid) -> Array:
        """Where each voxel centre goes, less where it is: ``grid.shape`` + (3,), LPS mm, float32."""
        transform, out = self.transform, np.empty((*grid.shape, 3), np.float32)
        in_ras = moved(grid, RAS_TO_LPS_MATRIX)
        # Slice by slice, the points stay in the processor's cache.
        for k in range(len(out)):
            points = in_ras.crop([slice(k, k + 1), slice(None), slice(None)]).points()[0]
            np.subtract(_mapped(transform, points), points, out=out[k])
            out[k, ..., 0] *= -1
            out[k, ..., 1] *= -1
        return out

    def fit(self, points: Array) -> Array:
        """The 4 × 4 LPS matrix that comes closest at ``points`` (N, 3)."""
        matrix, centre = np.eye(4), points.mean(axis=0)
        if self.steps:
            mapped = self(points)
            matrix[:3, :3] = np.linalg.lstsq(points - centre, mapped - mapped.mean(axis=0))[0].T
            matrix[:3, 3] = mapped.mean(axis=0) - matrix[:3, :3] @ centre
        return matrix


def probes(grid: Grid, count: int = 12) -> Array:
    """``count``³ LPS points, spread evenly between a grid's outermost voxel centres. Never all in a plane."""
    spans = [np.linspace(0, n - 1, count) if n > 1 else np.linspace(-0.01, 0.01, count) for n in grid.shape]
    return grid.to_lps(np.stack(np.meshgrid(*spans, indexing="ij"), axis=-1).reshape(-1, 3))


def moved(grid: Grid, matrix: Array) -> Grid:
    return Grid(grid.shape, matrix @ grid.affine)


def carry(volume: Volume, route: Route, outside: float | None = None, labels: bool = False) -> Volume:
    """``volume`` at the far end of ``route``.

    Where the route is affine, as an even gantry tilt is, only the grid changes and the voxels stay as
    they are. Otherwise they are resampled, with ``outside`` (None: the lowest value) around them.
    """
    if not route.steps:
        return volume
    points = probes(volume.grid, 24)
    grid = moved(volume.grid, route.fit(points))
    reached = grid.to_index(route(points))
    if np.abs(reached - volume.grid.to_index(points)).max() < 0.1:
        return Volume(volume.array, grid)
    first, last = np.rint(reached.min(axis=0)), np.rint(reached.max(axis=0))
    grid = Grid.from_axes(last - first + 1, grid.axes, grid.to_lps(first))
    array = volume.array if labels else volume.array.astype(np.float32)
    reslice = vtk.vtkImageReslice()
    reslice.SetInputData(image_data(array))
    reslice.SetResliceTransform(_between_indices(grid, route, volume.grid))
    reslice.SetInterpolationMode(vtk.VTK_RESLICE_NEAREST if labels else vtk.VTK_RESLICE_LINEAR)
    reslice.SetBackgroundLevel(float(np.nanmin(array)) if outside is None else outside)
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    reslice.SetOutputExtent([end for n in grid.shape[::-1] for end in (0, n - 1)])
    reslice.Update()
    values = vtk_to_numpy(reslice.GetOutput().GetPointData().GetScalars())
    return Volume(values.reshape(grid.shape + array.shape[3:]), grid)


def _require_invertible(link: Node) -> None:
    """VTK silently gives some other matrix as the inverse of a singular one."""
    if link.IsLinear():
        there, back = vtk.vtkMatrix4x4(), vtk.vtkMatrix4x4()
        link.GetMatrixTransformToParent(there)
        link.GetMatrixTransformFromParent(back)
        if not np.isclose(there.Determinant() * back.Determinant(), 1):
            raise InputError(f"'{link.GetName()}' flattens space or holds NaN; correct its matrix.")


def _mapped(transform: Node, ras: Array) -> Array:
    given, mapped = vtk.vtkPoints(), vtk.vtkPoints()
    given.SetData(numpy_to_vtk(ras.reshape(-1, 3)))
    mapped.SetDataTypeToDouble()
    mapped.Allocate(given.GetNumberOfPoints())
    transform.TransformPoints(given, mapped)
    return vtk_to_numpy(mapped.GetData()).reshape(ras.shape)


def _between_indices(target: Grid, route: Route, source: Grid) -> Node:
    """From the target's (i, j, k) back along the route to the source's."""
    leave, enter = vtk.vtkTransform(), vtk.vtkTransform()
    leave.SetMatrix(ijk_to_ras(target))
    enter.SetMatrix(ijk_to_ras(source))
    return Route((leave, route.transform.GetInverse(), enter.GetInverse())).transform
