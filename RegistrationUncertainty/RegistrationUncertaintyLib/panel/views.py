"""The application's views: tables, plots, two volumes side by side, and placing a point."""

from collections.abc import Sequence
from typing import Any

import slicer

# The slice views of the three-over-three layout.
UPPER_VIEWS = ("Red", "Green", "Yellow")
LOWER_VIEWS = ("Red+", "Green+", "Yellow+")


def _moduleLogic(name: str) -> Any:
    return slicer.app.applicationLogic().GetModuleLogic(name)


def showTable(table: Any) -> None:
    layouts, application = slicer.app.layoutManager(), slicer.app.applicationLogic()
    layouts.layout = slicer.vtkSlicerTablesLogic.GetLayoutWithTable(layouts.layout)
    application.GetSelectionNode().SetActiveTableID(table.GetID())
    application.PropagateTableSelection()


def showChart(chart: Any) -> None:
    _moduleLogic("Plots").ShowChartInLayout(chart)


def showInRow(views: Sequence[str], volume: Any, points: Any, ras: Sequence[float]) -> None:
    """Give one row of the three-over-three layout to a volume and its points, centred on a world position."""
    layouts = slicer.app.layoutManager()
    layouts.layout = slicer.vtkMRMLLayoutNode.SlicerLayoutThreeOverThreeView
    for name in views:
        logic = layouts.sliceWidget(name).sliceLogic()
        layers = logic.GetSliceCompositeNode()
        # The error map would tell the user what to find.
        layers.SetForegroundVolumeID(None)
        layers.SetLabelVolumeID(None)
        if layers.GetBackgroundVolumeID() != volume.GetID():
            layers.SetBackgroundVolumeID(volume.GetID())
            logic.FitSliceToAll()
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
