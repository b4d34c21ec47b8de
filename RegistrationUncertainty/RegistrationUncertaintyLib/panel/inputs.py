"""The Inputs and Advanced sections: what to assess, and training a model."""

from functools import partial
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from ..results.errors import InputError
from . import slicer_elastix
from .controls import askSavePath, onClick, setChoices, setNotice
from .jobs import JobRunner


class InputsSection:
    def __init__(self, ui: Any, logic: Any, jobs: JobRunner) -> None:
        self._ui, self._logic, self._jobs = ui, logic, jobs
        self._hasElastix = False
        self._registrations: list[tuple[str, str]] = []
        onClick(ui.trainButton, self._train)

    def lookForElastix(self) -> None:
        """The user may have changed SlicerElastix's executable or presets in its own module."""
        self._hasElastix = slicer_elastix.findExecutable() is not None
        self._registrations = []

    def refresh(self) -> None:
        ui = self._ui
        self._refreshPresets()
        self._refreshSegments()
        ui.poorLength.enabled = ui.wrongLength.enabled = ui.limitsCheck.checked
        chosen = ui.fixedSelector.currentNode() and ui.movingSelector.currentNode()
        ui.applyButton.enabled = self._jobs.idle and bool(chosen)
        material = ui.casesPath.currentPath or ui.trainingSelector.currentNode()
        ui.trainButton.enabled = self._jobs.idle and bool(material)

    def followTransform(self) -> None:
        """Choosing a transform means assessing it, between the volumes that it was made for."""
        ui = self._ui
        transform = ui.transformSelector.currentNode()
        if transform is None:
            return
        ui.transformRadio.checked = True
        volumes = self._logic.registeredVolumes(transform)
        for selector, volume in zip((ui.fixedSelector, ui.movingSelector), volumes, strict=True):
            if volume is not None:
                selector.setCurrentNode(volume)

    def arguments(self) -> dict[str, Any]:
        """For the logic's ``assess``."""
        ui = self._ui
        transform = ui.transformSelector.currentNode() if ui.transformRadio.checked else None
        if ui.transformRadio.checked and transform is None:
            raise InputError(_("No transform is selected; select one, or assess the current alignment."))
        register = ui.registerRadio.checked
        if register and not self._hasElastix:
            raise InputError(_("A new registration needs elastix; install the SlicerElastix extension."))
        return {
            "fixed": ui.fixedSelector.currentNode(),
            "moving": ui.movingSelector.currentNode(),
            "transform": transform,
            "register": register,
            "parameters": slicer_elastix.parameterFiles(ui.registrationCombo.currentData) if register else (),
            "fixedMask": ui.maskSelector.currentNode(),
            "maskSegment": ui.segmentCombo.currentData or None,
            "movingLabels": ui.labelsSelector.currentNode(),
            "movingDose": ui.doseSelector.currentNode(),
            "preset": ui.presetCombo.currentData or None,
            "model": ui.modelPath.currentPath or None,
            "classLimits": (ui.poorLength.value, ui.wrongLength.value) if ui.limitsCheck.checked else None,
            "seed": ui.seedNumber.value,
            "saveFeatures": ui.featuresCheck.checked,
        }

    def _refreshPresets(self) -> None:
        ui = self._ui
        presets = [
            ("standard", _("Standard: adds elastix ensembles")),
            ("quick", _("Quick: a first look, in seconds")),
            ("paper", _("Paper: the 2016 method, for comparison")),
        ]
        usable = [preset for preset in presets if self._hasElastix or preset[0] == "quick"]
        setChoices(ui.trainingPresetCombo, usable)
        ownModel = [("", _("Set by the model file under Advanced"))]
        setChoices(ui.presetCombo, ownModel if ui.modelPath.currentPath else usable)
        # SlicerElastix reads all its parameter files to list them, so wait until they are wanted.
        if self._hasElastix and ui.registerRadio.checked and not self._registrations:
            self._registrations = slicer_elastix.presets()
            setChoices(ui.registrationCombo, self._registrations)
        ui.registerRadio.enabled = self._hasElastix
        ui.registrationCombo.visible = self._hasElastix and ui.registerRadio.checked
        advice = _(
            "elastix was not found, so only the Quick preset is available. For the others, and for new "
            "registrations, install SlicerElastix from the Extensions Manager and restart Slicer."
        )
        setNotice(ui.elastixLabel, [] if self._hasElastix else [advice])

    def _refreshSegments(self) -> None:
        mask, choices = self._ui.maskSelector.currentNode(), []
        if mask is not None and mask.IsA("vtkMRMLSegmentationNode"):
            segments = mask.GetSegmentation()
            choices = [("", _("All segments"))]
            choices += [(key, segments.GetSegment(key).GetName()) for key in segments.GetSegmentIDs()]
        setChoices(self._ui.segmentCombo, choices)
        self._ui.segmentCombo.visible = bool(choices)

    def _train(self) -> None:
        ui = self._ui
        output = askSavePath(_("Save the model as"), "model.npz", _("Error models (*.npz)"))
        if not output:
            return
        volume = ui.trainingSelector.currentNode()
        start = partial(
            self._logic.startTrain,
            ui.casesPath.currentPath or None,
            output,
            preset=ui.trainingPresetCombo.currentData,
            volumes=[volume] if volume else [],
            seed=ui.seedNumber.value,
            overwrite=True,
        )
        self._jobs.run(start, self._trained, needsScene=False)

    def _trained(self, model: Path) -> None:
        self._ui.modelPath.currentPath = str(model)
        self._jobs.say(_("The model is saved, and Apply now uses it."))
