"""Arrays on LPS grids to MRML nodes, which are in RAS, and back."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from ..results.errors import InputError
from ..results.grid import RAS_TO_LPS, Array, Grid, Volume

Node = Any
"""A wrapped VTK or MRML object. The wrappers carry no usable types."""

ROLE = "RegistrationUncertainty.Role"
"""The attribute that marks a node as part of a result, and says which part."""

RAS_TO_LPS_MATRIX = np.diag([*RAS_TO_LPS, 1.0])
_REVERSED_AXES = [2, 1, 0, 3]


def require(node: Node, kinds: str | tuple[str, ...], role: str, expected: str) -> None:
    """Refuse anything but a node of one of the MRML classes ``kinds`` that is in a scene."""
    kinds = (kinds,) if isinstance(kinds, str) else kinds
    if not isinstance(node, slicer.vtkMRMLNode) or not any(map(node.IsA, kinds)):
        raise InputError(f"The {role} is not {expected}; choose one from the scene.")
    if not is_present(node):
        raise InputError(f"The {role} '{node.GetName()}' is not in the scene; add it, or choose another.")


def is_present(node: Node) -> bool:
    return bool(node.GetScene() and node.GetScene().IsNodePresent(node))


def volume_of(node: Node) -> Volume:
    """A view of a volume node's voxels, on its grid in the node's own coordinates as LPS."""
    image = node.GetImageData()
    if image is None or not image.GetNumberOfPoints() or image.GetPointData().GetScalars() is None:
        raise InputError(f"The volume '{node.GetName()}' is empty; choose one that has voxels.")
    if image.GetNumberOfScalarComponents() > 1:
        raise InputError(
            f"The volume '{node.GetName()}' has several values per voxel; "
            "convert it with the Vector to Scalar Volume module."
        )
    matrix = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    return _volume(image, matrix)


def volume_of_image(image: Node) -> Volume:
    """A view of a ``vtkOrientedImageData``, in LPS."""
    matrix = vtk.vtkMatrix4x4()
    image.GetImageToWorldMatrix(matrix)
    return _volume(image, matrix)


def ijk_to_ras(grid: Grid) -> Node:
    return slicer.util.vtkMatrixFromArray(RAS_TO_LPS_MATRIX @ grid.affine[:, _REVERSED_AXES])


def image_data(array: Array, image: Node = None) -> Node:
    """A copy of a (slice, row, column[, component]) array, in ``image`` or in a new ``vtkImageData``."""
    image = vtk.vtkImageData() if image is None else image
    image.SetDimensions(array.shape[2::-1])
    # VTK's type ids depend on the platform, so an empty array is asked for this one.
    image.AllocateScalars(numpy_to_vtk(np.empty(0, array.dtype)).GetDataType(), int(np.prod(array.shape[3:])))
    voxels = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(array.shape)
    # Most of a large copy's time goes into touching new memory, which cores can do side by side.
    with ThreadPoolExecutor() as pool:
        list(pool.map(np.copyto, np.array_split(voxels, 4), np.array_split(array, 4)))
    return image


def oriented_image(volume: Volume) -> Node:
    image = image_data(volume.array, slicer.vtkOrientedImageData())
    image.SetImageToWorldMatrix(ijk_to_ras(volume.grid))
    return image


def add_node(scene: Node, kind: str, name: str) -> Node:
    return scene.AddNewNodeByClass(kind, scene.GenerateUniqueName(name))


def add_volume(scene: Node, volume: Volume, name: str, labels: bool = False) -> Node:
    """A new scalar volume or label map node, with a copy of the voxels."""
    node = add_node(scene, "vtkMRMLLabelMapVolumeNode" if labels else "vtkMRMLScalarVolumeNode", name)
    set_volume(node, volume)
    node.CreateDefaultDisplayNodes()
    return node


def set_volume(node: Node, volume: Volume) -> None:
    node.SetIJKToRASMatrix(ijk_to_ras(volume.grid))
    node.SetAndObserveImageData(image_data(volume.array))


def add_field(scene: Node, displacement: Volume, name: str) -> Node:
    """A new transform node from fixed-to-moving LPS displacements. It aligns a moving volume under it."""
    node = add_node(scene, "vtkMRMLGridTransformNode", name)
    node.SetAndObserveTransformFromParent(grid_transform(displacement))
    return node


def grid_transform(displacement: Volume) -> Node:
    """x + ``displacement``(x) as a VTK transform in RAS."""
    grid = displacement.grid
    image = image_data(displacement.array * RAS_TO_LPS)
    image.SetOrigin(grid.origin * RAS_TO_LPS)
    image.SetSpacing(grid.spacing[::-1])
    transform = slicer.vtkOrientedGridTransform()
    transform.SetGridDirectionMatrix(ijk_to_ras(Grid.from_axes(grid.shape, grid.axes / grid.spacing, 0.0)))
    transform.SetDisplacementGridData(image)
    # Slicer reads every saved field back as cubic.
    transform.SetInterpolationModeToCubic()
    return transform


def vtk_points(points_lps: Array) -> Node:
    points = vtk.vtkPoints()
    points.SetData(numpy_to_vtk(np.reshape(points_lps, (-1, 3)) * RAS_TO_LPS))
    return points


def lps_points(points: Node) -> Array:
    """``vtkPoints`` in RAS as (N, 3) LPS."""
    return vtk_to_numpy(points.GetData()) * RAS_TO_LPS


def _volume(image: Node, to_ras: Node) -> Volume:
    shape = image.GetDimensions()[::-1]
    affine = RAS_TO_LPS_MATRIX @ slicer.util.arrayFromVTKMatrix(to_ras)[:, _REVERSED_AXES]
    origin = Grid(shape, affine).to_lps(image.GetExtent()[4::-2])
    array = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(shape)
    return Volume(array, Grid.from_axes(shape, affine[:3, :3], origin))
