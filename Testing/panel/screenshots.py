"""Makes the README's two pictures in docs/images, from the generated phantom. It needs OpenGL and elastix.

PYTHONPATH=Testing:RegistrationUncertainty xvfb-run python Testing/panel/screenshots.py
"""

import shutil
import tempfile
from pathlib import Path

import vtk

from host.application import running
from host.slice_view import SliceView
from mrml_scene import add_field, add_segmentation, add_volume
from RegistrationUncertaintyLib.results.phantom import make_phantom

IMAGES = Path(__file__).parents[2] / "docs" / "images"


def assess(app):
    phantom, scene, user = make_phantom(size=80), app.scene, app.user
    labels = phantom.moving_labels
    masks = {"Tumour": labels.array == 1, "Organ": labels.array == 2}
    structures = add_segmentation(scene, masks, labels.grid, "Structures")
    for name, colour in (("Tumour", (1, 1, 1)), ("Organ", (0.3, 0.9, 1))):
        structures.GetSegmentation().GetSegment(name).SetColor(colour)
    structures.GetDisplayNode().SetVisibility(False)
    user.select(
        fixedSelector=add_volume(scene, phantom.fixed, "Phantom fixed"),
        movingSelector=add_volume(scene, phantom.moving, "Phantom moving"),
        transformSelector=add_field(scene, phantom.registration, "Registration"),
        labelsSelector=structures,
        doseSelector=add_volume(scene, phantom.moving_dose, "Dose"),
    )
    user.run("applyButton")
    print(user.read("summaryLabel"), f"True error: up to {phantom.true_error.array.max():.1f} mm", sep="\n")


def save_panel(app, path):
    app.qt.processEvents()
    form = app.window.widget()
    form.resize(form.width(), form.heightForWidth(form.width()))
    form.grab().save(str(path))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, running(Path(home)) as app:
        app.add_slicer_elastix(shutil.which("elastix"))
        app.enter(app.load_module("RegistrationUncertainty"))
        view = SliceView(app.scene, vtk.vtkRenderWindow(off_screen_rendering=True))
        assess(app)
        save_panel(app, IMAGES / "panel.png")
        view.save(IMAGES / "slice-view.png")
