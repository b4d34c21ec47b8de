"""Figures 3 to 5 of the 2016 paper, drawn from an evaluation's tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..results.colours import CLASS_COLOURS
from ..results.grid import Array
from ..training.fit import FORESTS
from .scores import CLASSES

Rows = Sequence[Mapping[str, Any]]

_BLUE, _RED = CLASS_COLOURS["correct"], CLASS_COLOURS["wrong"]
_MOST_DOTS = 5000


def draw_sweeps(path: Path, sizes: Rows, depths: Rows) -> None:
    """Figure 3. A preset without ensembles has no ``sizes``."""
    figure, panels = _figure(*[1] * (2 * bool(sizes) + bool(depths)))
    for axes, key, label in zip(
        panels[: 2 * bool(sizes)],
        ("mean_std_mm", "spearman"),
        ("Mean std T, mm", "Rank correlation of std T with the error"),
        strict=False,
    ):
        for start in dict.fromkeys(row["ensemble"] for row in sizes):
            own = [row for row in sizes if row["ensemble"] == start]
            axes.plot(_column(own, "members"), _column(own, key), ".-", label=f"from the {start} transform")
        axes.set(xlabel="Ensemble members", ylabel=label)
        axes.locator_params("x", integer=True)
        axes.legend(frameon=False)
    if depths:
        axes, ticks = panels[-1], [3, 5, 9, 20, 50, 100]
        axes.semilogx(_column(depths, "depth"), _column(depths, "mae"), ".-", color=_BLUE)
        axes.axvline(FORESTS["paper"]["max_depth"], color=_RED, linestyle=":")
        axes.set(xlabel="Tree depth", ylabel="MAE, mm", xticks=ticks, xticklabels=ticks)
    figure.savefig(path)


def draw_importance(path: Path, rows: Rows) -> None:
    """Figure 4: a bar for each pooled feature, in the order of ``rows``."""
    figure, (axes,) = _figure(1)
    mothers, first, counts = np.unique([row["mother"] for row in rows], return_index=True, return_counts=True)
    for pooling, colour in (("mean", _BLUE), ("max", CLASS_COLOURS["poor"])):
        own = [n for n, row in enumerate(rows) if row["pooling"] == pooling]
        axes.bar(own, _column(rows, "importance_mm2")[own], 1, color=colour, label=f"box {pooling}")
    axes.set_xticks(first + (counts - 1) / 2, mothers, rotation=35, ha="right")
    axes.set_xticks(first - 0.5, minor=True)
    axes.grid(axis="x", which="minor", color="0.85")
    axes.set(ylabel="Rise in out-of-bag MSE, mm²", xlim=(-0.5, len(rows) - 0.5))
    axes.legend(frameon=False, title="small to large boxes")
    figure.savefig(path)


def draw_predictions(path: Path, true: Array, predicted: Array, limits: Sequence[float], title: str) -> None:
    """Figure 5: the points in the order of their true error, and the predictions by true class. All in mm."""
    figure, (sorted_axes, box_axes) = _figure(2, 1)
    order = np.argsort(true, kind="stable")
    shown = np.unique(np.linspace(0, len(order) - 1, _MOST_DOTS).astype(int))
    sorted_axes.plot(
        shown, predicted[order[shown]], ".", color=_BLUE, markersize=2, label=f"predicted: {title}"
    )
    sorted_axes.plot(shown, true[order[shown]], color=_RED, label="true")
    sorted_axes.set(xlabel="Points, by true error", ylabel="Error, mm")
    sorted_axes.legend(frameon=False, markerscale=4)
    by_class = [predicted[np.digitize(true, limits) == n] for n in range(len(CLASSES))]
    box_axes.boxplot(by_class, flierprops={"marker": ".", "markersize": 2}, medianprops={"color": _RED})
    box_axes.set(xlabel="True class", ylabel="Predicted error, mm", xticklabels=CLASSES)
    for axes in (sorted_axes, box_axes):
        for limit in limits:
            axes.axhline(limit, color="0.5", linestyle="--", linewidth=0.7)
    figure.savefig(path)


def _figure(*widths: int) -> tuple[Figure, list[Axes]]:
    figure = Figure((10, 3.6), dpi=100, layout="constrained")
    panels = list(figure.subplots(1, len(widths), squeeze=False, width_ratios=widths)[0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _column(rows: Rows, key: str) -> Array:
    return np.array([row[key] for row in rows], float)
