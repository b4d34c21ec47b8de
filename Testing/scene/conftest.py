"""Each job costs seconds, so most tests reopen one saved scene instead of assessing."""

import tempfile
from types import SimpleNamespace

import pytest
import slicer

from mrml_scene import new_scene, open_scene, save_scene, strict_vtk
from RegistrationUncertaintyLib.scene import AssessmentLogic
from scene.examples import add_phantom, job_folders, put


@pytest.fixture(autouse=True)
def tidy_and_quiet(tmp_path_factory, monkeypatch):
    """No test may leave a job folder, or make VTK print an error."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("temporary å 100%")))
    with strict_vtk():
        yield
    assert not job_folders()


@pytest.fixture
def scene():
    return new_scene(slice_views=False)


@pytest.fixture
def logic(scene):
    return AssessmentLogic(scene)


@pytest.fixture
def nodes(scene, phantom):
    return add_phantom(scene, phantom)


@pytest.fixture(scope="package")
def assessed(phantom, tmp_path_factory):
    """The phantom's scene, with the moving side under the transform. Tests must leave it as it is."""
    with strict_vtk():
        scene = new_scene()
        logic, nodes = AssessmentLogic(scene), add_phantom(scene, phantom)
        # As users who print models set it. A result must survive saving all the same.
        storage = slicer.vtkMRMLModelStorageNode()
        storage.SetDefaultWriteFileExtension("stl")
        scene.AddDefaultNode(storage)
        put(nodes.transform, nodes.moving, nodes.labels, nodes.dose)
        before = {name: modification_times(node) for name, node in vars(nodes).items()}
        stages = []
        job = logic.startAssess(
            nodes.fixed,
            nodes.moving,
            nodes.transform,
            preset="quick",
            movingLabels=nodes.labels,
            movingDose=nodes.dose,
            saveFeatures=True,
        )
        result = job.wait(lambda *status: stages.append(status))
        logic.show(result)
        changed = [name for name, node in vars(nodes).items() if modification_times(node) != before[name]]
        path = tmp_path_factory.mktemp("saved") / "scene.mrb"
        save_scene(scene, path)
    return SimpleNamespace(
        scene=scene, logic=logic, result=result, path=path, stages=stages, changed=changed, **vars(nodes)
    )


@pytest.fixture
def reopened(assessed):
    """The same scene from its .mrb file, for a test to change."""
    scene = open_scene(assessed.path)
    logic = AssessmentLogic(scene)
    (result,) = logic.results()
    inputs = ("fixed", "moving", "transform", "labels", "dose")
    found = {name: scene.GetFirstNodeByName(getattr(assessed, name).GetName()) for name in inputs}
    return SimpleNamespace(scene=scene, logic=logic, result=result, **found)


def modification_times(node):
    parts = [node]
    if node.IsA("vtkMRMLVolumeNode"):
        parts.append(node.GetImageData())
    elif node.IsA("vtkMRMLSegmentationNode"):
        parts += map(node.GetBinaryLabelmapInternalRepresentation, node.GetSegmentation().GetSegmentIDs())
    else:
        parts.append(node.GetTransformFromParent())
    return [part.GetMTime() for part in parts]
