"""Makes the README's two pictures in docs/images, from the generated phantom. It needs OpenGL and elastix.

PYTHONPATH=Testing:RegistrationUncertainty xvfb-run python Testing/panel/screenshots.py
"""

import shutil
import tempfile
from pathlib import Path

import slicer
import vtk

from host.application import running
from mrml_scene import add_field, add_segmentation, add_volume, application_logic
from RegistrationUncertaintyLib.results.phantom import make_phantom

IMAGES = Path(__file__).parents[2] / "docs" / "images"
VIEW_SIZE = 1000, 640


class SliceView:
    """The red view, drawn by the slice logic and the displayable managers that the application uses.

    Make it before the result, since a legend is drawn only by a view that saw it being added.
    """

    def __init__(self, scene):
        node = scene.GetSingletonNode("Red", "vtkMRMLSliceNode")
        self._logic = application_logic(scene).GetSliceLogic(node)
        self._logic.ResizeSliceNode(*VIEW_SIZE)
        self._mapper, renderer = vtk.vtkImageMapper(color_window=255, color_level=127.5), vtk.vtkRenderer()
        image = vtk.vtkActor2D(mapper=self._mapper)
        image.GetProperty().SetDisplayLocationToBackground()
        renderer.AddViewProp(image)
        self._window = vtk.vtkRenderWindow(off_screen_rendering=True, size=VIEW_SIZE)
        self._window.AddRenderer(renderer)
        self._interactor = vtk.vtkGenericRenderWindowInteractor(render_window=self._window)

        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        factory.SetMRMLApplicationLogic(application_logic(scene))
        for name in ("vtkMRMLSegmentationsDisplayableManager2D", "vtkMRMLColorLegendDisplayableManager"):
            factory.RegisterDisplayableManager(name)
        self._managers = slicer.vtkMRMLDisplayableManagerGroup()
        self._managers.Initialize(factory, renderer)
        self._managers.SetMRMLDisplayableNode(node)

    def save(self, path):
        self._mapper.SetInputConnection(self._logic.GetImageDataConnection())
        self._window.Render()
        pixels = vtk.vtkWindowToImageFilter(input=self._window, read_front_buffer=False)
        writer = vtk.vtkPNGWriter(file_name=str(path), compression_level=9)
        writer.SetInputConnection(pixels.GetOutputPort())
        writer.Write()


def assess(app):
    phantom, scene, user = make_phantom(size=96, spacing=1.25), app.scene, app.user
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
        view = SliceView(app.scene)
        assess(app)
        save_panel(app, IMAGES / "panel.png")
        view.save(IMAGES / "slice-view.png")
