"""What each preset measures. A model stores its design, and is only ever used with it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..elastix.residual import Recipe
from ..posteriors.ensembles import Ensemble
from .pooling import feature_name

GROUPS = {
    "patch": ("patch_distance", "patch_correlation"),
    "distance": ("search_distance", "far_distance", "near_distance"),
    "agreement": ("disagreement", "inconsistency", "correction", "roughness", "walker_spread", "on_border"),
    "cost": ("cost_assessed", "cost_found", "cost_gain", "distinctness", "far_advantage", "implausibility"),
    "image": ("structure", "unseen"),
    "jacobian": ("jacobian",),
    "mind": ("mind_sparse", "mind_cube"),
    "linear": ("std_t", "bias_t", "cvh"),
    "assessed": ("std_t_hub", "bias_t_hub"),
    "search": ("std_t_search", "bias_t_search"),
    "vote": ("ensemble_share", "ensemble_advantage", "dissent_t", "dissent_t_search", "dissent_ensembles"),
}
"""Mother features by group. "linear", "assessed" and "search" are those of the ensemble with that start."""

_SEARCH_GROUPS = ("patch", "distance", "agreement", "cost", "image", "jacobian")


def is_length(mother: str) -> bool:
    lengths = {"patch_distance", *GROUPS["distance"], *GROUPS["agreement"]} - {"on_border"}
    return mother in lengths or mother.startswith(("std_", "bias_", "dissent_"))


@dataclass(frozen=True)
class Design:
    """Boxes are in nominal mm. With ``voxelwise``, features are pooled from working voxels, not nodes."""

    groups: tuple[str, ...]
    ensembles: tuple[Ensemble, ...] = ()
    mean_boxes: tuple[int, ...] = (6, 18, 42)
    max_boxes: tuple[int, ...] = (18,)
    voxelwise: bool = False

    def feature_names(self, group: str) -> list[str]:
        boxes = [("mean", box) for box in self.mean_boxes] + [("max", box) for box in self.max_boxes]
        return [feature_name(mother, *box) for mother in GROUPS[group] for box in boxes]

    def ensembles_behind(self, group: str) -> tuple[Ensemble, ...]:
        voted = group in ("patch", "vote") and "vote" in self.groups
        return tuple(ensemble for ensemble in self.ensembles if voted or group == ensemble.start)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Design:
        """The inverse of ``dataclasses.asdict``."""
        ensembles = [Ensemble(e["start"], e["members"], Recipe(**e["recipe"])) for e in stored["ensembles"]]
        lists = {key: tuple(stored[key]) for key in ("groups", "mean_boxes", "max_boxes")}
        return cls(ensembles=tuple(ensembles), voxelwise=stored["voxelwise"], **lists)


DESIGNS = {
    "quick": Design(_SEARCH_GROUPS),
    "standard": Design(
        (*_SEARCH_GROUPS, "linear", "search", "vote"),
        (
            Ensemble("linear", 4, Recipe(detail_mm=6)),
            Ensemble("search", 4, Recipe(levels=2, detail_mm=3)),
        ),
    ),
    "paper": Design(
        ("linear", "assessed", "jacobian", "mind"),
        (
            Ensemble("linear", 20, Recipe()),
            Ensemble("assessed", 20, Recipe(levels=1)),
        ),
        mean_boxes=tuple(range(2, 61, 2)),
        max_boxes=tuple(range(2, 61, 2)),
        voxelwise=True,
    ),
}
