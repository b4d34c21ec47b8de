"""Segmentation nodes and label maps as layers of labels, and labels as segmentation nodes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import slicer
import vtk

from ..results.errors import InputError
from ..results.grid import Array, Grid, Volume
from .nodes import Node, oriented_image, volume_of, volume_of_image

_LABELMAP = slicer.vtkSegmentationConverter.GetBinaryLabelmapRepresentationName()
_CONVERSION_GRID = slicer.vtkSegmentationConverter.GetReferenceImageGeometryParameterName()


@dataclass(frozen=True)
class Segment:
    """The voxels of ``layer`` that equal ``value``. ``color`` is RGB, 0 to 1; empty lets the job choose."""

    id: str
    name: str
    color: tuple[float, ...]
    layer: int
    value: int


@dataclass(frozen=True)
class Layers:
    """``volume`` has one component per layer, and lies in the node's own coordinates as LPS."""

    volume: Volume
    segments: list[Segment]

    def mask(self, segment: Segment) -> Array:
        return self.volume.array[..., segment.layer] == segment.value

    def header_keys(self) -> dict[str, str]:
        """The segments as a .seg.nrrd file describes them."""
        return {
            f"Segment{number}_{key}": str(value)
            for number, segment in enumerate(self.segments)
            for key, value in (
                ("ID", segment.id),
                ("Name", segment.name),
                ("Color", " ".join(map(str, segment.color))),
                ("Layer", segment.layer),
                ("LabelValue", segment.value),
            )
        }


def layers_of_segmentation(node: Node, reference: Node, only: str | None = None) -> Layers:
    """All segments, or the one with the id or name ``only``, cropped to just around what they fill.

    Surfaces and contours with no grid of their own are filled at the spacing of the volume ``reference``.
    """
    segmentation = _with_labelmaps(node, reference)
    ids = list(segmentation.GetSegmentIDs()) if only is None else [_segment_id(node, only)]
    geometry, wanted = slicer.vtkOrientedImageData(), vtk.vtkStringArray()
    for name in ids:
        wanted.InsertNextValue(name)
    text = segmentation.DetermineCommonLabelmapGeometry(
        segmentation.EXTENT_UNION_OF_EFFECTIVE_SEGMENTS, wanted
    )
    if text:
        slicer.vtkSegmentationConverter.DeserializeImageGeometry(text, geometry, False)
    if geometry.IsEmpty():
        raise _empty(node)
    images, segments = [], []
    for name in ids:
        segment = segmentation.GetSegment(name)
        image = segment.GetRepresentation(_LABELMAP)
        if image not in images:
            images.append(image)
        layer, value = images.index(image), segment.GetLabelValue()
        segments.append(Segment(name, segment.GetName(), segment.GetColor(), layer, value))
    volumes = [_on(geometry, image) for image in images]
    stacked = Volume(np.stack([volume.array for volume in volumes], axis=-1), volumes[0].grid)
    return Layers(_padded(stacked, flat=1 in volume_of(reference).grid.shape), segments)


def layers_of_labelmap(node: Node) -> Layers:
    """One layer. Ids are the label values; names and colours are those that Slicer shows, if any."""
    volume, display = volume_of(node), node.GetDisplayNode()
    layer = Volume(volume.array[..., None], volume.grid)
    colours = display.GetColorNode() if display and node.IsA("vtkMRMLLabelMapVolumeNode") else None
    if colours is None:
        return Layers(layer, [])
    flat = volume.array.ravel()
    values = np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0]))
    if not values.any():
        raise _empty(node)
    if values.min() < 0 or (values != np.rint(values)).any():
        raise InputError(f"'{node.GetName()}' holds values that are no labels; choose a label map.")
    return Layers(layer, [_label(int(value), colours) for value in values if value])


def _padded(volume: Volume, flat: bool) -> Volume:
    """With a rim of background, so that a cropped segment keeps its edge when it is interpolated."""
    rim = [int(n > 1 or not flat) for n in volume.grid.shape]
    array = np.pad(volume.array, [(n, n) for n in rim] + [(0, 0)] * (volume.array.ndim - 3))
    return Volume(
        array, Grid.from_axes(array.shape[:3], volume.grid.axes, volume.grid.to_lps(np.negative(rim)))
    )


def fill_segmentation(node: Node, labels: Volume, structures: list[dict[str, Any]]) -> None:
    """One segment for each ``{id, name, color, value}``. Unlike a colour table, it takes any label value."""
    image, segmentation = oriented_image(labels), node.GetSegmentation()
    with slicer.util.NodeModify(node):
        segmentation.RemoveAllSegments()
        for structure in structures:
            segment = slicer.vtkSegment()
            segment.SetName(structure["name"])
            segment.SetColor(structure["color"])
            segment.SetLabelValue(structure["value"])
            segment.AddRepresentation(_LABELMAP, image)
            segmentation.AddSegment(segment, structure["id"])


def _with_labelmaps(node: Node, reference: Node) -> Node:
    segmentation = node.GetSegmentation()
    if not segmentation.GetNumberOfSegments():
        raise _empty(node)
    if segmentation.ContainsRepresentation(_LABELMAP):
        return segmentation
    # Converting adds a representation, and the user's node must stay as it is.
    copy = slicer.vtkSegmentation()
    copy.DeepCopy(segmentation)
    if not copy.GetConversionParameter(_CONVERSION_GRID):
        matrix = vtk.vtkMatrix4x4()
        reference.GetIJKToRASMatrix(matrix)
        text = slicer.vtkSegmentationConverter.SerializeImageGeometry(matrix, reference.GetImageData())
        copy.SetConversionParameter(_CONVERSION_GRID, text)
    if not copy.CreateRepresentation(_LABELMAP):
        raise InputError(f"'{node.GetName()}' cannot be filled; give it a binary labelmap in Segmentations.")
    return copy


def _segment_id(node: Node, wanted: str) -> str:
    segmentation = node.GetSegmentation()
    ids = segmentation.GetSegmentIDs()
    found = [wanted] if wanted in ids else [i for i in ids if segmentation.GetSegment(i).GetName() == wanted]
    if len(found) != 1:
        raise InputError(
            f"'{node.GetName()}' has {len(found)} segments called '{wanted}'; give a segment's id."
        )
    return found[0]


def _on(geometry: Node, image: Node) -> Volume:
    result = slicer.vtkOrientedImageData()
    if image.IsEmpty():
        result.DeepCopy(geometry)
        result.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
        result.GetPointData().GetScalars().Fill(0)
    else:
        slicer.vtkOrientedImageDataResample.ResampleOrientedImageToReferenceOrientedImage(
            image, geometry, result
        )
    return volume_of_image(result)


def _label(value: int, colours: Node) -> Segment:
    segment = Segment(str(value), f"Label {value}", (), 0, value)
    if value >= colours.GetNumberOfColors() or not colours.GetColorDefined(value):
        return segment
    rgba = [0.0] * 4
    colours.GetColor(value, rgba)
    return replace(segment, name=colours.GetColorName(value) or segment.name, color=tuple(rgba[:3]))


def _empty(node: Node) -> InputError:
    return InputError(f"'{node.GetName()}' is empty; paint or import a structure first, or choose another.")
