"""Puts the sections together, and keeps them in step with the scene."""

from functools import partial
from typing import Any

import qt
import slicer
import vtk
from slicer.util import VTKObservationMixin

from .controls import onClick, sceneIsSettled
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
        self._transform: Any = None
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
        ui.opacitySlider.connect("valueChanged(int)", self._onOpacityChosen)
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.StartCloseEvent, self._onSceneClosing)
        self.addObserver(scene, scene.StartImportEvent, lambda caller, event: self._settings.suspend())
        for event in (scene.EndCloseEvent, scene.EndImportEvent):
            # After the selectors, which rebuild their lists on the same events.
            self.addObserver(scene, event, self._onSceneReplaced, priority=-1.0)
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
        # The selector also signals when its node is renamed.
        before, self._transform = self._transform, self._ui.transformSelector.currentNode()
        if self._settings.editable and self._transform is not before:
            self._inputs.followTransform()

    def _onOpacityChosen(self) -> None:
        if self._settings.editable:
            self.results.show()

    def _onTimer(self) -> None:
        if sceneIsSettled():
            self.refresh()

    def _onSceneClosing(self, caller: Any, event: str) -> None:
        self._settings.suspend()
        self.jobs.leaveScene()

    def _onSceneReplaced(self, caller: Any, event: str) -> None:
        self.jobs.say()
        self._inputs.lookForElastix()
        self._settings.restore()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onNodeLeaving(self, caller: Any, event: str, node: Any) -> None:
        self._settings.deselect(node)
