"""Each job from start to end: write the nodes, call the worker, and load what it made."""

import shutil
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..results import field_files
from ..results.errors import InputError
from ..results.folder import REPORT
from ..results.grid import Volume
from ..results.nrrd import write_nrrd
from ..results.working_grid import working_grid
from . import export, frames, load, shapes
from .inputs import Inputs
from .job import Steps
from .nodes import Node, require
from .process import Worker
from .routes import Route, moved, probes
from .state import State, remove_result


def assess(worker: Worker, inputs: Inputs, options: dict[str, Any]) -> Steps[Node]:
    """Returns the new state node."""
    alignment = inputs.alignment()
    fixed, moving = export.scan_in_frame(inputs.fixed), export.scan_in_frame(inputs.moving)
    notes = _first_notes(inputs, tolerance=0.1 * working_grid(fixed.grid).spacing[-1])
    files: dict[str, Any] = {}
    if options["register"] and alignment.steps:
        # A registration starts from the current alignment, so the job gets the moving volume as it lies.
        notes["to_job"] = np.linalg.inv(alignment.fit(probes(fixed.grid))).tolist()
        moving = Volume(moving.array, moved(moving.grid, np.array(notes["to_job"])))
    files["fixed"] = worker.file("fixed.nrrd", inputs.fixed.GetName())
    files["moving"] = worker.file("moving.nrrd", inputs.moving.GetName())
    # The scans are written while the transform is sampled. Only this thread touches the scene.
    with ThreadPoolExecutor() as pool:
        written = pool.map(write_nrrd, list(files.values()), (fixed, moving))
        if not options["register"]:
            name = inputs.transform.GetName() if inputs.transform else "current alignment"
            files["transform"] = export.write_alignment(worker, alignment, fixed.grid, name)
        list(written)
    if inputs.fixed_mask:
        files["fixed_mask"] = export.write_mask(worker, inputs.fixed_mask, inputs.mask_segment, inputs.fixed)
    files |= _write_propagated(worker, inputs, notes)
    parent, output = frames.frame_node(inputs.fixed), worker.folder / "result"
    worker.send(**files, **options, output=output)
    _note(notes, inputs, {"transform", *inputs.nodes})
    del fixed, moving
    yield from worker.answer()

    state = State.create(
        inputs.fixed.GetScene(), f"{inputs.moving.GetName()} uncertainty", output, notes, parent
    )
    try:
        _load_assessment(state, output, inputs, options["register"])
    except BaseException:
        remove_result(state.node)
        raise
    return state.node


def propagate(worker: Worker, state: State, given: dict[str, Node], options: dict[str, Any]) -> Steps[None]:
    inputs = _with_unchanged_volumes(state, given) if given else Inputs(None, None)
    files = _write_propagated(worker, inputs, state.notes)
    shape = shapes.shape_of(inputs.moving_points) if inputs.moving_points else None
    if shape:
        files["moving_points"] = worker.file("points.npy", shape.name)
        np.save(files["moving_points"], _in_job(inputs, "moving_points", state.notes)(shape.points))
    _note(state.notes, inputs, given)
    yield from _update(worker, state, {**files, **options})
    state.refer(given)
    if shape:
        shapes.load_shape(state, shape)


def check(
    worker: Worker, state: State, fixed: Node, moving: Node, recalibrate: bool
) -> Steps[dict[str, Any]]:
    for role, node in (("fixed", fixed), ("moving", moving)):
        require(node, "vtkMRMLMarkupsNode", f"{role} landmark list", "a markup")
    inputs = _with_unchanged_volumes(state, {"moving_points": moving})
    routes = frames.into_frame(fixed, inputs.fixed), _in_job(inputs, "moving_points", state.notes)
    arguments = {
        name: export.write_landmarks(worker, name, node, route)
        for name, node, route in zip(
            ("fixed_landmarks", "moving_landmarks"), (fixed, moving), routes, strict=True
        )
    }
    return (yield from _update(worker, state, {**arguments, "recalibrate": recalibrate}))


def undo_recalibration(worker: Worker, state: State) -> Steps[None]:
    yield from _update(worker, state, {})


def audit(worker: Worker, state: State, count: int, seed: int) -> Steps[tuple[Node, Node]]:
    moving = _with_unchanged_volumes(state, {}).moving
    points = yield from _update(worker, state, {"count": count, "seed": seed})
    return shapes.add_audit_lists(state, np.array(points), moving)


def report(worker: Worker, state: State, path: Path, with_names: bool) -> Steps[Path]:
    """The scene's own copy of the report never gets the names."""
    names = Inputs.of(state.node, state.notes).names() if with_names else None
    worker.send(result=state.unpack(worker.folder / "result"), names=names)
    yield from worker.answer()
    try:
        shutil.copyfile(worker.folder / "result" / REPORT, path)
    except OSError as error:
        raise InputError(f"Cannot write {path} ({error.strerror}); choose another place.") from error
    return path


def train(worker: Worker, volumes: Sequence[Node], options: dict[str, Any]) -> Steps[Path]:
    for node in volumes:
        require(node, "vtkMRMLScalarVolumeNode", "training volume", "a scalar volume")
    paths = [
        export.write_volume(worker, f"volume{n}", node, export.scan_in_frame(node))
        for n, node in enumerate(volumes)
    ]
    worker.send(volumes=paths, **options)
    return Path((yield from worker.answer()))


def _update(worker: Worker, state: State, arguments: dict[str, Any]) -> Steps[Any]:
    """Run a job on the result's files. The scene changes only after it has succeeded."""
    path, mesh = worker.file("result", state.node.GetName()), state.node.GetPolyData()
    stamps = state.lend(path)
    worker.send(result=path, **arguments)
    value = yield from worker.answer()
    if state.node.GetPolyData() != mesh:
        raise InputError(f"Another job changed '{state.node.GetName()}' meanwhile; run this one again.")
    changed = state.take_back(path, stamps)
    load.load_changes(state, path, changed)
    if field_files.POINTS_ARRAYS in changed and "moving_points" not in arguments:
        shapes.reload_shape(state)
    return value


def _load_assessment(state: State, path: Path, inputs: Inputs, registered: bool) -> None:
    to_job = state.notes["to_job"]
    to_moving = Route.of_matrix(np.linalg.inv(to_job)) if to_job else Route()
    if registered:
        node = load.load_registration(state, path, to_moving, inputs.fixed, inputs.moving)
        inputs = replace(inputs, transform=node)
        _note(state.notes, inputs, ["transform"])
        state.store_notes()
    state.refer(inputs.nodes)
    load.load_changes(state, path, state.files)
    load.load_refined_transform(state, to_moving, inputs.fixed, inputs.moving)


def _first_notes(inputs: Inputs, tolerance: float) -> dict[str, Any]:
    extra = frames.extra_links(inputs.moving, inputs.transform)
    return {
        "mask_segment": inputs.mask_segment,
        "tolerance_mm": float(tolerance),
        "to_job": None,
        "referenced": [],
        "fingerprints": {},
        "warnings": [
            f"'{inputs.transform.GetName()}' was assessed on top of '{link.GetName()}', under which the "
            "moving volume sits. If it replaces that transform, put the volume under it and assess again."
            for link in extra
        ],
    }


def _note(notes: dict[str, Any], inputs: Inputs, roles: Collection[str]) -> None:
    notes["fingerprints"] |= {role: inputs.fingerprint(role) for role in sorted(roles)}
    notes["referenced"] = sorted({*notes["referenced"], *(set(roles) & set(inputs.nodes))})


def _with_unchanged_volumes(state: State, given: dict[str, Node]) -> Inputs:
    """The assessed pair with new nodes to carry. A hardened volume would take its labels along twice."""
    inputs = Inputs.of(state.node, state.notes)
    changes = inputs.changes(state.node, state.notes)
    if reason := changes.get("fixed") or changes.get("moving"):
        raise InputError(f"{reason[:-1]}, so other nodes cannot be related to it; assess again.")
    inputs = Inputs(inputs.fixed, inputs.moving, inputs.transform, **given)
    inputs.check_kinds()
    return inputs


def _in_job(inputs: Inputs, role: str, notes: dict[str, Any]) -> Route:
    route = inputs.route(role)
    moved_too = notes["to_job"] and role.startswith("moving")
    return route.then(Route.of_matrix(np.array(notes["to_job"]))) if moved_too else route


def _write_propagated(worker: Worker, inputs: Inputs, notes: dict[str, Any]) -> dict[str, Any]:
    files = {}
    for role, reference in (("fixed_labels", inputs.fixed), ("moving_labels", inputs.moving)):
        if node := getattr(inputs, role):
            files[role] = export.write_labels(worker, role, node, _in_job(inputs, role, notes), reference)
    if inputs.moving_dose:
        files["moving_dose"] = export.write_dose(
            worker, inputs.moving_dose, _in_job(inputs, "moving_dose", notes)
        )
    return files
