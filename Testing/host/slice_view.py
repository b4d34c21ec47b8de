"""A slice view without the application."""

import slicer
import vtk

from mrml_scene import application_logic

SIZE = 1000, 640


class SliceView:
    """The red view, drawn by the slice logic and the displayable managers that the application uses.

    Make it before the result, since a legend is drawn only by a view that saw it being added.
    Only :meth:`save` needs OpenGL, and a ``window`` that has it.
    """

    def __init__(self, scene, window=None):
        node = scene.GetSingletonNode("Red", "vtkMRMLSliceNode")
        self._logic = application_logic(scene).GetSliceLogic(node)
        self._logic.ResizeSliceNode(*SIZE)
        self._mapper, renderer = vtk.vtkImageMapper(color_window=255, color_level=127.5), vtk.vtkRenderer()
        image = vtk.vtkActor2D(mapper=self._mapper)
        image.GetProperty().SetDisplayLocationToBackground()
        renderer.AddViewProp(image)
        self._window = window or vtk.vtkGenericOpenGLRenderWindow()
        self._window.SetSize(*SIZE)
        self._window.AddRenderer(renderer)
        self._interactor = vtk.vtkGenericRenderWindowInteractor(render_window=self._window)

        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        factory.SetMRMLApplicationLogic(application_logic(scene))
        for name in ("vtkMRMLSegmentationsDisplayableManager2D", "vtkMRMLColorLegendDisplayableManager"):
            factory.RegisterDisplayableManager(name)
        self._managers = slicer.vtkMRMLDisplayableManagerGroup()
        self._managers.Initialize(factory, renderer)
        self._managers.SetMRMLDisplayableNode(node)

    def legends(self):
        """The titles of the legends that the view would draw."""
        props = (prop for renderer in self._window.GetRenderers() for prop in renderer.GetViewProps())
        return [prop.GetTitle() for prop in props if prop.IsA("vtkScalarBarActor") and prop.GetVisibility()]

    def save(self, path):
        self._mapper.SetInputConnection(self._logic.GetImageDataConnection())
        self._window.Render()
        pixels = vtk.vtkWindowToImageFilter(input=self._window, read_front_buffer=False)
        writer = vtk.vtkPNGWriter(file_name=str(path), compression_level=9)
        writer.SetInputConnection(pixels.GetOutputPort())
        writer.Write()
