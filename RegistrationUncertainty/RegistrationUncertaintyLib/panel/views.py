"""The application's views: tables, plots, two volumes side by side, and placing a point."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import slicer

# The slice views of the three-over-three layout.
UPPER_VIEWS = ("Red", "Green", "Yellow")
LOWER_VIEWS = ("Red+", "Green+", "Yellow+")


def _moduleLogic(name: str) -> Any:
    return slicer.app.applicationLogic().GetModuleLogic(name)


@contextmanager
def fittingNewBackgrounds() -> Iterator[None]:
    """Fit the slice views that get another background, which may lie anywhere. Others keep their zoom."""
    views = [(view, view.GetSliceCompositeNode()) for view in slicer.app.applicationLogic().GetSliceLogics()]
    before = [layers.GetBackgroundVolumeID() for _, layers in views]
    yield
    for (view, layers), background in zip(views, before, strict=True):
        if layers.GetBackgroundVolumeID() != background:
            view.FitSliceToBackground()


def showTable(table: Any) -> None:
    layouts, application = slicer.app.layoutManager(), slicer.app.applicationLogic()
    layouts.layout = slicer.vtkSlicerTablesLogic.GetLayoutWithTable(layouts.layout)
    application.GetSelectionNode().SetActiveTableID(table.GetID())
    application.PropagateTableSelection()


def showChart(chart: Any) -> None:
    _moduleLogic("Plots").ShowChartInLayout(chart)


def hideLegendsAndContours(result: Any) -> None:
    """Showing any of the result's maps brings them back."""
    for layer in result.layers():
        if legend := slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(layer.node):
            legend.SetVisibility(False)
    if contours := result.fields.contours:
        contours.GetDisplayNode().SetVisibility(False)


def showInRow(views: Sequence[str], volume: Any, points: Any, ras: Sequence[float]) -> None:
    """Give one row of the three-over-three layout to a volume and its points, centred on a world position.

    The overlays go, since the error map would tell the user what to find.
    """
    layouts = slicer.app.layoutManager()
    layouts.layout = slicer.vtkMRMLLayoutNode.SlicerLayoutThreeOverThreeView
    for name in views:
        logic = layouts.sliceWidget(name).sliceLogic()
        layers = logic.GetSliceCompositeNode()
        layers.SetForegroundVolumeID(None)
        layers.SetLabelVolumeID(None)
        with fittingNewBackgrounds():
            layers.SetBackgroundVolumeID(volume.GetID())
        logic.GetSliceNode().JumpSliceByCentering(*ras)
        points.GetDisplayNode().AddViewNodeID(logic.GetSliceNode().GetID())


def placePoint(points: Any, index: int) -> None:
    """The next click in a view places this control point."""
    stopPlacing()
    _moduleLogic("Markups").SetActiveList(points)
    points.SetControlPointPlacementStartIndex(index)
    _moduleLogic("Markups").StartPlaceMode(False)


def stopPlacing() -> None:
    slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()
