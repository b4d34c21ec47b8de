"""A result folder's files to nodes."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import slicer

from ..results import field_files, folder
from ..results.errors import UncertaintyError
from ..results.grid import Volume
from ..results.tables import read_table
from . import charts, display
from .nodes import Node, add_field, add_node
from .routes import Route
from .segments import fill_segmentation
from .state import State, outputs, remove_node

_ERROR_MAPS = {
    "error": ("Predicted error", folder.PREDICTED_ERROR),
    "p90": ("90th percentile of the error", folder.ERROR_P90),
}
_FIELD_MAPS = {
    "mean": "mean",
    "std": "spread",
    "p05": "5th percentile",
    "p50": "median",
    "p95": "95th percentile",
    "unknown": "probability of being unknown",
    "most_likely": "most likely",
    "of_likeliest_displacement": "of the likeliest displacement",
    "mode_difference": "most likely less that of the likeliest displacement",
    "above_threshold": "probability of reaching the threshold",
}
_TABLES = {
    "table/structures": ("Structures", field_files.STRUCTURE_TABLE),
    "table/dose": ("Dose metrics", field_files.DOSE_TABLE),
    "table/points": ("Registered points", field_files.POINTS_TABLE),
    "table/landmarks": ("Landmark check", folder.LANDMARK_TABLE),
}


def maps_of(state: State) -> Iterator[tuple[str, str, str]]:
    """The role, title and file of every map that can lie over the fixed volume, in a menu's order."""
    for role, (title, file) in _ERROR_MAPS.items():
        yield role, title, file
    yield "quality", "Quality classes", folder.QUALITY
    fields = state.summary.get("fields", {})
    for structure in fields.get("labels", {}).get("structures", []):
        yield f"probability/{structure['id']}", f"{structure['name']} probability", structure["file"]
    if field_files.LABEL_ENTROPY in state.files:
        yield "label_entropy", "Label entropy (bits)", field_files.LABEL_ENTROPY
    for part in ("dose", "intensity"):
        for name, file in fields.get(part, {}).get("maps", {}).items():
            if name == "transform_entropy":
                yield name, "Transform entropy (bits)", file
            else:
                yield f"{part}_{name}", f"{part.capitalize()} {_FIELD_MAPS[name]}", file
    for file in state.files:
        if file.startswith(f"{folder.FEATURES}/"):
            yield f"feature/{Path(file).stem}", f"Feature {Path(file).stem}", file


def load_changes(state: State, path: Path, changed: Collection[str]) -> None:
    """Bring the nodes up to date with the folder at ``path``, and remove those whose file has gone."""
    present = outputs(state.node)
    files = {role: file for role, _, file in maps_of(state)} | {role: t[1] for role, t in _TABLES.items()}
    files |= {"contours": field_files.CONTOURS, "most_likely_labels": field_files.MOST_LIKELY_LABEL}
    files |= {role: field_files.DVH_TABLE for role in present if role.startswith("dose_volume/")}
    for role, node in present.items():
        dropped = role not in files and node.IsA("vtkMRMLVolumeNode")
        if dropped or (role in files and files[role] not in state.files):
            remove_node(node)
    for role, title, file in maps_of(state):
        if file in changed or role not in present:
            _load_map(state, role, title, state.volume(file))
    for role, (title, file) in _TABLES.items():
        if file in changed:
            charts.set_table(state, role, title, read_table(path / file))
    if field_files.DVH_TABLE in changed:
        charts.set_dose_volume_chart(state, read_table(path / field_files.DVH_TABLE))
    if field_files.CONTOURS in changed or field_files.MOST_LIKELY_LABEL in changed:
        _load_segmentations(state, path)


def load_registration(state: State, path: Path, to_moving: Route, fixed: Node, moving: Node) -> Node:
    """The new registration. ``to_moving`` leads from where the job saw the moving volume to its frame."""
    node = add_node(state.scene, "vtkMRMLTransformNode", f"{moving.GetName()} to {fixed.GetName()}")
    state.adopt(node, "registration")
    _read(slicer.vtkMRMLTransformStorageNode(), node, path / folder.TRANSFORM)
    if to_moving.steps:
        node.SetAndObserveTransformFromParent(
            Route((node.GetTransformFromParent(),)).then(to_moving).transform
        )
    return _noting_volumes(node, fixed, moving)


def load_refined_transform(state: State, to_moving: Route, fixed: Node, moving: Node) -> None:
    if folder.REFINED_TRANSFORM in state.files:
        field = state.volume(folder.REFINED_TRANSFORM)
        if to_moving.steps:
            points = field.grid.points()
            field = Volume((to_moving(points + field.array) - points).astype(np.float32), field.grid)
        node = add_field(state.scene, field, f"{moving.GetName()} refined transform")
        _noting_volumes(state.adopt(node, "refined_transform"), fixed, moving)


def _noting_volumes(transform: Node, fixed: Node, moving: Node) -> Node:
    transform.SetNodeReferenceID(transform.GetFixedNodeReferenceRole(), fixed.GetID())
    transform.SetNodeReferenceID(transform.GetMovingNodeReferenceRole(), moving.GetID())
    return transform


def _load_map(state: State, role: str, title: str, volume: Volume) -> None:
    if role in _ERROR_MAPS:
        display.set_error_map(state, role, title, volume)
    elif role == "quality":
        display.set_quality_map(state, role, title, volume)
    else:
        probability = role.startswith("probability/") or role.endswith(("_unknown", "_above_threshold"))
        display.set_map(state, role, title, volume, probability)


def _load_segmentations(state: State, path: Path) -> None:
    likeliest = state.output("most_likely_labels", "vtkMRMLSegmentationNode", "Most likely labels")
    structures = state.summary["fields"]["labels"]["structures"]
    fill_segmentation(likeliest, state.volume(field_files.MOST_LIKELY_LABEL), structures)
    likeliest.CreateDefaultDisplayNodes()
    likeliest.GetDisplayNode().SetVisibility(False)
    contours = state.output("contours", "vtkMRMLSegmentationNode", "Probability contours")
    contours.GetSegmentation().RemoveAllSegments()
    _read(slicer.vtkMRMLSegmentationStorageNode(), contours, path / field_files.CONTOURS)
    display.style_contours(contours)


def _read(storage: Node, node: Node, path: Path) -> None:
    """The storage node stays out of the scene, so that Slicer never offers to save into the job folder."""
    storage.SetFileName(str(path))
    if not storage.ReadData(node):
        raise UncertaintyError(f"Slicer could not read {path.name}; see its log for the reason.")
