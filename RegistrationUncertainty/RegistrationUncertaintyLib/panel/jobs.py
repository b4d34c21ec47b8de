"""Runs one job at a time behind the progress bar, and installs the worker's packages on first use."""

from collections.abc import Callable
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from ..scene.job import Job
from .controls import errorsInDialog, onClick, sceneIsSettled, setNotice

POLL_MS = 100


class JobRunner:
    def __init__(self, ui: Any, logic: Any, changed: Callable[[], None]) -> None:
        self._ui, self._logic, self._changed = ui, logic, changed
        self._finished: Callable[[Any], None]
        self.job: Job | None = None
        self._needsScene = True
        self._timer = qt.QTimer()
        self._timer.interval = POLL_MS
        self._timer.timeout.connect(self._poll)
        onClick(ui.cancelButton, self.cancel)
        ui.progressRow.visible = False
        self.say()

    @property
    def idle(self) -> bool:
        return self.job is None

    def run(self, start: Callable[[], Job], finished: Callable[[Any], None], needsScene: bool = True) -> None:
        """``finished`` gets the job's result, unless it fails or is cancelled."""
        self._needsScene = needsScene
        missing = self._logic.missingPackages()
        if not missing:
            self._start(start, finished)
        elif slicer.util.confirmOkCancelDisplay(
            _(
                "This module needs Python packages that Slicer lacks: {packages}.\n\n"
                "Download them now? They go into a folder of their own; Slicer's packages do not change."
            ).format(packages=", ".join(missing))
        ):
            self._start(self._logic.startInstallPackages, lambda installed: self._start(start, finished))

    def cancel(self) -> None:
        if self.job is not None:
            self.job.cancel()
            self._end()
            self.say(_("Cancelled."))
            self._changed()

    def leaveScene(self) -> None:
        """Training can take hours and writes only a file, so closing the scene does not end it."""
        if self._needsScene:
            self.cancel()

    def say(self, *lines: str) -> None:
        setNotice(self._ui.statusLabel, lines)

    def _start(self, start: Callable[[], Job], finished: Callable[[Any], None]) -> None:
        self.job, self._finished = start(), finished
        self._ui.progressBar.value = 0
        self._ui.progressRow.visible = True
        self._timer.start()
        self._changed()

    def _poll(self) -> None:
        job = self.job
        if job is None or not sceneIsSettled():
            return
        if not job.poll():
            self._ui.progressBar.value = round(100 * job.done)
            self.say(job.stage)
            return
        self._end()
        with errorsInDialog():
            if job.error is not None:
                raise job.error
            self._finished(job.result)
        self._changed()

    def _end(self) -> None:
        self._timer.stop()
        self.job = None
        self._ui.progressRow.visible = False
        self.say()
