"""Nodes as users have them, made without the scene layer's own conversions wherever Slicer has a way."""

import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation
from vtk.util.numpy_support import vtk_to_numpy

from mrml_scene import add_field, add_segmentation, add_volume, load_transform
from RegistrationUncertaintyLib.results.grid import Volume
from RegistrationUncertaintyLib.results.private_folders import PREFIX

FLIP = np.array([-1.0, -1.0, 1.0])


def add_phantom(scene, phantom):
    """The segmentation's third segment overlaps the tumour."""
    labels, grid = phantom.moving_labels.array, phantom.moving.grid
    margin = np.linalg.norm(grid.points() - phantom.failure, axis=-1) < 18
    masks = {"Tumour": labels == 1, "=Lever <å>": labels == 2, "../Margin": margin}
    return SimpleNamespace(
        fixed=add_volume(scene, phantom.fixed, "Fixed"),
        moving=add_volume(scene, phantom.moving, "Moving"),
        transform=add_field(scene, phantom.registration, "Registration"),
        labels=add_segmentation(scene, masks, grid, "Structures"),
        dose=add_volume(scene, phantom.moving_dose, "Dose"),
    )


def rigid(degrees, shift):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(np.radians(degrees) * np.ones(3)).as_matrix(), shift
    return matrix


def apply(matrix, points):
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def add_linear(scene, to_parent_lps, name="Linear"):
    node, flip = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode", name), np.diag([*FLIP, 1])
    slicer.util.updateTransformMatrixFromArray(node, flip @ to_parent_lps @ flip)
    return node


def add_itk(scene, transform, folder):
    sitk.WriteTransform(transform, folder / "Registration.h5")
    return load_transform(scene, folder / "Registration.h5")


def b_spline(seed=0):
    """Up to about 4 mm, over a cube of 200 mm around the origin."""
    transform = sitk.BSplineTransform(3)
    transform.SetTransformDomainOrigin((-100,) * 3)
    transform.SetTransformDomainPhysicalDimensions((200,) * 3)
    transform.SetTransformDomainMeshSize((4,) * 3)
    transform.SetParameters(np.random.default_rng(seed).normal(0, 4, 3 * 7**3).tolist())
    return transform


def mapped(transform, points):
    return np.array([transform.TransformPoint(point) for point in points.tolist()])


def put(parent, *nodes):
    for node in nodes:
        node.SetAndObserveTransformNodeID(parent.GetID() if parent else None)


def add_acquisition(node, slice_shifts_lps):
    """What the DICOM importer adds to a series whose slices lie elsewhere than its voxel grid says."""
    columns, rows, slices = node.GetImageData().GetDimensions()
    corners, directions = vtk.vtkImageData(), vtk.vtkMatrix4x4()
    corners.SetDimensions(2, 2, slices)
    corners.SetOrigin(node.GetOrigin())
    corners.SetSpacing(np.multiply(node.GetSpacing(), (columns, rows, 1)))
    corners.AllocateScalars(vtk.VTK_DOUBLE, 3)
    vtk_to_numpy(corners.GetPointData().GetScalars())[:] = np.repeat(slice_shifts_lps * FLIP, 4, axis=0)
    node.GetIJKToRASDirectionMatrix(directions)
    field = slicer.vtkOrientedGridTransform()
    field.SetGridDirectionMatrix(directions)
    field.SetDisplacementGridData(corners)
    transform = node.GetScene().AddNewNodeByClass("vtkMRMLGridTransformNode", "Acquisition")
    transform.SetAndObserveTransformToParent(field)
    put(transform, node)
    return transform


def sampled(volume, points, order=1):
    indices = np.moveaxis(volume.grid.to_index(points), -1, 0)
    return map_coordinates(volume.array.astype(float), indices, order=order, mode="nearest")


def displaced(field, points):
    parts = (Volume(field.array[..., n], field.grid) for n in range(3))
    return points + np.stack([sampled(part, points) for part in parts], axis=1)


def shown_at(node, world_lps, order=1):
    """A volume node's values at world points, by Slicer's own geometry."""
    to_node, to_ijk = vtk.vtkGeneralTransform(), vtk.vtkMatrix4x4()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(None, node.GetParentTransformNode(), to_node)
    node.GetRASToIJKMatrix(to_ijk)
    local = np.array([to_node.TransformPoint(point) for point in world_lps * FLIP])
    ijk = apply(slicer.util.arrayFromVTKMatrix(to_ijk), local)
    return map_coordinates(slicer.util.arrayFromVolume(node).astype(float), ijk.T[::-1], order=order)


def centroid(mask, grid):
    return grid.to_lps(np.argwhere(mask).mean(axis=0))


def ball(grid, centre, radius):
    return Volume((np.linalg.norm(grid.points() - centre, axis=-1) < radius).astype(np.uint8), grid)


def column(table, name):
    values = table.GetTable().GetColumnByName(name)
    return [values.GetValue(row) for row in range(table.GetNumberOfRows())]


def job_folders():
    return list(Path(tempfile.gettempdir()).glob(f"{PREFIX}*"))


def sent(job, folder):
    """The input files of a job that has just begun, by their first names. The job is cancelled."""
    (holder,) = job_folders()
    files = [path for path in holder.glob("*/*") if path.is_file()]
    copies = {path.name.split(".")[0]: Path(shutil.copy(path, folder)) for path in files}
    job.cancel()
    return copies
