"""The Results section: which result and map are shown, the warnings, the worst regions, and saving."""

from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from ..results.tables import safe_name
from . import sentences, views
from .controls import askFolder, askSavePath, choose, onClick, setChoices, setNotice
from .jobs import JobRunner


class ResultsSection:
    def __init__(self, ui: Any, logic: Any, jobs: JobRunner) -> None:
        self._ui, self._logic, self._jobs = ui, logic, jobs
        self._regions: list[str] = []
        # Only the user's choice changes the views; reopening a scene leaves them as they were saved.
        ui.resultCombo.connect("activated(int)", self.show)
        ui.layerCombo.connect("activated(int)", self.show)
        ui.regionList.connect("itemClicked(QListWidgetItem*)", self._jump)
        ui.regionList.connect("currentRowChanged(int)", self._jump)
        onClick(ui.reportButton, self._saveReport)
        onClick(ui.exportButton, self._export)

    @property
    def current(self) -> Any:
        """The chosen assessment, or None."""
        chosen = self._ui.resultCombo.currentData
        return next((result for result in self._logic.results() if result.node.GetID() == chosen), None)

    def refresh(self) -> None:
        ui = self._ui
        newestFirst = reversed(self._logic.results())
        setChoices(ui.resultCombo, [(result.node.GetID(), result.name) for result in newestFirst])
        result = self.current
        ui.resultsSection.visible = result is not None
        self._refreshWarnings(result)
        if result is None:
            return
        setNotice(ui.summaryLabel, sentences.overview(result.summary))
        setChoices(ui.layerCombo, [(layer.key, layer.title) for layer in result.layers()])
        self._refreshRegions(result)
        ui.reportButton.enabled = ui.exportButton.enabled = self._jobs.idle
        ui.refinedButton.enabled = self._jobs.idle and result.refinedTransform is not None

    def present(self, result: Any, layerKey: str = "error") -> None:
        """Choose a result and one of its maps, and show that."""
        for combo, key in ((self._ui.resultCombo, result.node.GetID()), (self._ui.layerCombo, layerKey)):
            self.refresh()
            choose(combo, key)
        self.show()

    def show(self) -> None:
        if (result := self.current) and (layerKey := self._ui.layerCombo.currentData):
            with views.fittingNewBackgrounds():
                self._logic.show(result, layerKey, self._ui.opacitySlider.value / 100)

    def _refreshWarnings(self, result: Any) -> None:
        reasons = result.staleReasons() if result else []
        stale = _("This result is out of date. Press Apply to assess again.")
        setNotice(self._ui.staleLabel, [stale, *reasons] if reasons else [])
        warnings = (result.warnings if result else []) + self._logic.unreadableResults()
        setNotice(self._ui.warningsLabel, [_("Warning: {text}").format(text=text) for text in warnings])

    def _refreshRegions(self, result: Any) -> None:
        regions = enumerate(result.worstRegions(), start=1)
        rows = [sentences.region(number, region.peakMm, region.volumeMl) for number, region in regions]
        if rows != self._regions:
            self._regions = rows
            self._ui.regionList.clear()
            self._ui.regionList.addItems(rows)
        self._ui.regionList.visible = bool(rows)
        self._ui.regionsLabel.text = (
            _("Click a region to see it in the slice views.")
            if rows
            else _("No region is predicted poor or wrong.")
        )

    def _jump(self) -> None:
        row, result = self._ui.regionList.currentRow, self.current
        if result and 0 <= row < len(regions := result.worstRegions()):
            self._logic.jumpTo(regions[row].ras)

    def _saveReport(self) -> None:
        if path := askSavePath(_("Save the report as"), "report.html", _("Web pages (*.html)")):
            names = self._ui.namesCheck.checked
            start = partial(self._logic.startSaveReport, self.current, path, includeNames=names)
            self._jobs.run(start, self._openReport)

    def _openReport(self, path: Path) -> None:
        self._jobs.say(_("The report is saved as {path}.").format(path=path))
        qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))

    def _export(self) -> None:
        if parent := askFolder(_("Export the result into")):
            name = safe_name(self.current.name)
            choices = (Path(parent, f"{name}-{number}" if number > 1 else name) for number in count(1))
            folder = next(folder for folder in choices if not folder.exists())
            self._logic.exportResult(self.current, folder)
            self._jobs.say(_("The files are in {path}.").format(path=folder))
