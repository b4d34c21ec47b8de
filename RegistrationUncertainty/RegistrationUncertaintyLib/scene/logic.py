"""The scene layer's front door. ``docs/console.md`` shows it in use."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

from ..results.errors import InputError, UncertaintyError
from ..results.grid import RAS_TO_LPS
from ..results.probe import probe
from ..results.settings import Settings
from ..results.staging import staged_folder, sweep_stale_folders
from . import charts, display, frames, packages, steps
from .assessment import Assessment, Fields
from .inputs import Inputs
from .job import Job, Steps
from .nodes import Node, require
from .process import Worker, started_worker
from .routes import Route
from .state import State, remove_result, state_nodes

P = ParamSpec("P")
T = TypeVar("T")
PathLike = str | os.PathLike[str]


def _blocking(start: Callable[P, Job[T]]) -> Callable[P, T]:
    """The form of a ``start…`` method that waits, and returns the job's result or raises its error."""

    @wraps(start, assigned=["__doc__"])
    def run(*arguments: P.args, **options: P.kwargs) -> T:
        logic, *others = arguments
        return getattr(logic, start.__name__)(*others, **options).wait()

    return run


class AssessmentLogic:
    """Assess registrations in an MRML scene. Every job runs in a child process, and never changes an input.

    >>> logic = AssessmentLogic(slicer.mrmlScene)
    >>> result = logic.assess(fixedNode, movingNode, transformNode)
    >>> fields = logic.propagate(result, movingLabels=segmentationNode)

    Each blocking method has a ``start…`` twin that returns a :class:`Job` at once. Bad input raises
    ``InputError``. ``packageFolder`` is where packages that this Python lacks may be installed.
    """

    def __init__(self, scene: Node, packageFolder: PathLike | None = None) -> None:
        self.scene = scene
        self.packageFolder = _absolute(packageFolder)
        sweep_stale_folders()

    def findElastix(self) -> str | None:
        """The executable for jobs that name none. None leaves the choice to the engine."""
        return None

    def startAssess(
        self,
        fixed: Node,
        moving: Node,
        transform: Node = None,
        register: bool = False,
        fixedMask: Node = None,
        preset: str | None = None,
        *,
        maskSegment: str | None = None,
        parameters: Sequence[PathLike] = (),
        movingLabels: Node = None,
        movingDose: Node = None,
        model: PathLike | None = None,
        elastix: PathLike | None = None,
        seed: int = 0,
        threads: int | None = None,
        classLimits: Sequence[float] | None = None,
        saveFeatures: bool = False,
    ) -> Job[Assessment]:
        """Predict the error, in mm, of ``transform``, of a new registration, or of the current alignment.

        ``transform`` is the node that aligns the moving volume when that sits under it. ``fixedMask`` is a
        label map or a segmentation, of which ``maskSegment`` picks one segment by id or name. ``preset``
        defaults to "standard", or to that of the ``model`` file.
        """
        inputs = Inputs(fixed, moving, transform, fixedMask, None, movingLabels, movingDose)
        inputs.mask_segment = maskSegment
        inputs.check_kinds()
        if fixed == moving:
            raise InputError(f"'{fixed.GetName()}' is both fixed and moving; choose two different volumes.")
        if register and transform:
            raise InputError("Both a transform and a new registration were asked for; choose one of them.")
        options = {
            "register": register,
            "parameters": [_absolute(path) for path in parameters],
            "preset": preset,
            "model": _absolute(model),
            "elastix": elastix or self.findElastix(),
            "seed": seed,
            "threads": threads,
            "class_limits": classLimits,
            "save_features": saveFeatures,
        }

        def run(worker: Worker) -> Steps[Assessment]:
            return Assessment((yield from steps.assess(worker, inputs, options)))

        return self._start("assess", run, inputs.nodes.values())

    def startPropagate(
        self,
        result: Assessment,
        movingLabels: Node = None,
        movingDose: Node = None,
        *,
        fixedLabels: Node = None,
        movingPoints: Node = None,
        intensity: bool = False,
        threshold: float | None = None,
        source: str = "calibrated",
        samples: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
    ) -> Job[Fields]:
        """Carry labels, a dose, intensities or points to the fixed volume, with their uncertainty.

        Each input replaces the earlier one of its kind. ``movingPoints`` is a markup or a model.
        ``fixedLabels`` stay where they are, and get dose-volume bands of the moving dose.
        """
        roles = ("moving_labels", "moving_dose", "fixed_labels", "moving_points")
        nodes = zip(roles, (movingLabels, movingDose, fixedLabels, movingPoints), strict=True)
        given = {role: node for role, node in nodes if node is not None}
        options = {"intensity": intensity, "threshold": threshold, "source": source}
        options |= {"samples": samples, "seed": seed, "threads": threads}

        def run(worker: Worker, state: State) -> Steps[Fields]:
            yield from steps.propagate(worker, state, given, options)
            return result.fields

        return self._startOn(result, "propagate", run, needed=given.values())

    def startCheck(
        self, result: Assessment, fixedLandmarks: Node, movingLandmarks: Node, *, recalibrate: bool = False
    ) -> Job[dict[str, Any]]:
        """Measure the error at pairs of markup points, matched by order, and score the prediction there."""
        return self._startOn(result, "check", steps.check, fixedLandmarks, movingLandmarks, recalibrate)

    def startUndoRecalibration(self, result: Assessment) -> Job[None]:
        """Go back to the model's own maps."""
        return self._startOn(result, "undo_recalibration", steps.undo_recalibration)

    def startAudit(self, result: Assessment, count: int = 20, seed: int = 0) -> Job[tuple[Node, Node]]:
        """Two point lists for ``check``: distinctive fixed points, and their matches, still to be placed."""
        return self._startOn(result, "audit", steps.audit, count, seed)

    def startSaveReport(self, result: Assessment, path: PathLike, *, includeNames: bool = False) -> Job[Path]:
        """Write the report as one HTML file. Node names stay out unless asked for."""
        return self._startOn(result, "write_report", steps.report, Path(path).absolute(), includeNames)

    def startTrain(
        self,
        cases: PathLike | None,
        output: PathLike,
        *,
        preset: str = Settings.preset,
        volumes: Sequence[Node] = (),
        deformations: int | None = None,
        seed: int = 0,
        threads: int | None = None,
        overwrite: bool = False,
    ) -> Job[Path]:
        """Fit a model file to a case list, to volume nodes that are deformed synthetically, or to both."""
        options = {"cases": _absolute(cases), "output": _absolute(output), "preset": preset, "seed": seed}
        options |= {"elastix": self.findElastix(), "threads": threads, "overwrite": overwrite}
        options |= {"deformations": deformations}
        return self._start("train", lambda worker: steps.train(worker, volumes, options), ())

    def startInstallPackages(self) -> Job[None]:
        """Download what :meth:`missingPackages` lists. Ask the user first."""
        if self.packageFolder is None:
            raise InputError("There is no folder to install packages into; give the logic a packageFolder.")
        return Job(packages.install(self.packageFolder))

    assess = _blocking(startAssess)
    propagate = _blocking(startPropagate)
    check = _blocking(startCheck)
    undoRecalibration = _blocking(startUndoRecalibration)
    audit = _blocking(startAudit)
    saveReport = _blocking(startSaveReport)
    train = _blocking(startTrain)
    installPackages = _blocking(startInstallPackages)

    def missingPackages(self) -> list[str]:
        return packages.missing(self.packageFolder)

    def results(self) -> list[Assessment]:
        """Every assessment in the scene, oldest first, also after the scene has been reopened."""
        found = []
        for node in state_nodes(self.scene):
            with suppress(InputError):
                found.append(Assessment(State(node).node))
        return found

    def unreadableResults(self) -> list[str]:
        """A sentence for each result that :meth:`results` leaves out: a newer one, or one saved in part."""
        reasons = []
        for node in state_nodes(self.scene):
            try:
                State(node)
            except InputError as error:
                reasons.append(str(error))
        return reasons

    def registeredVolumes(self, transform: Node) -> tuple[Node, Node]:
        """The fixed and moving volume that a registration module noted on a transform; None if it did not."""
        return frames.registered_volumes(transform)

    def probe(self, result: Assessment, ras: Sequence[float]) -> dict[str, Any]:
        """The distributions of intensity, dose, labels and displacement at a world RAS point.

        The answer's own positions are LPS. The intensity histogram also goes to ``result.probeChart``.
        """
        state = _stateOf(result)
        answer = probe(state, Route.between([], frames.parents(result.node))(np.array(ras) * RAS_TO_LPS))
        charts.set_probe_chart(state, answer["intensity"])
        return answer

    def movingPosition(self, result: Assessment, ras: Sequence[float]) -> tuple[float, ...]:
        """Where the registration puts a world RAS point of the fixed volume, on the moving one as shown."""
        inputs = Inputs(result.fixedVolume, result.movingVolume, result.transform)
        inputs.check_kinds()
        inward = Route.between([], frames.placement(inputs.fixed))
        route = inward.then(inputs.alignment()).then(Route.between(frames.placement(inputs.moving), []))
        return tuple((route(np.array(ras) * RAS_TO_LPS) * RAS_TO_LPS).tolist())

    def show(self, result: Assessment, layerKey: str = "error", opacity: float = 0.5) -> None:
        """Put one of ``result.layers()`` over the fixed volume in all slice views, with its legend."""
        layers = {layer.key: layer.node for layer in result.layers()}
        if layerKey not in layers:
            raise InputError(f"'{result.name}' has no layer '{layerKey}'; choose from {', '.join(layers)}.")
        display.show_layer(result.node, layers[layerKey], result.fixedVolume, opacity)

    def jumpTo(self, ras: Sequence[float]) -> None:
        """Centre all slice views on a world RAS point."""
        display.jump_slices(self.scene, ras)

    def exportResult(self, result: Assessment, folder: PathLike, overwrite: bool = False) -> Path:
        """Write the result folder that the command line would have written."""
        with staged_folder(Path(folder), overwrite) as staged:
            _stateOf(result).unpack(staged)
        return Path(folder)

    def remove(self, result: Assessment) -> None:
        """Take a result's folder and nodes out of the scene, a new registration included."""
        remove_result(result.node)

    def _start(self, function: str, run: Callable[[Worker], Steps[T]], needed: Iterable[Node]) -> Job[T]:
        if missing := self.missingPackages():
            raise UncertaintyError(f"Jobs need {', '.join(missing)}; install them with installPackages().")

        def inWorker() -> Steps[T]:
            with started_worker(function, packages.installed_folder(self.packageFolder)) as worker:
                return (yield from run(worker))

        return Job(inWorker(), needed)

    def _startOn(
        self,
        result: Assessment,
        function: str,
        run: Callable[..., Steps[T]],
        *arguments: Any,
        needed: Iterable[Node] = (),
    ) -> Job[T]:
        state = _stateOf(result)
        needed = [result.node, result.fixedVolume, result.movingVolume, *needed]
        return self._start(function, lambda worker: run(worker, state, *arguments), needed)


def _stateOf(result: Assessment) -> State:
    require(getattr(result, "node", None), "vtkMRMLModelNode", "result", "an assessment")
    return State(result.node)


def _absolute(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path).absolute()
