"""The module in the test host, and the phantom as nodes."""

import tempfile
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from RegistrationUncertaintyLib.results.phantom import make_phantom


@contextmanager
def _started(home):
    from host.application import running
    from host.slice_view import SliceView

    with running(home) as application:
        application.red_view = SliceView(application.scene)
        application.widget = application.enter(application.load_module("RegistrationUncertainty"))
        yield application


def _add_phantom(scene, phantom):
    from mrml_scene import add_field, add_segmentation, add_volume

    labels = phantom.moving_labels
    masks = {"Tumour": labels.array == 1, "<b>Organ</b>": labels.array == 2}
    return SimpleNamespace(
        fixed=add_volume(scene, phantom.fixed, "Fixed Doe"),
        moving=add_volume(scene, phantom.moving, "Moving Doe"),
        transform=add_field(scene, phantom.registration, "Registration"),
        structures=add_segmentation(scene, masks, labels.grid, "Structures"),
        dose=add_volume(scene, phantom.moving_dose, "Dose"),
    )


@pytest.fixture
def jobs_folder(tmp_path, monkeypatch):
    """Where this test's job folders go."""
    (tmp_path / "jobs").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "jobs"))
    return tmp_path / "jobs"


@pytest.fixture
def app(tmp_path):
    """The application with the panel open, and without SlicerElastix."""
    with _started(tmp_path) as application:
        yield application


@pytest.fixture
def user(app):
    return app.user


@pytest.fixture
def with_elastix(app, elastix_executable):
    """SlicerElastix is installed. List this before ``nodes``, since it clears the scene."""
    app.add_slicer_elastix(elastix_executable)
    app.scene.Clear(0)


@pytest.fixture(scope="session")
def small_phantom():
    return make_phantom(size=32)


@pytest.fixture
def nodes(app, small_phantom):
    """A small phantom in the scene, with its two volumes picked."""
    nodes = _add_phantom(app.scene, small_phantom)
    app.user.select(fixedSelector=nodes.fixed, movingSelector=nodes.moving)
    return nodes


@pytest.fixture(scope="session")
def saved_scene(phantom, tmp_path_factory):
    """An .mrb file, saved after the panel has assessed the phantom with its structures, dose and features."""
    folder = tmp_path_factory.mktemp("scene")
    with _started(folder) as application:
        from mrml_scene import save_scene

        user, nodes = application.user, _add_phantom(application.scene, phantom)
        user.select(fixedSelector=nodes.fixed, movingSelector=nodes.moving, transformSelector=nodes.transform)
        user.select(labelsSelector=nodes.structures, doseSelector=nodes.dose)
        user.click("featuresCheck")
        user.set(seedNumber=7)
        user.run("applyButton")
        save_scene(application.scene, folder / "scene.mrb")
    return folder / "scene.mrb"


@pytest.fixture
def result(saved_scene, app):
    """The assessment of the saved scene, reopened in a new run of the application."""
    from mrml_scene import open_scene

    open_scene(saved_scene, app.scene)
    return app.widget.panel.results.current
