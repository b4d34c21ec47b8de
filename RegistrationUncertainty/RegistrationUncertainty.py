"""The Slicer module. Slicer finds these four classes by name; the work is in RegistrationUncertaintyLib."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

from RegistrationUncertaintyLib.panel import slicer_elastix
from RegistrationUncertaintyLib.panel.controls import choose
from RegistrationUncertaintyLib.panel.panel import Panel
from RegistrationUncertaintyLib.panel.sample_data import registerSampleData
from RegistrationUncertaintyLib.results.grid import RAS_TO_LPS
from RegistrationUncertaintyLib.results.phantom import Phantom, make_phantom
from RegistrationUncertaintyLib.results.probe import nearest
from RegistrationUncertaintyLib.scene import AssessmentLogic, nodes


class RegistrationUncertainty(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("Registration Uncertainty")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Registration")]
        # Not Elastix: the quick preset works without it.
        parent.dependencies = []
        parent.contributors = ["RegistrationUncertainty contributors"]
        parent.helpText = _(
            "Shows where a registration is wrong, by how many millimetres, and what that does to contours "
            "and dose. Choose the fixed and the moving volume, and press Apply. "
            "This is research software, not a medical device."
        )
        parent.acknowledgementText = _(
            "Uses elastix, through the SlicerElastix extension. "
            "The sample data are from the SPREAD study, as published with elastix."
        )
        slicer.app.connect("startupCompleted()", self._onStartup)

    def _onStartup(self) -> None:
        # Making a logic deletes the job folders that a crash left, even if the panel is never opened.
        RegistrationUncertaintyLogic()
        if hasattr(slicer.modules, "sampledata"):
            registerSampleData(self.resourcePath("Icons/RegistrationUncertainty.png"))


class RegistrationUncertaintyWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        super().setup()
        form = slicer.util.loadUI(self.resourcePath("UI/RegistrationUncertainty.ui"))
        self.layout.addWidget(form)
        self.ui = slicer.util.childWidgetVariables(form)
        form.setMRMLScene(slicer.mrmlScene)
        self.logic = RegistrationUncertaintyLogic()
        self.panel = Panel(self.ui, self.logic)

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.cleanup()


class RegistrationUncertaintyLogic(AssessmentLogic, ScriptedLoadableModuleLogic):
    """``AssessmentLogic`` on the application's scene, with SlicerElastix's executable.

    >>> result = RegistrationUncertaintyLogic().assess(fixedNode, movingNode, transformNode)
    >>> result.predictedErrorVolume, result.summary
    """

    def __init__(self) -> None:
        ScriptedLoadableModuleLogic.__init__(self)
        userData = qt.QStandardPaths.writableLocation(qt.QStandardPaths.AppLocalDataLocation)
        AssessmentLogic.__init__(self, slicer.mrmlScene, Path(userData) / "RegistrationUncertainty")

    def findElastix(self) -> str | None:
        return slicer_elastix.findExecutable()


class RegistrationUncertaintyTest(ScriptedLoadableModuleTest):
    """Drives the panel on a generated phantom. It needs no network and no elastix, and clears the scene."""

    def setUp(self) -> None:
        slicer.mrmlScene.Clear(0)

    def test_plantedErrorIsFoundAndProbabilitiesAreRight(self) -> None:
        phantom = make_phantom()
        result = self._assessInPanel(phantom)

        error, truth = nodes.volume_of(result.predictedErrorVolume).array, phantom.true_error.array
        tumour, organ = phantom.fixed_labels.array == 1, phantom.fixed_labels.array == 2
        self.assertLess(np.abs(error - truth)[tumour].mean(), 0.35 * truth[tumour].mean())
        self.assertLess(error[organ].mean(), 1.5)
        worst = np.array(result.worstRegions()[0].ras) * RAS_TO_LPS
        self.assertLess(np.linalg.norm(worst - phantom.failure), 15)

        points = phantom.fixed.grid.points()
        for label in (1, 2):
            probability = nearest(nodes.volume_of(result.fields.probabilityVolumes[str(label)]), points)
            structure = phantom.fixed_labels.array == label
            self.assertTrue(0 <= probability.min() <= probability.max() <= 1)
            self.assertAlmostEqual(probability.sum() / structure.sum(), 1, delta=0.2)
            self.assertGreater((probability[structure] >= 0.05).mean(), 0.9)
            # The Brier score per structure voxel. The tumour as the registration places it scores 0.7.
            self.assertLess(((probability - structure) ** 2).sum() / structure.sum(), 0.3)
        self.delayDisplay("Test passed")

    def _assessInPanel(self, phantom: Phantom) -> Any:
        scene, widget = slicer.mrmlScene, slicer.util.getModuleWidget("RegistrationUncertainty")
        self.assertEqual(widget.logic.missingPackages(), [], "Press Apply once to install these packages.")
        ui = widget.ui
        ui.fixedSelector.setCurrentNode(nodes.add_volume(scene, phantom.fixed, "Fixed"))
        ui.movingSelector.setCurrentNode(nodes.add_volume(scene, phantom.moving, "Moving"))
        ui.transformSelector.setCurrentNode(nodes.add_field(scene, phantom.registration, "Registration"))
        ui.labelsSelector.setCurrentNode(
            nodes.add_volume(scene, phantom.moving_labels, "Structures", labels=True)
        )
        ui.doseSelector.setCurrentNode(nodes.add_volume(scene, phantom.moving_dose, "Dose"))
        choose(ui.presetCombo, "quick")
        ui.applyButton.click()
        while not widget.panel.jobs.idle:
            slicer.app.processEvents()
            time.sleep(0.02)
        self.assertIsNotNone(widget.panel.results.current, "The job gave no result; see the error log.")
        return widget.panel.results.current
