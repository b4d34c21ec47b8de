"""What a Slicer user gets back. These objects hold no data; they read the scene each time."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..results.grid import RAS_TO_LPS
from .frames import parents
from .inputs import Inputs
from .load import maps_of
from .nodes import ROLE, Node, is_present
from .routes import Route
from .state import State, folder_item, input_of, outputs

_STALE = " (stale)"


class Layer(NamedTuple):
    """A map that ``AssessmentLogic.show`` can put over the fixed volume."""

    key: str
    title: str
    node: Node


class Region(NamedTuple):
    """A connected region of large predicted error. ``ras`` is its peak, in world coordinates."""

    ras: tuple[float, ...]
    peakMm: float
    volumeMl: float


def _output(role: str, doc: str) -> Any:
    return property(lambda self: outputs(self.node).get(role), doc=doc)


def _input(role: str, doc: str) -> Any:
    return property(lambda self: input_of(self.node, role), doc=doc)


@dataclass(frozen=True)
class Fields:
    """The ensemble fields of an assessment, on the fixed volume. What was not propagated is None."""

    node: Node

    mostLikelyLabels = _output("most_likely_labels", "Segmentation with the moving ids, names and colours.")
    contours = _output("contours", "Segmentation with each structure's 5%, 50% and 95% contour.")
    structureTable = _output("table/structures", "Volume, Dice, error and classes for each structure.")
    doseMeanVolume = _output("dose_mean", "In the dose's units; NaN where unknown.")
    doseStdVolume = _output("dose_std", "In the dose's units; NaN where unknown.")
    doseTable = _output("table/dose", "Dmean, D95 and D2 with their 90% intervals.")
    doseVolumeTable = _output("dose_volume/table", "Percent of each structure that gets at least each dose.")
    doseVolumeChart = _output("dose_volume/chart", "Plot chart of the dose-volume bands.")
    points = _output("points/mean", "Mean positions: a point list, or a model for a curve or a model.")
    pointSamples = _output("points/samples", "A model of the positions under every hypothesis.")
    pointTable = _output("table/points", "Each point's mean position and covariance, in LPS mm.")

    @property
    def probabilityVolumes(self) -> dict[str, Node]:
        """By segment id, or by label value as text."""
        nodes = outputs(self.node).items()
        return {role.partition("/")[2]: node for role, node in nodes if role.startswith("probability/")}


@dataclass(frozen=True)
class Assessment:
    """A result in a scene. ``node`` carries its state, and the other nodes share that node's folder."""

    node: Node

    fixedVolume = _input("fixed", "The fixed volume.")
    movingVolume = _input("moving", "The moving volume.")
    transform = _input("transform", "The chosen or the new registration; None for the current alignment.")
    refinedTransform = _output("refined_transform", "The second opinion, to put the moving volume under.")
    predictedErrorVolume = _output("error", "mm, on the fixed grid; NaN where not assessed.")
    errorP90Volume = _output("p90", "The pointwise 90th percentile of the error, likewise.")
    qualityLabelmap = _output("quality", "0 not assessed, 1 correct, 2 poor, 3 wrong, 4 undecided.")
    landmarkTable = _output("table/landmarks", "Measured beside predicted error, after a check.")
    probeChart = _output("probe/chart", "The intensity histogram of the last probe.")

    @property
    def folderItem(self) -> int:
        """The subject hierarchy folder."""
        return folder_item(self.node)

    @property
    def name(self) -> str:
        return self.node.GetName().removesuffix(" state")

    @property
    def summary(self) -> dict[str, Any]:
        """The content of ``summary.json``. Its positions are LPS, in the fixed volume's own coordinates."""
        return State(self.node).summary

    @property
    def warnings(self) -> list[str]:
        state = State(self.node)
        return state.warnings + state.notes["warnings"]

    @property
    def fields(self) -> Fields:
        return Fields(self.node)

    def layers(self) -> list[Layer]:
        nodes = outputs(self.node)
        return [Layer(key, title, nodes[key]) for key, title, _ in maps_of(State(self.node)) if key in nodes]

    def worstRegions(self) -> list[Region]:
        """Worst first."""
        toWorld = Route.between(parents(self.node), [])
        return [
            Region(
                tuple((toWorld(np.array(region["position_lps"])) * RAS_TO_LPS).tolist()),
                region["peak_mm"],
                region["volume_ml"],
            )
            for region in self.summary["worst_regions"]
        ]

    def staleReasons(self) -> list[str]:
        """A sentence for each input that has changed since; also marks or unmarks the folder's name."""
        if not is_present(self.node):
            return ["The result was removed from the scene."]
        notes = State(self.node).notes
        reasons = list(Inputs.of(self.node, notes).changes(self.node, notes).values())
        tree = self.node.GetScene().GetSubjectHierarchyNode()
        if tree.GetItemAttribute(self.folderItem, ROLE):
            name = tree.GetItemName(self.folderItem).removesuffix(_STALE)
            tree.SetItemName(self.folderItem, name + _STALE * bool(reasons))
        return reasons
