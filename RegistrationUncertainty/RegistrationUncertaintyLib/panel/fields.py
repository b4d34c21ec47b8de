"""The tabs that carry structures and dose through a result, and probe one point of it."""

from functools import partial
from typing import Any

import slicer
from slicer.i18n import tr as _

from ..results.errors import UncertaintyError
from . import sentences, views
from .controls import onClick, setChoices, setNotice
from .jobs import JobRunner
from .results import ResultsSection

PROBE_REFERENCE = "probePoint"


class FieldsTab:
    def __init__(self, ui: Any, logic: Any, jobs: JobRunner, results: ResultsSection) -> None:
        self._ui, self._logic, self._jobs, self._results = ui, logic, jobs, results
        onClick(ui.propagateButton, self._propagate)
        onClick(ui.structureTableButton, lambda: views.showTable(results.current.fields.structureTable))
        onClick(ui.doseTableButton, lambda: views.showTable(results.current.fields.doseTable))
        onClick(ui.doseChartButton, lambda: views.showChart(results.current.fields.doseVolumeChart))

    def refresh(self, result: Any) -> None:
        ui, fields = self._ui, result.fields
        sources = [("calibrated", _("Calibrated samples (recommended)")), ("walker", _("Raw random walker"))]
        if result.summary["settings"]["preset"] != "quick":
            sources.append(("ensemble", _("Raw elastix ensemble")))
        setChoices(ui.sourceCombo, sources)
        ui.propagateButton.enabled = self._jobs.idle and any(self._carried().values())
        ui.structureTableButton.enabled = fields.structureTable is not None
        ui.doseTableButton.enabled = fields.doseTable is not None
        ui.doseChartButton.enabled = fields.doseVolumeChart is not None

    def _carried(self) -> dict[str, Any]:
        return {
            "movingLabels": self._ui.labelsSelector.currentNode(),
            "movingDose": self._ui.doseSelector.currentNode(),
            "fixedLabels": self._ui.fixedLabelsSelector.currentNode(),
            "movingPoints": self._ui.pointsSelector.currentNode(),
            "intensity": self._ui.intensityCheck.checked,
        }

    def _propagate(self) -> None:
        result, source = self._results.current, self._ui.sourceCombo.currentData

        def finished(fields: Any) -> None:
            self._results.present(result, self._ui.layerCombo.currentData)
            self._jobs.say(_("Propagated. The new maps are listed under Show."))

        self._jobs.run(
            partial(self._logic.startPropagate, result, source=source, **self._carried()), finished
        )


class ProbeTab:
    """The probe is a point list with one point. Dragging it updates the figures and the histogram."""

    def __init__(self, ui: Any, logic: Any) -> None:
        self._ui, self._logic = ui, logic
        self._probed: Any = None
        self._chartWanted = False
        onClick(ui.probeButton, self._place)

    def refresh(self, result: Any) -> None:
        probe = self._logic.getParameterNode().GetNodeReference(PROBE_REFERENCE)
        placed = probe is not None and probe.GetNumberOfDefinedControlPoints() > 0
        ras = tuple(probe.GetNthControlPointPositionWorld(0)) if placed else None
        if (result, result.summary, ras) == self._probed:
            return
        self._probed = result, result.summary, ras
        if ras is None:
            setNotice(self._ui.probeLabel, [_("Press the button, then click in a slice view.")])
            return
        try:
            setNotice(self._ui.probeLabel, sentences.probed(self._logic.probe(result, ras)))
        except UncertaintyError as error:
            setNotice(self._ui.probeLabel, [str(error)])
        if self._chartWanted and result.probeChart is not None:
            self._chartWanted = False
            views.showChart(result.probeChart)

    def _place(self) -> None:
        settings = self._logic.getParameterNode()
        probe = settings.GetNodeReference(PROBE_REFERENCE)
        if probe is None:
            probe = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", _("Probe"))
            probe.CreateDefaultDisplayNodes()
            settings.SetNodeReferenceID(PROBE_REFERENCE, probe.GetID())
        probe.RemoveAllControlPoints()
        self._chartWanted = True
        views.placePoint(probe, 0)
