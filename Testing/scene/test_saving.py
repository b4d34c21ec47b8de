"""Results in saved scenes, and whether they still describe their inputs."""

import json

import numpy as np
import pytest
import slicer
from slicer.util import arrayFromVolume
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from mrml_scene import new_scene, open_scene, save_scene
from RegistrationUncertaintyLib import InputError
from RegistrationUncertaintyLib.scene import AssessmentLogic
from RegistrationUncertaintyLib.scene.state import outputs
from scene.examples import add_linear, put, rigid


def exported(logic, result, folder):
    files = (path for path in logic.exportResult(result, folder).rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.mark.parametrize("suffix", [".mrb", ".mrml"])
def test_a_result_reopens_whole_and_not_stale(suffix, assessed, reopened, tmp_path):
    save_scene(reopened.scene, tmp_path / f"again{suffix}")
    logic = AssessmentLogic(open_scene(tmp_path / f"again{suffix}"))
    (result,) = logic.results()
    assert exported(logic, result, tmp_path / "a") == exported(
        assessed.logic, assessed.result, tmp_path / "b"
    )
    assert set(outputs(result.node)) == set(outputs(assessed.result.node))
    for ours, theirs in zip(result.layers(), assessed.result.layers(), strict=True):
        assert np.array_equal(arrayFromVolume(ours.node), arrayFromVolume(theirs.node), equal_nan=True)
        assert ours.node.GetDisplayNode().GetColorNode().GetNumberOfColors() in (5, 256)
    assert (result.staleReasons(), logic.unreadableResults()) == ([], [])


def test_a_scene_added_to_another_keeps_its_results_apart(reopened, assessed):
    assert reopened.scene.ReadFromMRB(str(assessed.path), False)
    first, second = reopened.logic.results()
    assert not set(outputs(first.node).values()) & set(outputs(second.node).values())
    assert first.fixedVolume != second.fixedVolume
    assert first.staleReasons() == second.staleReasons() == []


def test_a_result_whose_state_file_is_cut_off_is_named_and_left_out(reopened, tmp_path):
    save_scene(reopened.scene, tmp_path / "scene.mrml")
    path = tmp_path / f"{reopened.result.node.GetID()}.vtk"
    path.write_bytes(path.read_bytes()[:-5000])
    scene = new_scene()
    scene.SetURL(str(tmp_path / "scene.mrml"))
    slicer.vtkMRMLScene.GlobalWarningDisplayOff()
    try:
        scene.Connect()
    finally:
        slicer.vtkMRMLScene.GlobalWarningDisplayOn()
    assert AssessmentLogic(scene).results() == []
    assert "was not saved whole" in AssessmentLogic(scene).unreadableResults()[0]


def test_a_result_of_a_newer_release_is_named_and_left_out(reopened):
    arrays = reopened.result.node.GetPolyData().GetFieldData()
    index = json.loads(vtk_to_numpy(arrays.GetArray("index")).tobytes())
    newer = numpy_to_vtk(np.frombuffer(json.dumps({"version": index["version"] + 1}).encode(), np.uint8))
    newer.SetName("index")
    arrays.AddArray(newer)
    assert reopened.logic.results() == []
    assert "newer release" in reopened.logic.unreadableResults()[0]


def test_editing_or_deleting_a_map_does_not_change_the_result(reopened):
    before = reopened.logic.probe(reopened.result, (0, 0, 0))
    arrayFromVolume(reopened.result.predictedErrorVolume)[:] = 0
    reopened.scene.RemoveNode(reopened.result.errorP90Volume)
    assert reopened.logic.probe(reopened.result, (0, 0, 0)) == before
    assert "p90" not in [layer.key for layer in reopened.result.layers()]


def paint(volume):
    arrayFromVolume(volume)[5, 5, 5] += 1
    slicer.util.arrayFromVolumeModified(volume)


CHANGES = {
    "'Fixed' has changed": lambda s: paint(s.fixed),
    "'Moving' has changed": lambda s: s.moving.SetOrigin(0, 0, 0),
    "'Dose' has changed": lambda s: paint(s.dose),
    "'Structures' has changed": lambda s: s.labels.GetSegmentation().RemoveSegment("Tumour"),
    "The alignment has changed": lambda s: s.transform.Inverse(),
    "no longer under the same transform": lambda s: put(
        add_linear(s.scene, rigid(0, 5)), s.fixed, s.transform
    ),
    "The transform was removed": lambda s: s.scene.RemoveNode(s.transform),
    "The fixed volume was removed": lambda s: s.scene.RemoveNode(s.fixed),
}


@pytest.mark.parametrize("reason", CHANGES)
def test_a_changed_input_marks_the_result_stale(reason, reopened):
    CHANGES[reason](reopened)
    assert reason in " ".join(reopened.result.staleReasons())
    tree = reopened.scene.GetSubjectHierarchyNode()
    assert tree.GetItemName(reopened.result.folderItem) == "Moving uncertainty (stale)"


def test_a_result_is_fresh_while_only_the_view_changes_and_again_once_a_change_is_undone(reopened):
    reopened.moving.SetName("Renamed")
    reopened.moving.GetImageData().Modified()
    put(None, reopened.moving, reopened.labels)
    assert reopened.result.staleReasons() == []
    reopened.transform.Inverse()
    assert reopened.result.staleReasons()
    reopened.transform.Inverse()
    assert reopened.result.staleReasons() == []
    assert reopened.scene.GetSubjectHierarchyNode().GetItemByName("Moving uncertainty")


def test_nothing_is_propagated_from_a_moving_volume_that_was_hardened_since(reopened):
    reopened.moving.HardenTransform()
    with pytest.raises(InputError, match=r"'Moving' has changed.*assess again"):
        reopened.logic.propagate(reopened.result, reopened.labels)
