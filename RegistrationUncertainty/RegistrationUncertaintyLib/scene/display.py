"""Colours, legends and slice views."""

from collections.abc import Sequence

import numpy as np
import slicer

from ..results.colours import CLASS_COLOURS, ramp, ramp_stops, rgb
from ..results.grid import Array, Volume
from ..results.settings import Quality
from .nodes import Node, set_volume
from .state import State, outputs, state_nodes

_AMOUNT_COLOURS = ("#2a1a5e", "#2c6fa8", "#27ad81", "#b5de2b", "#fff59d")
_SURFACES_AT_ONCE = 30


def set_error_map(state: State, role: str, title: str, volume: Volume) -> Node:
    """A map in mm, in the report's colours."""
    limits = state.summary["settings"]["class_limits"]
    top = ramp_stops(limits)[-1][0]
    colours = _colour_table(state, "error", ramp(np.linspace(0, top, 256), limits) / 255)
    return _set_map(state, role, f"{title} (mm)", volume, colours, window=(0, top), shown=(0, 1e4))


def set_map(state: State, role: str, title: str, volume: Volume, probability: bool = False) -> Node:
    """Any other map, scaled to its values. A probability is transparent under 1%."""
    stops = np.array([rgb(colour) for colour in _AMOUNT_COLOURS]) / 255
    steps = np.linspace(0, len(stops) - 1, 256)
    table = np.transpose([np.interp(steps, range(len(stops)), part) for part in stops.T])
    colours = _colour_table(state, "amount", table)
    if probability:
        return _set_map(state, role, title, volume, colours, window=(0, 1), shown=(0.01, 2))
    low, high = (float(np.nan_to_num(extreme.reduce(volume.array, None))) for extreme in (np.fmin, np.fmax))
    margin = max(high - low, 1.0)
    window = (low, high if high > low else low + 1)
    return _set_map(state, role, title, volume, colours, window, shown=(low - margin, high + margin))


def set_quality_map(state: State, role: str, title: str, volume: Volume) -> Node:
    node = state.output(role, "vtkMRMLLabelMapVolumeNode", title)
    set_volume(node, volume)
    if node.GetDisplayNode() is None:
        names = [quality.name.lower().replace("_", " ") for quality in Quality]
        table = np.array([rgb(CLASS_COLOURS.get(name, "#000000")) for name in names]) / 255
        colours = _colour_table(state, "quality", table, names)
        colours.SetOpacity(Quality.NOT_ASSESSED, 0.0)
        node.CreateDefaultDisplayNodes()
        node.GetDisplayNode().SetAndObserveColorNodeID(colours.GetID())
        _add_legend(node, title)
    return node


def style_contours(node: Node) -> None:
    """Outlines in the slices; in 3D the 5% surface is faint and the 95% surface solid."""
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetVisibility2DFill(False)
    with slicer.util.NodeModify(display):
        for segment in node.GetSegmentation().GetSegmentIDs():
            level = int(segment[-2:]) / 100
            display.SetSegmentOpacity3D(segment, 0.15 + 0.85 * level**2)
            display.SetSegmentOpacity2DOutline(segment, 1.0 if level == 0.5 else 0.6)


def show_layer(state_node: Node, layer: Node, background: Node, opacity: float) -> None:
    """Put one map over the fixed volume in every slice view, and hide other results' overlays."""
    scene = state_node.GetScene()
    ours = []
    for other in state_nodes(scene):
        nodes = outputs(other)
        ours += [node for node in nodes.values() if node.IsA("vtkMRMLVolumeNode")]
        if "contours" in nodes:
            _show_contours(nodes["contours"], other == state_node)
    for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode", scene):
        with slicer.util.NodeModify(view):
            if background:
                view.SetBackgroundVolumeID(background.GetID())
            if layer.IsA("vtkMRMLLabelMapVolumeNode"):
                view.SetForegroundVolumeID(None)
                view.SetLabelVolumeID(layer.GetID())
                view.SetLabelOpacity(opacity)
            else:
                view.SetForegroundVolumeID(layer.GetID())
                view.SetForegroundOpacity(opacity)
                if scene.GetNodeByID(view.GetLabelVolumeID() or "") in ours:
                    view.SetLabelVolumeID(None)
    # Last, because a view looks for a legend's volume among its layers only when the legend changes.
    for node in ours:
        if legend := slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(node):
            legend.SetVisibility(node == layer)
            legend.Modified()


def jump_slices(scene: Node, ras: Sequence[float]) -> None:
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode", scene):
        view.JumpSliceByCentering(*map(float, ras))


def _show_contours(node: Node, visible: bool) -> None:
    node.GetDisplayNode().SetVisibility(visible)
    # A whole atlas would freeze the application; Slicer's "Show 3D" button builds its surfaces on request.
    if visible and node.GetSegmentation().GetNumberOfSegments() <= _SURFACES_AT_ONCE:
        node.CreateClosedSurfaceRepresentation()


def _set_map(
    state: State,
    role: str,
    title: str,
    volume: Volume,
    colours: Node,
    window: tuple[float, float],
    shown: tuple[float, float],
) -> Node:
    node = state.output(role, "vtkMRMLScalarVolumeNode", title)
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    with slicer.util.NodeModify(display):
        display.SetAutoWindowLevel(False)
        display.SetWindowLevelMinMax(*window)
        display.SetAndObserveColorNodeID(colours.GetID())
        # NaN fails every threshold. Without one it would get the colour of 0, which reads as correct.
        display.SetThreshold(*shown)
        display.SetApplyThreshold(True)
    set_volume(node, volume)
    # Slicer scales all text until the labels fill their column, so short labels are padded.
    _add_legend(node, title).SetLabelFormat("%8.3g")
    return node


def _add_legend(node: Node, title: str) -> Node:
    legend = slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(node)
    if legend is None:
        legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(node)
        legend.SetTitleText(title)
        legend.SetVisibility(False)
        legend.SetVisibility3D(False)
    return legend


def _colour_table(state: State, name: str, table: Array, names: Sequence[str] = ()) -> Node:
    """Our own, because Slicer's file-based tables are not in every build."""
    role = f"colours/{name}"
    if node := outputs(state.node).get(role):
        return node
    node = state.output(role, "vtkMRMLColorTableNode", f"{name.capitalize()} colours")
    with slicer.util.NodeModify(node):
        node.SetTypeToUser()
        node.SetNumberOfColors(len(table))
        for number, colour in enumerate(table.tolist()):
            node.SetColor(number, names[number] if names else str(number), *colour, 1.0)
    return node
