"""The report's overlays through the worst regions."""

import base64
from collections.abc import Sequence

import numpy as np

from ..results.colours import CLASS_COLOURS, ramp_stops
from ..results.folder import Result
from ..results.grid import Array, Grid
from .markup import Markup, note, section, swatch, table, tag
from .slices import VIEWS, Cutter, png
from .wording import mm, number

_PICTURED = 3
_SIDES = ("RL", "AP", "IS")


def regions_section(result: Result) -> Markup:
    cutter, regions = Cutter(result), result.summary["worst_regions"]
    figures = [
        _figure(
            cutter,
            np.array(region["position_lps"]),
            f"Region {rank}",
            f"up to {mm(region['peak_mm'])} over {number(region['volume_ml'])} ml",
        )
        for rank, region in enumerate(regions[:_PICTURED], 1)
    ] or [
        _figure(cutter, _assessed_centre(result), "No region stands out", "the middle of what was assessed")
    ]
    rest = [
        [
            f"Region {rank}",
            _position(region["position_lps"]),
            mm(region["peak_mm"]),
            number(region["volume_ml"]),
        ]
        for rank, region in enumerate(regions[_PICTURED:], _PICTURED + 1)
    ]
    return section(
        "Worst regions",
        _legend(cutter.limits),
        *figures,
        note(
            "The fixed image, tinted by the predicted error. The last picture of a row shows it in magenta "
            "and the registered image in green, so that edges that do not meet have coloured fringes."
        ),
        table(["Further regions", "Position", "Peak", "Volume, ml"], rest) if rest else "",
    )


def _figure(cutter: Cutter, point: Array, title: str, detail: str) -> Markup:
    planes = [cutter.plane(point, axis) for axis in cutter.views]
    views = [
        _view(cutter.overlay(plane), plane, point, VIEWS[axis])
        for axis, plane in zip(cutter.views, planes, strict=True)
    ]
    views.append(_view(cutter.fusion(planes[0]), planes[0], point, "Both images"))
    caption = tag("figcaption", tag("b", title), f": {detail}, at {_position(point.tolist())}")
    return tag("figure", caption, tag("div", *views, class_="views"))


def _view(picture: Array, plane: Grid, point: Array, name: str) -> Markup:
    """A slice with a ring around ``point``, and letters for the patient's sides."""
    row, column = 100 * (plane.to_index(point)[1:] + 0.5) / plane.shape[1:]
    frame = tag(
        "div",
        tag("img", src=f"data:image/png;base64,{base64.b64encode(png(picture)).decode()}", alt=name),
        tag("i", class_="ring", style=f"left:{column:.1f}%;top:{row:.1f}%"),
        tag("i", _side(-plane.axes[:, 1]), class_="top"),
        tag("i", _side(-plane.axes[:, 2]), class_="left"),
        style=f"width:{100 * min(1, picture.shape[1] / picture.shape[0]):.1f}%",
    )
    return tag("div", tag("div", frame, class_="film"), name)


def _side(direction: Array) -> str:
    axis = int(np.abs(direction).argmax())
    return _SIDES[axis][int(direction[axis] > 0)]


def _position(lps: Sequence[float]) -> str:
    """By the patient's sides, as Slicer shows a position, so that nobody mistakes LPS for RAS."""
    return ", ".join(f"{sides[v >= 0]} {abs(v):.1f}" for sides, v in zip(_SIDES, lps, strict=True)) + " mm"


def _legend(limits: Sequence[float]) -> Markup:
    stops = ramp_stops(limits)
    end = stops[-1][0]
    gradient = ",".join(f"{colour} {value / end:.1%}" for value, colour in stops)
    labels = [tag("i", f"{value:g}", style=f"left:{value / end:.1%}") for value in (0, *limits, end)]
    return tag(
        "div",
        tag("span", "Predicted error, mm"),
        tag("span", *labels, class_="ramp", style=f"background:linear-gradient(to right,{gradient})"),
        tag("span", swatch(CLASS_COLOURS["undecided"]), "undecided"),
        tag("span", swatch("#777"), "grey: not assessed"),
        class_="legend",
    )


def sampled_errors(result: Result, count: int = 50_000) -> tuple[Array, Grid]:
    """The predicted error on a regular subgrid with about ``count`` assessed voxels."""
    error = result.predicted_error
    assessed = error.array.size * result.summary["statistics"]["assessed_share"]
    step = max(1, int((assessed / count) ** (1 / 3)))
    box = tuple(slice(min(step, size) // 2, None, step) for size in error.grid.shape)
    return error.array[box], error.grid.crop(box)


def _assessed_centre(result: Result) -> Array:
    errors, grid = sampled_errors(result, 2_000)
    assessed = np.argwhere(np.isfinite(errors))
    if not len(assessed):
        return grid.centre
    return grid.to_lps(assessed[np.linalg.norm(assessed - assessed.mean(axis=0), axis=1).argmin()])
