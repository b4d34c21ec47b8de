"""The Check tab: the prediction against landmark pairs, the guided audit, and recalibration."""

from functools import partial
from typing import Any

import slicer
from slicer.i18n import tr as _

from . import sentences, views
from .controls import onClick, setNotice
from .jobs import JobRunner
from .results import ResultsSection


class CheckTab:
    def __init__(self, ui: Any, logic: Any, jobs: JobRunner, results: ResultsSection) -> None:
        self._ui, self._logic, self._jobs, self._results = ui, logic, jobs, results
        self._index = -1
        onClick(ui.auditButton, self._propose)
        onClick(ui.nextButton, self._next)
        onClick(ui.checkButton, lambda: self._check(recalibrate=False))
        onClick(ui.recalibrateButton, self._toggleRecalibration)

    def refresh(self, result: Any) -> None:
        ui, idle, check = self._ui, self._jobs.idle, result.summary.get("check")
        paired, waiting = all(self._landmarks()), self._waiting()
        recalibrated = "recalibration" in result.summary
        ui.auditButton.enabled = idle
        ui.nextButton.enabled = bool(waiting)
        ui.checkButton.enabled = idle and paired
        ui.recalibrateButton.text = _("Undo recalibration") if recalibrated else _("Recalibrate")
        offered = paired and bool(check and check["leave_one_out"])
        ui.recalibrateButton.enabled = idle and (recalibrated or offered)
        guide = _(
            "Points without a match: {count}. Find the upper row's point in the lower row, scrolling "
            "as needed, and click on it. Then press Next point, or Check when you have enough."
        )
        setNotice(ui.guideLabel, [guide.format(count=len(waiting))] if waiting else [])
        setNotice(ui.checkLabel, sentences.checked(check) if check else [])

    def _landmarks(self) -> tuple[Any, Any]:
        return self._ui.fixedLandmarksSelector.currentNode(), self._ui.movingLandmarksSelector.currentNode()

    def _waiting(self) -> list[int]:
        """The indices of the fixed points whose match is not placed yet."""
        fixed, moving = self._landmarks()
        if fixed is None or moving is None:
            return []
        count = min(fixed.GetNumberOfControlPoints(), moving.GetNumberOfControlPoints())
        placed = slicer.vtkMRMLMarkupsNode.PositionDefined
        return [index for index in range(count) if moving.GetNthControlPointPositionStatus(index) != placed]

    def _propose(self) -> None:
        start = partial(self._logic.startAudit, self._results.current, seed=self._ui.seedNumber.value)
        self._jobs.run(start, self._proposed)

    def _proposed(self, points: tuple[Any, Any]) -> None:
        self._ui.fixedLandmarksSelector.setCurrentNode(points[0])
        self._ui.movingLandmarksSelector.setCurrentNode(points[1])
        self._index = -1
        self._next()

    def _next(self) -> None:
        result, (fixed, moving), waiting = self._results.current, self._landmarks(), self._waiting()
        if not waiting:
            return
        self._index = next((index for index in waiting if index > self._index), waiting[0])
        views.hideLegendsAndContours(result)
        ras = tuple(fixed.GetNthControlPointPositionWorld(self._index))
        views.showInRow(
            views.LOWER_VIEWS, result.movingVolume, moving, self._logic.movingPosition(result, ras)
        )
        views.showInRow(views.UPPER_VIEWS, result.fixedVolume, fixed, ras)
        views.placePoint(moving, self._index)

    def _check(self, recalibrate: bool) -> None:
        result = self._results.current

        def finished(check: dict[str, Any]) -> None:
            views.showTable(result.landmarkTable)
            self._results.present(result)

        views.stopPlacing()
        start = partial(self._logic.startCheck, result, *self._landmarks(), recalibrate=recalibrate)
        self._jobs.run(start, finished)

    def _toggleRecalibration(self) -> None:
        result = self._results.current
        if "recalibration" in result.summary:
            start = partial(self._logic.startUndoRecalibration, result)
            self._jobs.run(start, lambda undone: self._results.present(result))
        else:
            self._check(recalibrate=True)
