"""The colours of errors and quality classes, which are the same in the report and in Slicer."""

from collections.abc import Sequence

import numpy as np

from .grid import Array

CLASS_COLOURS = {"correct": "#2b83ba", "undecided": "#9a86c8", "poor": "#f2b134", "wrong": "#d7301f"}


def ramp_stops(limits: Sequence[float]) -> list[tuple[float, str]]:
    """Errors in mm and their colours. The hue changes quickly at each class limit."""
    poor, wrong = limits
    return [
        (0, "#1d5f99"),
        (0.8 * poor, "#5fc0d6"),
        (poor, "#f7d154"),
        (poor + 0.8 * (wrong - poor), "#f08a24"),
        (wrong, "#f03020"),
        (2 * wrong, "#a00040"),
    ]


def ramp(errors: Array, limits: Sequence[float]) -> Array:
    """Colours, (..., 3) from 0 to 255, of errors in mm."""
    positions, colours = zip(*ramp_stops(limits), strict=True)
    steps = np.linspace(0, positions[-1], 256)
    table = np.stack([np.interp(steps, positions, part) for part in np.transpose([*map(rgb, colours)])], -1)
    return table.astype(np.float32)[np.clip(errors * (255 / positions[-1]), 0, 255).astype(np.uint8)]


def rgb(colour: str) -> list[int]:
    """``#rrggbb`` as three numbers from 0 to 255."""
    return list(bytes.fromhex(colour[1:]))
