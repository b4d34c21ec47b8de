"""Real MRML scenes on the ``slicer-core`` wheel, set up as the application sets them up."""

import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import slicer
import vtk

from RegistrationUncertaintyLib.results.grid import Volume
from RegistrationUncertaintyLib.scene.nodes import add_field, add_volume, oriented_image

__all__ = ["add_field", "add_volume"]

_MODULES = {
    "Colors": slicer.vtkSlicerColorLogic,
    "SubjectHierarchy": slicer.vtkSlicerSubjectHierarchyModuleLogic,
    "Volumes": slicer.vtkSlicerVolumesLogic,
    "Transforms": slicer.vtkSlicerTransformLogic,
    "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
    "Markups": slicer.vtkSlicerMarkupsLogic,
    "Tables": slicer.vtkSlicerTablesLogic,
    "Plots": slicer.vtkSlicerPlotsLogic,
}
# A scene does not own its logics, so they are kept here.
_logics = {}


def new_scene(slice_views=True):
    """An empty scene with the module logics and three slice views. It becomes ``slicer.mrmlScene``."""
    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    application = slicer.vtkSlicerApplicationLogic()
    cache = tempfile.TemporaryDirectory(prefix="mrml-cache-")
    # The wheel has no colour files, but their logic wants a folder to look in.
    application.SetHomeDirectory(cache.name)
    application.SetShareDirectory("share")
    Path(cache.name, "share", "ColorFiles").mkdir(parents=True)
    Path(cache.name, ".slicer-cache").touch()
    application.SetSliceLogics(vtk.vtkCollection())
    application.SetMRMLScene(scene)
    remote = slicer.vtkMRMLRemoteIOLogic()
    remote.SetMRMLScene(scene)
    remote.GetCacheManager().SetRemoteCacheDirectory(cache.name)
    remote.AddDataIOToScene()
    _logics[scene] = [application, remote, cache]
    for name, kind in _MODULES.items():
        logic = kind()
        logic.SetMRMLApplicationLogic(application)
        logic.SetMRMLScene(scene)
        application.SetModuleLogic(name, logic)
        _logics[scene].append(logic)
    views = {"Red": "Axial", "Yellow": "Sagittal", "Green": "Coronal"} if slice_views else {}
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
    for name, orientation in views.items():
        logic = slicer.vtkMRMLSliceLogic()
        logic.SetMRMLApplicationLogic(application)
        logic.SetMRMLScene(scene)
        logic.AddSliceNode(name).SetOrientation(orientation)
        application.GetSliceLogics().AddItem(logic)
    return scene


def application_logic(scene):
    return _logics[scene][0]


@contextmanager
def strict_vtk():
    """Fail on what VTK only prints: its errors, and exceptions raised inside observers."""
    problems = []

    @vtk.calldata_type(vtk.VTK_STRING)
    def on_error(window, event, text):
        problems.append(text)

    window, hook = vtk.vtkOutputWindow.GetInstance(), sys.excepthook
    observer = window.AddObserver(vtk.vtkCommand.ErrorEvent, on_error)
    sys.excepthook = lambda kind, error, trace: problems.append(f"An observer raised {error!r}")
    try:
        yield
    finally:
        sys.excepthook = hook
        window.RemoveObserver(observer)
    assert not problems, "\n".join(problems)


def add_segmentation(scene, masks, grid, name="Segmentation"):
    """One segment per ``{name: boolean array on grid}``, with the name as its id. They may overlap."""
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    node.CreateDefaultDisplayNodes()
    for number, (title, mask) in enumerate(masks.items()):
        image = oriented_image(Volume(mask.astype(np.uint8), grid))
        node.AddSegmentFromBinaryLabelmapRepresentation(image, title, (1, 0.25 * (number % 4), 0.5), title)
    return node


def add_points(scene, points_lps, name="Points", kind="vtkMRMLMarkupsFiducialNode"):
    node = scene.AddNewNodeByClass(kind, name)
    slicer.util.updateMarkupsControlPointsFromArray(node, np.asarray(points_lps) * [-1, -1, 1])
    return node


def load_volume(scene, path, labels=False):
    """Through Slicer's own reader."""
    logic = application_logic(scene).GetModuleLogic("Volumes")
    return logic.AddArchetypeVolume(str(path), Path(path).stem, int(labels))


def load_transform(scene, path):
    """Through Slicer's own reader."""
    return application_logic(scene).GetModuleLogic("Transforms").AddTransform(str(path), scene)


def save_scene(scene, path):
    """As .mrb, or as .mrml with the files that the Save dialog would list beside it."""
    path = Path(path)
    if path.suffix == ".mrb":
        assert scene.WriteToMRB(str(path))
        return
    for node in scene.GetNodesByClass("vtkMRMLStorableNode"):
        listed = node.GetSaveWithScene() and not node.GetHideFromEditors()
        if listed and node.AddDefaultStorageNode() and (storage := node.GetStorageNode()):
            storage.SetFileName(
                str(path.with_name(f"{node.GetID()}.{storage.GetDefaultWriteFileExtension()}"))
            )
            assert storage.WriteData(node), node.GetName()
    scene.SetRootDirectory(str(path.parent))
    assert scene.Commit(str(path))


def open_scene(path, scene=None):
    """Load a .mrb or .mrml file in place of ``scene``'s content, or into a new scene."""
    scene = scene or new_scene()
    if Path(path).suffix == ".mrb":
        assert scene.ReadFromMRB(str(path), True)
    else:
        scene.SetURL(str(path))
        assert scene.Connect()
    return scene
