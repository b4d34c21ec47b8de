"""What all structures make together: the most likely label, label entropy, and probability contours."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..inputs.structures import Structure
from ..results import field_files
from ..results.field_files import CONTOUR_LEVELS
from ..results.grid import Array, Grid, Volume
from ..results.nrrd import write_nrrd
from ..results.posterior import information
from ..working.displacement import bounding_box
from ..working.parallel import parallel_map
from .push import Box
from .structures import Placed


class LabelField:
    """Gathers structures, which must come layer by layer, so that none has to be kept in memory.

    Within a layer, structures and background exclude each other. Where layers overlap, the label is the
    smallest structure that leads its layer, and the entropy that of the most uncertain layer.
    """

    def __init__(self, structures: Sequence[Structure], assessed: Volume) -> None:
        self._structures, self._assessed, shape = structures, assessed, assessed.grid.shape
        self._numbers = {structure.id: number for number, structure in enumerate(structures, 1)}
        self._sizes = np.full(len(structures) + 1, np.inf)
        self._label = np.zeros(shape, np.min_scalar_type(len(structures)))
        self._entropy = np.zeros(shape, np.float32)
        self._levels: dict[str, tuple[Box, Array]] = {}
        self._layer, self._boxes = structures[0].layer, list[Box]()
        self._leader = np.zeros_like(self._label)
        self._total, self._best, self._bits = np.zeros((3, *shape), np.float32)

    def add(self, placed: Placed) -> None:
        structure, box, probability = placed.structure, placed.pushed.box, placed.pushed.probability
        if structure.layer != self._layer:
            self._close_layer()
        self._layer, number = structure.layer, self._numbers[structure.id]
        self._boxes.append(box)
        self._sizes[number] = placed.own_ml
        self._total[box] += probability
        self._bits[box] += information(probability)
        np.copyto(self._leader[box], number, where=probability > self._best[box])
        np.maximum(self._best[box], probability, out=self._best[box])
        levels = np.zeros(probability.shape, np.uint8)
        for level in CONTOUR_LEVELS.values():
            levels += placed.probability >= np.float32(level)
        self._levels[structure.id] = (box, levels)

    def write(self, folder: Path) -> None:
        self._close_layer()
        del self._total, self._best, self._bits, self._leader
        parallel_map(lambda write: write(folder), (self._write_contours, self._write_maps))

    def _close_layer(self) -> None:
        if not self._boxes:
            return
        slices, rows, columns = _union(self._boxes)

        def close(z: int) -> None:
            box = (z, rows, columns)
            background, leader = np.maximum(1 - self._total[box], 0), self._leader[box]
            np.maximum(self._entropy[box], self._bits[box] + information(background), out=self._entropy[box])
            leads = (self._best[box] >= background) & (self._sizes[leader] < self._sizes[self._label[box]])
            np.copyto(self._label[box], leader, where=leads)
            self._total[box] = self._best[box] = self._bits[box] = self._leader[box] = 0

        parallel_map(close, range(slices.start, slices.stop))
        self._boxes = []

    def _write_maps(self, folder: Path) -> None:
        grid, values = self._assessed.grid, [0, *(structure.value for structure in self._structures)]
        kind = np.min_scalar_type(max(values) if min(values) == 0 else min(*values, -max(values) - 1))
        labels = np.array(values, kind)[self._label]
        write_nrrd(folder / field_files.MOST_LIKELY_LABEL, Volume(labels, grid), compress=True)
        self._entropy[~self._assessed.array] = np.nan
        write_nrrd(folder / field_files.LABEL_ENTROPY, Volume(self._entropy, grid), compress=True)

    def _write_contours(self, folder: Path) -> None:
        whole = _union([box for box, _ in self._levels.values()])
        segmentation = _Segmentation(self._assessed.grid.crop(whole))
        for rank, (suffix, level) in enumerate(CONTOUR_LEVELS.items()):
            for structure in self._structures:
                box, levels = self._levels[structure.id]
                corner = [part.start - outer.start for part, outer in zip(box, whole, strict=True)]
                keys = {
                    "ID": f"{structure.id}_{suffix}",
                    "Name": f"{structure.name} {level:.0%}",
                    "Color": " ".join(map(str, structure.color)),
                }
                position = (self._numbers[structure.id] - 1) * len(CONTOUR_LEVELS) + rank
                segmentation.add(position, keys, levels > rank, corner)
        segmentation.write(folder / field_files.CONTOURS)


class _Segmentation:
    """Slicer's .seg.nrrd. Each segment goes into the first layer that has room for it."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._layers: list[Array] = []
        self._used: list[int] = []
        self._keys = {
            "Segmentation_SourceRepresentation": "Binary labelmap",
            "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
            "Segmentation_ReferenceImageExtentOffset": "0 0 0",
        }

    def add(self, position: int, keys: dict[str, str], mask: Array, corner: list[int]) -> None:
        tight = bounding_box(mask) if mask.any() else (slice(0, 0),) * 3
        box = tuple(slice(at + part.start, at + part.stop) for at, part in zip(corner, tight, strict=True))
        mask = mask[tight]
        free = (
            n
            for n, layer in enumerate(self._layers)
            if self._used[n] < 255 and not np.logical_and(layer[box], mask).any()
        )
        if (n := next(free, len(self._layers))) == len(self._layers):
            self._layers.append(np.zeros(self._grid.shape, np.uint8))
            self._used.append(0)
        self._used[n] += 1
        self._layers[n][box] += mask * np.uint8(self._used[n])
        extent = " ".join(f"{part.start} {part.stop - 1}" for part in box[::-1])
        keys |= {"Layer": str(n), "LabelValue": str(self._used[n]), "Extent": extent, "Tags": ""}
        self._keys |= {f"Segment{position}_{key}": value for key, value in keys.items()}

    def write(self, path: Path) -> None:
        array = np.empty((*self._grid.shape, len(self._layers)), np.uint8)
        # Slice by slice, the interleaving stays in the cache.
        for z, plane in enumerate(array):
            np.stack([layer[z] for layer in self._layers], axis=-1, out=plane)
        self._layers.clear()
        write_nrrd(
            path,
            Volume(array if array.shape[3] > 1 else array[..., 0], self._grid),
            compress=True,
            keys=self._keys,
        )


def _union(boxes: Sequence[Box]) -> Box:
    return tuple(
        slice(min(part.start for part in parts), max(part.stop for part in parts))
        for parts in zip(*boxes, strict=True)
    )
