"""Plots as SVG text. Importing matplotlib alone would take a good part of the quick preset's time."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..results.colours import CLASS_COLOURS
from ..results.grid import Array
from .markup import Markup, tag

_INK, _FAINT = "#4a5561", "#e3e7eb"
_LEFT, _RIGHT, _TOP, _BOTTOM = 50, 16, 10, 42


class Axes:
    """One plot. Marks are given in the data's units, and are drawn in the order of the calls."""

    def __init__(
        self,
        x_label: str,
        y_label: str,
        x_range: tuple[float, float],
        y_range: tuple[float, float],
        size: tuple[int, int] = (440, 270),
    ) -> None:
        self._size = width, height = size
        self._x = (x_range, (_LEFT, width - _RIGHT))
        self._y = (y_range, (height - _BOTTOM, _TOP))
        self._marks: list[Markup] = []
        for x in _ticks(*x_range):
            self.line([x, x], y_range, _FAINT, width=1)
            self._text(f"{x:g}", np.interp(x, *self._x), height - _BOTTOM + 16)
        for y in _ticks(*y_range):
            self.line(x_range, [y, y], _FAINT, width=1)
            self._text(f"{y:g}", _LEFT - 6, np.interp(y, *self._y) + 4, anchor="end")
        self._text(x_label, (_LEFT + width - _RIGHT) / 2, height - 6)
        self._text(y_label, (_BOTTOM - height - _TOP) / 2, 13, transform="rotate(-90)")

    def line(self, x: ArrayLike, y: ArrayLike, colour: str, width: float = 1.8, dashed: bool = False) -> None:
        style = {"stroke": colour, "stroke_width": width, "stroke_dasharray": "4 3" if dashed else "none"}
        self._marks.append(tag("polyline", points=self._points(x, y), fill="none", **style))

    def band(self, x: Array, low: Array, high: Array, colour: str, opacity: float = 0.25) -> None:
        outline = self._points(np.r_[x, x[::-1]], np.r_[low, high[::-1]])
        self._marks.append(tag("polygon", points=outline, fill=colour, fill_opacity=opacity))

    def bars(self, edges: Array, heights: Array, colours: Sequence[str]) -> None:
        for left, right, height, colour in zip(edges[:-1], edges[1:], heights, colours, strict=True):
            gap = 0.06 * (right - left)
            self.band(np.array([left + gap, right - gap]), np.zeros(2), np.full(2, height), colour, 1)

    def dots(self, x: ArrayLike, y: ArrayLike, colour: str) -> None:
        for cx, cy in self._pixels(x, y):
            self._marks.append(tag("circle", cx=cx, cy=cy, r=3, fill=colour, fill_opacity=0.7))

    def svg(self, title: str) -> Markup:
        """For a page, or for a file of its own. ``title`` is what a screen reader says."""
        box = "0 0 {} {}".format(*self._size)
        font = {"font_family": "sans-serif", "font_size": 12}
        frame = {"xmlns": "http://www.w3.org/2000/svg", "viewBox": box, "role": "img", **font}
        return tag("svg", tag("title", title), *self._marks, **frame)

    def _pixels(self, x: ArrayLike, y: ArrayLike) -> list[list[float]]:
        columns = [np.interp(np.asarray(values), *scale) for values, scale in ((x, self._x), (y, self._y))]
        return np.stack(columns, axis=1).round(1).tolist()

    def _points(self, x: ArrayLike, y: ArrayLike) -> str:
        return " ".join(f"{px},{py}" for px, py in self._pixels(x, y))

    def _text(self, text: str, x: float, y: float, anchor: str = "middle", **more: str) -> None:
        self._marks.append(
            tag("text", text, x=f"{x:.1f}", y=f"{y:.1f}", text_anchor=anchor, fill=_INK, **more)
        )


def error_histogram(errors: Array, largest: float, limits: Sequence[float]) -> Markup:
    """The share of ``errors`` (mm) per bin, up to ``largest``. No bin straddles the first class limit."""
    end = max(largest, 1.25 * limits[1])
    step = limits[0] / math.ceil(36 * limits[0] / end)
    edges = np.arange(math.floor(end / step) + 2) * step
    shares = 100 * np.histogram(errors, len(edges) - 1, (0, edges[-1]))[0] / max(errors.size, 1)
    top = 1.05 * max(shares.max(), 1)
    axes = Axes("Predicted error, mm", "Assessed volume, %", (0, edges[-1]), (0, top), (800, 210))
    classes = np.array(["correct", "poor", "wrong"])[np.searchsorted(limits, edges[:-1] + step / 2)]
    # A thin tail matters most, so no bin that holds anything may vanish.
    heights = np.where(shares > 0, np.maximum(shares, 0.012 * top), 0)
    axes.bars(edges, heights, [CLASS_COLOURS[name] for name in classes])
    for limit in limits:
        axes.line([limit, limit], [0, top], _INK, width=1, dashed=True)
    return axes.svg("Histogram of the predicted error")


def true_against_predicted(
    true: Array, predicted: Array, limits: Sequence[float], title: str = "Measured against predicted error"
) -> Markup:
    """One dot per point, both errors in mm. The class limits are dashed."""
    end = 1.06 * float(np.max([*true, *predicted, limits[1]]))
    axes = Axes("Predicted error, mm", "Measured error, mm", (0, end), (0, end), (340, 320))
    axes.line([0, end], [0, end], _INK, width=1)
    for limit in limits:
        axes.line([0, limit, limit], [limit, limit, 0], _INK, width=1, dashed=True)
    axes.dots(predicted, true, CLASS_COLOURS["correct"])
    return axes.svg(title)


def dose_bands(curves: Sequence[tuple[str, str, Array, Array, Array, Array]]) -> Markup:
    """Dose-volume histograms. A curve is a name, a colour, doses, and low, median and high volumes in %."""
    start = min(float(curve[2].min()) for curve in curves)
    end = max(float(curve[2].max()) for curve in curves)
    axes = Axes("Dose", "Volume, %", (start, end if end > start else start + 1), (0, 102), (800, 300))
    for _, colour, dose, low, median, high in curves:
        axes.band(dose, low, high, colour)
        axes.line(dose, median, colour)
    return axes.svg(f"Dose-volume histograms of {', '.join(curve[0] for curve in curves)}")


def _ticks(start: float, end: float) -> Array:
    """Round values, at most nine."""
    decade = 10 ** math.floor(math.log10((end - start) / 8))
    step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor * 8 >= end - start)
    return np.arange(math.ceil(start / step), math.floor(end / step) + 1) * step
