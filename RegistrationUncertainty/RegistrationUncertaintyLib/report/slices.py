"""Slice pictures, cut from the working grid as a radiologist would look at them.

Only the voxels of a slice are read from the memory-mapped maps, so the cost does not grow with the scan.
"""

from __future__ import annotations

import io
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from ..results import folder
from ..results.colours import CLASS_COLOURS, ramp, ramp_stops, rgb
from ..results.folder import Result
from ..results.grid import Array, Grid, Volume
from ..results.settings import Quality, classify

VIEWS = ("Axial", "Coronal", "Sagittal")
"""Across the working grid's three axes, which are those nearest to S, P and L."""

_TINT = 0.5


class Cutter:
    """RGB pictures of one result. ``views`` are the axes across which it has a slice to show."""

    def __init__(self, result: Result) -> None:
        self.limits = result.summary["settings"]["class_limits"]
        self.fixed, self.warped = result.volume(folder.FIXED), result.volume(folder.WARPED)
        self.error, self.p90 = result.predicted_error, result.error_p90
        shape = self.fixed.grid.shape
        self.views = [shape.index(1)] if 1 in shape else [0, 1, 2]

    def plane(self, point: ArrayLike, axis: int) -> Grid:
        """The slice through an LPS point: its rows run down the picture, and its columns to the right."""
        grid = self.fixed.grid
        index = int(np.clip(np.rint(grid.to_index(point)[axis]), 0, grid.shape[axis] - 1))
        box = [slice(None, None, -1), slice(None), slice(None)]
        box[axis] = slice(index, index + 1)
        cut, order = grid.crop(box), [axis, *(other for other in range(3) if other != axis)]
        return Grid.from_axes([cut.shape[a] for a in order], cut.axes[:, order], cut.origin)

    def overlay(self, plane: Grid, error: Volume | None = None, mark_undecided: bool = True) -> Array:
        """The fixed image, tinted by the predicted error, or by ``error`` in mm, wherever it is assessed."""
        predicted = _cut(self.error, plane)
        shown = np.nan_to_num(predicted if error is None else _cut(error, plane))
        tint = ramp(shown, self.limits)
        if mark_undecided:
            undecided = classify(predicted, _cut(self.p90, plane), self.limits) == Quality.UNDECIDED.value
            tint[undecided] = rgb(CLASS_COLOURS["undecided"])
        grey = _grey(_cut(self.fixed, plane))[..., None]
        weight = np.float32(_TINT) * np.isfinite(predicted)[..., None]
        return (grey + weight * (tint - grey)).astype(np.uint8)

    def fusion(self, plane: Grid) -> Array:
        """The fixed image in magenta and the registered one in green: grey where they agree."""
        fixed, warped = (_grey(_cut(volume, plane)).astype(np.uint8) for volume in (self.fixed, self.warped))
        return np.stack([fixed, warped, fixed], axis=-1)


def png(picture: Array) -> bytes:
    """An RGB uint8 picture as a PNG file."""
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "PNG", compress_level=1)
    return file.getvalue()


def true_beside_predicted(result: Result, true_error: Volume, path: Path) -> None:
    """Write a PNG of the slice through the largest true error (mm), beside the predicted error there."""
    from PIL import ImageDraw, ImageFont

    cutter, side, gap, top = Cutter(result), 420, 20, 48
    peak = np.unravel_index(np.nanargmax(true_error.array), true_error.grid.shape)
    plane = cutter.plane(true_error.grid.to_lps(peak), cutter.views[0])
    height = round(side * plane.shape[1] / plane.shape[2])
    picture = Image.new("RGB", (2 * side + 3 * gap, top + height + 68), "white")
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(18)
    for left, title, error in ((gap, "True error", true_error), (side + 2 * gap, "Predicted error", None)):
        panel = Image.fromarray(cutter.overlay(plane, error, mark_undecided=False))
        picture.paste(panel.resize((side, height), Image.Resampling.BICUBIC), (left, top))
        draw.text((left + side / 2, top / 2), title, "black", font, "mm")
    end, left, below = ramp_stops(cutter.limits)[-1][0], (picture.width - side) // 2, top + height + 18
    bar = ramp(np.tile(np.linspace(0, end, side), (14, 1)), cutter.limits)
    picture.paste(Image.fromarray(bar.astype(np.uint8)), (left, below))
    for value in (0, *cutter.limits, end):
        draw.text((left + side * value / end, below + 30), f"{value:g} mm", "black", font, "mm")
    picture.save(path)


def _cut(volume: Volume, plane: Grid) -> Array:
    """The nearest voxels' values in a plane, and NaN beyond the volume."""
    indices = Grid(plane.shape, np.linalg.inv(volume.grid.affine) @ plane.affine)
    rows, columns = np.arange(plane.shape[1])[:, None], np.arange(plane.shape[2])
    inside, nearest = np.ones(plane.shape[1:], bool), []
    for start, step, size in zip(indices.origin, indices.axes, volume.grid.shape, strict=True):
        index = np.rint(start + step[1] * rows + step[2] * columns).astype(np.intp)
        inside &= (index >= 0) & (index < size)
        nearest.append(index.clip(0, size - 1))
    return np.where(inside, volume.array[tuple(nearest)], np.float32(np.nan))


def _grey(values: Array) -> Array:
    return 255 * np.nan_to_num(values).clip(0, 1)
