"""A result folder that lives inside the scene, and the nodes that belong to it.

Each file is a byte array in the field data of a model node that is never drawn. Slicer saves that like
any other node, in .mrml and .mrb scenes alike, so no folder on disk has to outlive a job.
"""

from __future__ import annotations

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from ..results.errors import InputError
from ..results.folder import FORMAT_VERSION, SUMMARY, Result
from ..results.grid import Array, Volume
from ..results.nrrd import decode_nrrd
from .nodes import ROLE, Node, add_node, vtk_points

STATE, _OUTPUT, _INDEX = "state", "output", "index"

STATE_VERSION = 1
"""Of the index and the notes. The files have their own, in the summary."""


class State(Result):
    """The files and notes in a state node. It reads like a result folder, but has no ``path``.

    ``notes`` holds what only the scene layer needs. Changes to it count once they are stored.
    """

    def __init__(self, node: Node) -> None:
        self.node, self.scene = node, node.GetScene()
        try:
            arrays = node.GetPolyData().GetFieldData()
            index = json.loads(vtk_to_numpy(arrays.GetArray(_INDEX)).tobytes())
            if index["version"] > STATE_VERSION:
                raise _newer(node)
            self.files = {
                name: vtk_to_numpy(arrays.GetArray(str(n))) for n, name in enumerate(index["files"])
            }
            self.notes: dict[str, Any] = index["notes"]
            self.summary = json.loads(self.files[SUMMARY].tobytes())
            if self.summary["format_version"] > FORMAT_VERSION:
                raise _newer(node)
        except InputError:
            raise
        except (AttributeError, ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"'{node.GetName()}' was not saved whole with the scene, as .vtk or .vtp; assess again."
            ) from error

    @classmethod
    def create(cls, scene: Node, name: str, folder: Path, notes: dict[str, Any], parent: Node) -> State:
        """Take in a result folder, under a new subject hierarchy folder and the transform ``parent``."""
        mesh = _mesh(_read(_listed(folder)), notes)
        name = scene.GenerateUniqueName(name)
        node = add_node(scene, "vtkMRMLModelNode", f"{name} state")
        node.SetAttribute(ROLE, STATE)
        node.SetAndObservePolyData(mesh)
        # Some users make STL the default for models, and that would drop the arrays.
        node.AddDefaultStorageNode()
        node.GetStorageNode().SetDefaultWriteFileExtension("vtk")
        node.SetAndObserveTransformNodeID(parent.GetID() if parent else None)
        tree = scene.GetSubjectHierarchyNode()
        item = tree.CreateFolderItem(tree.GetSceneItemID(), name)
        tree.SetItemAttribute(item, ROLE, "folder")
        _file_under(item, node)
        return cls(node)

    def __repr__(self) -> str:
        return f"State({self.node.GetName()!r})"

    def volume(self, name: str) -> Volume:
        return decode_nrrd(self.files.get(name, np.empty(0, np.uint8)), f"{name} in '{self.node.GetName()}'")

    def lend(self, folder: Path) -> dict[str, int]:
        """Unpack the files for a job that may change some. Returns the times that mark the others."""
        self.unpack(folder)
        # Distinct, since a job may rename files; even, since some disks round to two seconds.
        stamps = {name: 2 * (int(time.time()) // 2 - 30 - n) for n, name in enumerate(self.files)}
        for name, stamp in stamps.items():
            os.utime(folder / name, (stamp, stamp))
        return stamps

    def take_back(self, folder: Path, stamps: dict[str, int]) -> set[str]:
        """Replace the files by those of a lent folder. Returns the names of the new and the changed."""
        paths = _listed(folder)
        changed = _read(
            {name: path for name, path in paths.items() if path.stat().st_mtime != stamps.get(name)}
        )
        self.files = {name: (changed if name in changed else self.files)[name] for name in paths}
        self.summary = json.loads(self.files[SUMMARY].tobytes())
        self.store_notes()
        return set(changed)

    def store_notes(self) -> None:
        self.node.SetAndObservePolyData(_mesh(self.files, self.notes))

    def unpack(self, folder: Path) -> Path:
        for name, content in self.files.items():
            # A scene may come from anyone. Windows' rules are the stricter ones.
            if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
                raise InputError(f"'{self.node.GetName()}' is damaged; assess again.")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.data)
        return folder

    def refer(self, inputs: dict[str, Node]) -> None:
        for role, node in inputs.items():
            self.node.SetNodeReferenceID(f"input.{role}", node.GetID())

    def output(self, role: str, kind: str, title: str) -> Node:
        """The result's node for ``role``. It is made in the result's folder and frame on first use."""
        if node := outputs(self.node).get(role):
            return node
        return self.adopt(add_node(self.scene, kind, title), role)

    def adopt(self, node: Node, role: str) -> Node:
        node.SetAttribute(ROLE, role)
        # Slicer 5.10 leaves hidden nodes, which colour tables are, out of the Save dialog.
        node.SetHideFromEditors(False)
        if node.IsA("vtkMRMLTransformableNode"):
            node.SetAndObserveTransformNodeID(self.node.GetTransformNodeID())
        self.node.AddNodeReferenceID(_OUTPUT, node.GetID())
        _file_under(folder_item(self.node), node)
        return node


def state_nodes(scene: Node) -> list[Node]:
    models = slicer.util.getNodesByClass("vtkMRMLModelNode", scene)
    return [node for node in models if node.GetAttribute(ROLE) == STATE]


def input_of(state_node: Node, role: str) -> Node:
    """Slicer takes the bare role "transform" for a node's parent, hence the prefix."""
    return state_node.GetNodeReference(f"input.{role}")


def outputs(state_node: Node) -> dict[str, Node]:
    """The nodes of a result that are still in the scene, by role."""
    count = state_node.GetNumberOfNodeReferences(_OUTPUT)
    nodes = [state_node.GetNthNodeReference(_OUTPUT, n) for n in range(count)]
    return {node.GetAttribute(ROLE): node for node in nodes if node}


def folder_item(state_node: Node) -> int:
    tree = state_node.GetScene().GetSubjectHierarchyNode()
    item = tree.GetItemByDataNode(state_node)
    return tree.GetItemParent(item) if item else tree.GetSceneItemID()


def remove_node(node: Node) -> None:
    """With its display nodes, storage node and subject hierarchy item."""
    scene = node.GetScene()
    helpers = [node.GetStorageNode()] if node.IsA("vtkMRMLStorableNode") else []
    if node.IsA("vtkMRMLDisplayableNode"):
        helpers += [node.GetNthDisplayNode(n) for n in range(node.GetNumberOfDisplayNodes())]
    tree = scene.GetSubjectHierarchyNode()
    if item := tree.GetItemByDataNode(node):
        tree.RemoveItem(item, False, False)
    for each in filter(None, [node, *helpers]):
        if scene.IsNodePresent(each):
            scene.RemoveNode(each)


def remove_result(state_node: Node) -> None:
    """What the user has put into the result's folder stays, and so does the folder then."""
    tree, item = state_node.GetScene().GetSubjectHierarchyNode(), folder_item(state_node)
    # Colour tables go last, because a legend complains of a volume that has lost its own.
    nodes = sorted(outputs(state_node).values(), key=lambda node: node.IsA("vtkMRMLColorNode"))
    for node in [*nodes, state_node]:
        remove_node(node)
    if tree.GetItemAttribute(item, ROLE) and not tree.GetNumberOfItemChildren(item):
        tree.RemoveItem(item)


def _file_under(folder: int, node: Node) -> None:
    """The application gives a new node its item by itself; a bare scene does not."""
    tree = node.GetScene().GetSubjectHierarchyNode()
    if item := tree.GetItemByDataNode(node):
        tree.SetItemParent(item, folder)
    else:
        tree.CreateItem(folder, node)


def _listed(folder: Path) -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}


def _read(paths: dict[str, Path]) -> dict[str, Array]:
    with ThreadPoolExecutor() as pool:
        return dict(zip(paths, pool.map(partial(np.fromfile, dtype=np.uint8), paths.values()), strict=True))


def _newer(node: Node) -> InputError:
    return InputError(f"'{node.GetName()}' was made by a newer release; update RegistrationUncertainty.")


def _mesh(files: dict[str, Array], notes: dict[str, Any]) -> Node:
    mesh = vtk.vtkPolyData()
    # Slicer does not save a model that has no point.
    mesh.SetPoints(vtk_points(np.zeros(3)))
    text = json.dumps({"version": STATE_VERSION, "files": list(files), "notes": notes})
    index = np.frombuffer(text.encode(), np.uint8)
    # Arrays are numbered, because VTK cannot read long names back.
    for name, content in [(_INDEX, index), *enumerate(files.values())]:
        array = numpy_to_vtk(content)
        array.SetName(str(name))
        mesh.GetFieldData().AddArray(array)
    return mesh
