"""Table and plot nodes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from .nodes import Node
from .state import State, outputs, remove_node

Rows = list[dict[str, str]]

_TEXT_COLUMNS = ("id", "name")
_BANDS = {"volume_median": "", "volume_low": " 5%", "volume_high": " 95%"}


def set_table(state: State, role: str, title: str, rows: Rows) -> Node:
    """A CSV file's rows. Numbers stay numbers, so that the table sorts and plots; unknown ones are NaN."""
    names = rows[0] if rows else ()
    columns = {name: [row[name] for row in rows] for name in names}
    return _set_columns(state, role, title, {name: _typed(name, cells) for name, cells in columns.items()})


def set_dose_volume_chart(state: State, rows: Rows) -> None:
    """Each structure's median curve, between the dashed limits of its 90% band."""
    structures = {each["id"]: each for each in state.summary["fields"]["dose_volume"]["structures"]}
    uses = Counter(each["name"] for each in structures.values())
    curves: dict[str, Rows] = {}
    for row in rows:
        curves.setdefault(row["id"], []).append(row)
    columns: dict[str, Any] = {"Dose": _numbers([row["dose"] for row in next(iter(curves.values()), [])])}
    styles = {}
    for key, curve in curves.items():
        name = structures[key]["name"]
        name = name if uses[name] == 1 and name != "Dose" else f"{name} [{key}]"
        for column, suffix in _BANDS.items():
            if curve[0][column]:
                columns[name + suffix] = _numbers([row[column] for row in curve])
                styles[name + suffix] = structures[key]["color"], bool(suffix)
    table = _set_columns(state, "dose_volume/table", "Dose-volume bands", columns)
    chart = _empty_chart(state, "dose_volume", "Dose-volume bands", "Dose", "Volume (%)")
    for name, (colour, dashed) in styles.items():
        series = _add_series(state, "dose_volume", chart, table, "Dose", name)
        series.SetPlotType(series.PlotTypeScatter)
        series.SetMarkerStyle(series.MarkerStyleNone)
        series.SetLineStyle(series.LineStyleDash if dashed else series.LineStyleSolid)
        series.SetColor(*colour)


def set_probe_chart(state: State, histogram: Mapping[str, Any] | None) -> None:
    """The distribution of the registered intensity at one point; no bars where there is none."""
    edges = np.array(histogram["edges"] if histogram else [0.0])
    columns = {
        "Intensity": (edges[:-1] + edges[1:]) / 2,
        "Probability": np.array(histogram["probabilities"] if histogram else [], float),
    }
    table = _set_columns(state, "probe/table", "Probe histogram", columns)
    if "probe/chart" not in outputs(state.node):
        chart = _empty_chart(state, "probe", "Intensity at the probe", *columns)
        chart.SetLegendVisibility(False)
        series = _add_series(state, "probe", chart, table, *columns)
        series.SetPlotType(series.PlotTypeScatterBar)
        series.SetColor(0.17, 0.51, 0.73)


def _empty_chart(state: State, group: str, title: str, x_title: str, y_title: str) -> Node:
    chart = state.output(f"{group}/chart", "vtkMRMLPlotChartNode", f"{title} chart")
    chart.RemoveAllPlotSeriesNodeIDs()
    for role, node in outputs(state.node).items():
        if role.startswith(f"{group}/series/"):
            remove_node(node)
    chart.SetTitle(title)
    chart.SetXAxisTitle(x_title)
    chart.SetYAxisTitle(y_title)
    return chart


def _add_series(state: State, group: str, chart: Node, table: Node, x: str, y: str) -> Node:
    series = state.output(f"{group}/series/{chart.GetNumberOfPlotSeriesNodes()}", "vtkMRMLPlotSeriesNode", y)
    # The name is the legend's text, which a counter would spoil.
    series.SetName(y)
    series.SetAndObserveTableNodeID(table.GetID())
    series.SetXColumnName(x)
    series.SetYColumnName(y)
    chart.AddAndObservePlotSeriesNodeID(series.GetID())
    return series


def _set_columns(state: State, role: str, title: str, columns: Mapping[str, Any]) -> Node:
    table = vtk.vtkTable()
    for name, values in columns.items():
        if isinstance(values, np.ndarray):
            column = numpy_to_vtk(values, deep=True)
        else:
            column = vtk.vtkStringArray()
            for text in values:
                column.InsertNextValue(text)
        column.SetName(name)
        table.AddColumn(column)
    node = state.output(role, "vtkMRMLTableNode", title)
    with slicer.util.NodeModify(node):
        node.SetAndObserveTable(table)
        node.SetUseColumnTitleAsColumnHeader(True)
        node.SetLocked(True)
    return node


def _typed(name: str, cells: list[str]) -> Any:
    try:
        return cells if name in _TEXT_COLUMNS else _numbers(cells)
    except ValueError:
        return cells


def _numbers(cells: Sequence[str]) -> Any:
    return np.array([float(cell or "nan") for cell in cells])
