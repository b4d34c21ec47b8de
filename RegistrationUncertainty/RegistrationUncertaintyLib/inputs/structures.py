"""Label maps and Slicer segmentations, with their ids, names and colours kept exactly."""

from __future__ import annotations

import colorsys
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..results.errors import InputError
from ..results.grid import Array, Volume
from .image_files import ImageSource, load_image, name_of

MOST_STRUCTURES = 3000


@dataclass(frozen=True)
class Structure:
    """``id`` is the segment's id or the label value. ``value`` stands for it in a label map."""

    id: str
    name: str
    color: tuple[float, ...]
    value: int
    layer: int


@dataclass(frozen=True, eq=False)
class Structures:
    """``layers`` is (slice, row, column, layer) and holds positions in ``items``, from 1; 0 is background.

    Structures overlap only if their layers differ.
    """

    items: tuple[Structure, ...]
    layers: Volume


def read_structures(source: ImageSource, role: str = "label map") -> Structures:
    """A label map of any pixel type, or a segmentation (.seg.nrrd), on its own grid in LPS mm."""
    stored, name = load_image(source, role), name_of(source, role)
    grid, segments = stored.volume.grid, _segments(stored.keys, name)
    if stored.volume.array.ndim > 3 and not segments:
        raise InputError(f"{name} is a colour, vector or 4D image; give a label map or a .seg.nrrd file.")
    array = stored.volume.array.reshape(*grid.shape, -1)
    if any(not 0 <= segment.layer < array.shape[3] for segment in segments):
        raise InputError(f"{name} names a layer that it does not have; save it again from Slicer.")

    runs = [_runs(array[..., layer], name) for layer in range(array.shape[3])]
    items = segments or _labels(*runs[0], name)
    if len(items) > MOST_STRUCTURES:
        raise InputError(f"{name} has over {MOST_STRUCTURES} structures; give fewer, and no intensity image.")
    numbers = {(item.layer, item.value): number for number, item in enumerate(items, 1)}
    layers = np.empty(array.shape, np.min_scalar_type(len(items)))
    for layer, (values, lengths) in enumerate(runs):
        distinct, which = np.unique(values, return_inverse=True)
        renumbered = np.array([numbers.get((layer, value), 0) for value in distinct.tolist()], layers.dtype)
        layers[..., layer] = np.repeat(renumbered[which], lengths).reshape(grid.shape)
    if not layers.any():
        raise InputError(f"{name} is empty; draw or choose at least one structure.")
    if len({item.value for item in items} - {0}) < len(items):
        items = [replace(item, value=number) for number, item in enumerate(items, 1)]
    return Structures(tuple(items), Volume(layers, grid))


def _runs(layer: Array, name: str) -> tuple[Array, Array]:
    """The whole value and the length of each run of equal voxels, which are far fewer than the voxels."""
    flat = np.nan_to_num(layer.ravel()) if layer.dtype.kind == "f" else layer.ravel()
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
    values = flat[starts]
    if values.dtype.kind == "f":
        if np.abs(values - np.rint(values)).max() > 1e-3 or np.abs(values).max() > 2**53:
            raise InputError(
                f"{name} has values that are not whole numbers; resample labels with nearest-neighbour "
                "interpolation, or propagate the volume as a dose."
            )
        values = np.rint(values)
    return values if values.dtype == np.uint64 else values.astype(np.int64), np.diff(starts, append=len(flat))


def _labels(values: Array, lengths: Array, name: str) -> list[Structure]:
    distinct = np.unique(values[values != 0]).tolist()
    if len(distinct) > 30 and lengths[values != 0].mean() < 1.3:
        raise InputError(
            f"{name} changes at nearly every voxel, like a scan; give the scan's labels instead."
        )
    return [
        Structure(str(value), f"Label {value}", _color(value), value, 0)
        for value in distinct[: MOST_STRUCTURES + 1]
    ]


def _segments(keys: Mapping[str, str], name: str) -> list[Structure]:
    segments = []
    for n in sorted(int(found[1]) for key in keys if (found := re.fullmatch(r"Segment(\d{1,9})_ID", key))):
        own = {
            key: keys.get(f"Segment{n}_{key}", "").encode(errors="replace").decode()
            for key in ("ID", "Name", "Color", "LabelValue", "Layer")
        }
        try:
            red, green, blue = np.array(own["Color"].split() or _color(n + 1), float).tolist()
            color = tuple(min(part, 1.0) if part > 0 else 0.0 for part in (red, green, blue))
            # Before Slicer 4.11 each segment had a layer to itself, and these two keys did not exist.
            value, layer = int(own["LabelValue"] or 1), int(own["Layer"] or n)
        except ValueError as error:
            raise InputError(f"{name} has a damaged segment header; save it again from Slicer.") from error
        segments.append(Structure(own["ID"], own["Name"] or own["ID"], color, value, layer))
    ids, places = {s.id for s in segments}, {(s.layer, s.value) for s in segments if 0 < s.value < 2**63}
    if min(len(ids), len(places)) < len(segments):
        raise InputError(f"{name} has segments without their own id or value; save it again from Slicer.")
    return segments


def _color(value: int) -> tuple[float, ...]:
    """Hues a golden angle apart, so that neighbouring values differ clearly."""
    return tuple(round(part, 3) for part in colorsys.hsv_to_rgb(value * 0.381966 % 1, 0.7, 0.9))
