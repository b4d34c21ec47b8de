"""Puts the sections together, and keeps them in step with the scene."""

from functools import partial
from typing import Any

import qt
import slicer
import vtk
from slicer.util import VTKObservationMixin

from .controls import onClick
from .fields import FieldsTab, ProbeTab
from .inputs import InputsSection
from .jobs import JobRunner
from .landmarks import CheckTab
from .results import ResultsSection
from .settings import Settings

# A result depends on the voxels, segments and transform chains of many nodes, and the console can make
# or delete one at any time. Looking again at this interval is simpler than observing them all.
REFRESH_MS = 300


class Panel(VTKObservationMixin):
    """``ui`` holds the Designer file's widgets by name."""

    def __init__(self, ui: Any, logic: Any) -> None:
        super().__init__()
        self._ui, self._logic = ui, logic
        self.jobs = JobRunner(ui, logic, self.refresh)
        self.results = ResultsSection(ui, logic, self.jobs)
        self._inputs = InputsSection(ui, logic, self.jobs)
        self._tabs = (
            FieldsTab(ui, logic, self.jobs, self.results),
            ProbeTab(ui, logic),
            CheckTab(ui, logic, self.jobs, self.results),
        )
        self._settings = Settings(ui, logic.getParameterNode, self.refresh)
        self._timer = qt.QTimer()
        self._timer.interval = REFRESH_MS
        self._timer.timeout.connect(self._onTimer)
        onClick(ui.applyButton, self._apply)
        onClick(ui.refinedButton, self._assessRefined)
        ui.transformSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._onTransformChosen)
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.StartCloseEvent, lambda caller, event: self.jobs.cancel())
        self.addObserver(scene, scene.EndCloseEvent, self._onSceneReplaced)
        self.addObserver(scene, scene.EndImportEvent, self._onSceneReplaced)
        self.addObserver(scene, scene.NodeAboutToBeRemovedEvent, self._onNodeLeaving)
        self._inputs.lookForElastix()
        self._settings.restore()

    def enter(self) -> None:
        self._inputs.lookForElastix()
        self.refresh()
        self._timer.start()

    def exit(self) -> None:
        """A running job goes on."""
        self._timer.stop()

    def cleanup(self) -> None:
        self.exit()
        self.jobs.cancel()
        self.removeObservers()

    def refresh(self) -> None:
        """Bring every control up to date. It changes nothing when called twice."""
        self._inputs.refresh()
        self.results.refresh()
        if result := self.results.current:
            for tab in self._tabs:
                tab.refresh(result)

    def _apply(self) -> None:
        self.jobs.run(partial(self._logic.startAssess, **self._inputs.arguments()), self._assessed)

    def _assessed(self, result: Any) -> None:
        self.results.present(result)
        self._settings.save()

    def _assessRefined(self) -> None:
        self._ui.transformSelector.setCurrentNode(self.results.current.refinedTransform)
        self._inputs.followTransform()
        self._apply()

    def _onTransformChosen(self) -> None:
        if self._settings.editable:
            self._inputs.followTransform()

    def _onTimer(self) -> None:
        # Loading a scene runs the event loop while its nodes are incomplete.
        if not slicer.mrmlScene.IsBatchProcessing():
            self.refresh()

    def _onSceneReplaced(self, caller: Any, event: str) -> None:
        self.jobs.say()
        self._settings.restore()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onNodeLeaving(self, caller: Any, event: str, node: Any) -> None:
        self._settings.deselect(node)
