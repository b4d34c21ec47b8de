"""Bad input raises one line that names the node, and leaves the scene as it was."""

import numpy as np
import pytest
import slicer

from mrml_scene import add_segmentation, add_volume
from RegistrationUncertaintyLib import InputError
from RegistrationUncertaintyLib.results.grid import Volume
from scene.examples import add_linear, rigid


def colour_volume(scene, phantom):
    node = scene.AddNewNodeByClass("vtkMRMLVectorVolumeNode", "Bad")
    slicer.util.updateVolumeFromArray(node, np.ones((9, 9, 9, 3), np.uint8))
    return node


def flat(scene, phantom):
    return add_volume(
        scene, Volume(np.full((20, 20, 20), 7, np.int16), phantom.fixed.grid.resized([20] * 3)), "Bad"
    )


def unpainted(scene, phantom):
    node = add_segmentation(scene, {}, phantom.fixed.grid, "Bad")
    node.GetSegmentation().AddEmptySegment()
    return node


CASES = [
    ("moving", lambda scene, _: None, "moving volume is not a scalar volume"),
    ("moving", lambda scene, _: "moving.nrrd", "moving volume is not a scalar volume"),
    ("moving", lambda scene, _: scene.GetFirstNodeByName("Fixed"), "'Fixed' is both fixed and moving"),
    ("moving", lambda scene, _: slicer.vtkMRMLScalarVolumeNode(), "is not in the scene"),
    ("fixed", lambda scene, _: scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Bad"), "'Bad' is empty"),
    ("fixed", colour_volume, "'Bad' has several values per voxel"),
    ("fixed", flat, "fixed image 'Bad' "),
    ("transform", flat, "transform is not a transform node"),
    ("transform", lambda scene, _: add_linear(scene, rigid(0, 500)), "overlap"),
    ("transform", lambda scene, _: add_linear(scene, np.diag([1, 1, 0, 1]), "Bad"), "'Bad'"),
    ("fixedMask", unpainted, "'Bad' is empty"),
    ("movingLabels", unpainted, "'Bad' is empty"),
    ("movingDose", unpainted, "dose is not a scalar volume"),
    ("register", lambda scene, _: True, "Both a transform and a new registration"),
    ("preset", lambda scene, _: "fast", "no preset 'fast'"),
]


@pytest.mark.parametrize(("argument", "make", "message"), CASES, ids=[f"{c[0]}: {c[2]}" for c in CASES])
def test_bad_input_is_refused(argument, make, message, scene, logic, nodes, phantom):
    arguments = {
        "fixed": nodes.fixed,
        "moving": nodes.moving,
        "transform": nodes.transform,
        "preset": "quick",
    }
    arguments[argument] = make(scene, phantom)
    count = scene.GetNumberOfNodes()
    with pytest.raises(InputError, match=message) as refusal:
        logic.assess(**arguments)
    assert not {"\n", "/"} & set(str(refusal.value))
    assert scene.GetNumberOfNodes() == count


def test_a_refused_propagation_leaves_the_result_as_it_was(reopened):
    before = reopened.result.summary, reopened.scene.GetNumberOfNodes()
    reopened.dose.SetOrigin(900, 0, 0)
    with pytest.raises(InputError, match="dose lies outside the moving image"):
        reopened.logic.propagate(reopened.result, movingDose=reopened.dose)
    assert (reopened.result.summary, reopened.scene.GetNumberOfNodes()) == before
