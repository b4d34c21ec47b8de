"""The nodes that a result was made from: where they lie, and whether they have changed since.

A fingerprint survives saving and reopening. It is a checksum of the content, and the positions at which
a few of the node's points arrive in the job's frame.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from ..results.errors import InputError
from ..results.grid import Array, Volume
from . import frames
from .export import control_points
from .nodes import Node, lps_points, require, volume_of
from .routes import Route, probes
from .segments import layers_of_segmentation
from .state import input_of

_VOLUME = ("vtkMRMLScalarVolumeNode",), "a scalar volume"
_LABELS = ("vtkMRMLSegmentationNode", "vtkMRMLScalarVolumeNode"), "a segmentation or a label map"
_KINDS = {
    "fixed": ("fixed volume", *_VOLUME),
    "moving": ("moving volume", *_VOLUME),
    "transform": ("transform", ("vtkMRMLTransformNode",), "a transform node"),
    "fixed_mask": ("mask", *_LABELS),
    "fixed_labels": ("fixed segmentation", *_LABELS),
    "moving_labels": ("moving segmentation", *_LABELS),
    "moving_dose": ("dose", *_VOLUME),
    "moving_points": ("point set", ("vtkMRMLMarkupsNode", "vtkMRMLModelNode"), "a markup or a model"),
}

Fingerprint = dict[str, Any]

T = TypeVar("T")

_last_read: dict[str, tuple[Any, Any]] = {}


@dataclass
class Inputs:
    """Nodes by the engine's argument names. ``transform`` is None for the current alignment."""

    fixed: Node
    moving: Node
    transform: Node = None
    fixed_mask: Node = None
    fixed_labels: Node = None
    moving_labels: Node = None
    moving_dose: Node = None
    moving_points: Node = None
    mask_segment: str | None = field(default=None, kw_only=True)

    @classmethod
    def of(cls, state_node: Node, notes: dict[str, Any]) -> Inputs:
        return cls(*(input_of(state_node, role) for role in _KINDS), mask_segment=notes["mask_segment"])

    @property
    def nodes(self) -> dict[str, Node]:
        return {role: node for role in _KINDS if (node := getattr(self, role)) is not None}

    def names(self) -> dict[str, str]:
        return {_KINDS[role][0].capitalize(): node.GetName() for role, node in self.nodes.items()}

    def check_kinds(self) -> None:
        for role, node in {"fixed": None, "moving": None, **self.nodes}.items():
            title, kinds, expected = _KINDS[role]
            require(node, kinds, title, expected)

    def route(self, role: str) -> Route:
        """From the node's own coordinates to the frame of its side; for the transform, fixed to moving."""
        node = getattr(self, role)
        if role == "transform":
            return frames.into_frame(self.fixed, self.fixed).then(self.alignment())
        if role.startswith("moving_"):
            return frames.into_moving_frame(node, self.fixed, self.moving, self.transform)
        return frames.into_frame(node, self.moving if role == "moving" else self.fixed)

    def alignment(self) -> Route:
        return frames.alignment(self.fixed, self.moving, self.transform)

    def fingerprint(self, role: str) -> Fingerprint:
        if role == "transform":
            checksum, points = 0, probes(volume_of(self.fixed).grid)
        else:
            segment = self.mask_segment if role == "fixed_mask" else None
            checksum, points = _content(getattr(self, role), self.fixed, segment)
        return {"checksum": checksum, "positions": self.route(role)(points).round(4).tolist()}

    def changes(self, state_node: Node, notes: dict[str, Any]) -> dict[str, str]:
        """By role, a sentence for each input that is no longer as it was."""
        gone = [role for role in notes["referenced"] if getattr(self, role) is None]
        found = {role: f"The {_KINDS[role][0]} was removed from the scene." for role in gone}
        if self.fixed is None:
            return found
        for role, before in notes["fingerprints"].items():
            checkable = role not in found and (self.moving is not None or role.startswith("fixed"))
            if checkable and self._differs(role, before, notes["tolerance_mm"]):
                subject = "The alignment" if role == "transform" else f"'{getattr(self, role).GetName()}'"
                found[role] = f"{subject} has changed since the result was made."
        if frames.frame_node(self.fixed) != state_node.GetParentTransformNode():
            found["frame"] = f"'{self.fixed.GetName()}' is no longer under the same transform as the result."
        return found

    def _differs(self, role: str, before: Fingerprint, tolerance: float) -> bool:
        try:
            now = self.fingerprint(role)
        except InputError:
            return True
        if now["checksum"] != before["checksum"]:
            return True
        return not np.allclose(now["positions"], before["positions"], rtol=0, atol=tolerance)


def _content(node: Node, reference: Node, segment: str | None) -> tuple[int, Array]:
    """A checksum, and some LPS points that move when the node's geometry does."""
    if node.IsA("vtkMRMLMarkupsNode"):
        points = control_points(node)
        points = points[~np.isnan(points[:, 0])]
        return len(points), points
    if node.IsA("vtkMRMLModelNode"):
        mesh = node.GetPolyData()
        points = lps_points(mesh.GetPoints()) if mesh and mesh.GetNumberOfPoints() else np.empty((0, 3))
        return len(points), points[:: len(points) // 200 + 1]
    if node.IsA("vtkMRMLSegmentationNode"):
        version = _versions(node.GetSegmentation()), segment
        return _cached(node, version, lambda: _segments(node, reference, segment))
    volume = _as_reopened(volume_of(node))
    checksum = _cached(node, node.GetImageData().GetMTime(), lambda: _checksum(volume.array))
    return checksum, probes(volume.grid, 3)


def _as_reopened(volume: Volume) -> Volume:
    """Slicer reverses the slices of a left-handed volume when it reads one."""
    box = (slice(None, None, 1 if np.linalg.det(volume.grid.axes[:, ::-1]) > 0 else -1), *[slice(None)] * 2)
    return Volume(volume.array[box], volume.grid.crop(box))


def _checksum(slices: Array) -> int:
    return reduce(lambda checksum, plane: zlib.crc32(plane.data, checksum), slices, 0)


def _cached(node: Node, version: Any, read: Callable[[], T]) -> T:
    """VTK never gives two changes one time, so a later node with the same id cannot match."""
    if node.GetID() not in _last_read or _last_read[node.GetID()][0] != version:
        _last_read[node.GetID()] = version, read()
    return _last_read[node.GetID()][1]


def _versions(segmentation: Node) -> list[tuple[str, int]]:
    source = segmentation.GetSourceRepresentationName()
    shapes = {i: segmentation.GetSegment(i).GetRepresentation(source) for i in segmentation.GetSegmentIDs()}
    return [(name, shape.GetMTime() if shape else 0) for name, shape in shapes.items()]


def _segments(node: Node, reference: Node, only: str | None) -> tuple[int, Array]:
    """Slicer regroups layers when it saves, so each segment is described by its own voxels."""
    layers = layers_of_segmentation(node, reference, only)
    volume, checksum = _as_reopened(layers.volume), 0
    flat = volume.array.reshape(-1, volume.array.shape[-1]).T
    voxels = [np.flatnonzero(layer) for layer in flat]
    values = [layer[found] for layer, found in zip(flat, voxels, strict=True)]
    for segment in layers.segments:
        own = voxels[segment.layer][values[segment.layer] == segment.value]
        checksum = zlib.crc32(own.astype(np.int64).data, zlib.crc32(segment.id.encode(), checksum))
    return checksum, probes(volume.grid, 3)
