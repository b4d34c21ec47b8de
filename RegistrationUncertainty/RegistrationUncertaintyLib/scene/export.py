"""Nodes to a job's input files, each in the frame that the job expects."""

import json
from pathlib import Path

import numpy as np

from ..results.errors import InputError
from ..results.grid import RAS_TO_LPS, Array, Grid, Volume
from ..results.nrrd import write_nrrd
from ..results.working_grid import working_grid
from .frames import into_frame
from .nodes import Node, volume_of
from .process import Worker
from .routes import Route, carry, probes
from .segments import layers_of_labelmap, layers_of_segmentation


def scan_in_frame(node: Node) -> Volume:
    return carry(volume_of(node), into_frame(node, node))


def write_volume(worker: Worker, name: str, node: Node, volume: Volume) -> Path:
    path = worker.file(f"{name}.nrrd", node.GetName())
    write_nrrd(path, volume)
    return path


def write_alignment(worker: Worker, route: Route, fixed: Grid, shown_as: str) -> Path | None:
    """A linear route as a matrix, and any other as displacements on the working grid."""
    if not route.steps:
        return None
    if route.is_linear:
        matrix, path = route.fit(probes(fixed, 2)), worker.file("alignment.tfm", shown_as)
        values = " ".join(map(repr, [*matrix[:3, :3].ravel().tolist(), *matrix[:3, 3].tolist()]))
        path.write_text(
            "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_3_3\n"
            f"Parameters: {values}\nFixedParameters: 0 0 0\n"
        )
        return path
    grid, path = working_grid(fixed), worker.file("alignment.nrrd", shown_as)
    write_nrrd(path, Volume(route.displacements(grid), grid))
    return path


def write_mask(worker: Worker, node: Node, segment: str | None, fixed: Node) -> Path:
    if node.IsA("vtkMRMLSegmentationNode"):
        layers = layers_of_segmentation(node, fixed, segment)
        inside = np.zeros(layers.volume.grid.shape, bool)
        for each in layers.segments:
            inside |= layers.mask(each)
        mask = Volume(inside.view(np.uint8), layers.volume.grid)
    elif segment is None:
        mask = volume_of(node)
    else:
        raise InputError(f"'{node.GetName()}' has no segments; choose a segmentation, or name no segment.")
    return write_volume(worker, "mask", node, carry(mask, into_frame(node, fixed), 0, labels=True))


def write_labels(worker: Worker, name: str, node: Node, route: Route, reference: Node) -> Path:
    segmented = node.IsA("vtkMRMLSegmentationNode")
    layers = layers_of_segmentation(node, reference) if segmented else layers_of_labelmap(node)
    volume = carry(layers.volume, route, 0, labels=True)
    if volume.array.shape[-1] == 1:
        volume = Volume(volume.array[..., 0], volume.grid)
    path = worker.file(f"{name}.seg.nrrd", node.GetName())
    write_nrrd(path, volume, keys=layers.header_keys())
    return path


def write_dose(worker: Worker, node: Node, route: Route) -> Path:
    return write_volume(worker, "dose", node, carry(volume_of(node), route, outside=np.nan))


def write_landmarks(worker: Worker, name: str, node: Node, route: Route) -> Path:
    """With labels and unplaced points, so that they pair as they would from the user's own files."""
    points = control_points(node)
    listed = [
        {
            "label": node.GetNthControlPointLabel(n),
            "position": position,
            "positionStatus": "undefined" if np.isnan(points[n, 0]) else "defined",
        }
        for n, position in enumerate(route(np.nan_to_num(points)).tolist())
    ]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": listed}
    path = worker.file(f"{name}.mrk.json", node.GetName())
    path.write_text(json.dumps({"markups": [markup]}))
    return path


def control_points(node: Node) -> Array:
    """(N, 3) in the node's own coordinates as LPS; NaN for a point that has not been placed."""
    points = np.full((node.GetNumberOfControlPoints(), 3), np.nan)
    for n in range(len(points)):
        if node.GetNthControlPointPositionStatus(n) == node.PositionDefined:
            points[n] = node.GetNthControlPointPosition(n)
    return points * RAS_TO_LPS
