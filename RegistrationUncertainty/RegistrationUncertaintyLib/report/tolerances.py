"""The measures of AAPM TG-132. One that was not measured never passes, and no prediction stands in for it."""

from typing import NamedTuple

from ..results.folder import Result
from .markup import Markup, note, section, table, tag
from .wording import counted, mm, percent

_LEAST_DICE = 0.8
_OUTCOMES = {True: ("Passed", "correct"), False: ("Failed", "wrong"), None: ("Not measured", "unknown")}


class Measure(NamedTuple):
    """``passed`` is None when it was not measured; ``finding`` then says what measuring needs."""

    name: str
    tolerance: str
    finding: str
    passed: bool | None = None


def measures(result: Result) -> list[Measure]:
    grid, figures = result.predicted_error.grid, result.summary["statistics"]
    voxel = float(max(edge for edge, size in zip(grid.spacing, grid.shape, strict=True) if size > 1))
    one_voxel = f"within a voxel, {mm(voxel)}"
    landmarks = Measure("Landmark error", one_voxel, "needs landmark pairs; run check")
    if check := result.summary.get("check"):
        mean, largest = check["measured"]["mean_mm"], check["measured"]["max_mm"]
        finding = f"mean {mm(mean)}, largest {mm(largest)}, at {counted(check['count'], 'landmark')}"
        landmarks = landmarks._replace(finding=finding, passed=mean <= voxel)
    folded = figures["folded_share"] > 0 or figures["jacobian_min"] <= 0
    jacobian = f"{figures['jacobian_min']:.2f} to {figures['jacobian_max']:.2f}"
    jacobian += f"; {percent(figures['folded_share'])} folded" * folded
    return [
        landmarks,
        Measure("Jacobian determinant", "nowhere negative", jacobian, not folded),
        *_contour_measures(result, voxel, one_voxel),
        Measure("Consistency", one_voxel, "needs the registration in the other direction"),
    ]


def _contour_measures(result: Result, voxel: float, one_voxel: str) -> list[Measure]:
    """Each structure that is drawn on both images gets its own rows."""
    distance = Measure("Mean distance to agreement", one_voxel, "needs a structure drawn on both images")
    dice = distance._replace(name="Dice coefficient", tolerance=f"{_LEAST_DICE:.2f} or more")
    if not {"labels", "fixed_labels"} <= set(result.summary.get("fields", ())):
        return [distance, dice]
    from ..validation.contours import agreements  # It needs scipy, which is slow to import.

    rows = []
    for name, overlap, apart in agreements(result):
        rows += [
            distance._replace(finding=f"{name}: {mm(apart)}", passed=apart is not None and apart <= voxel),
            dice._replace(finding=f"{name}: {overlap:.2f}", passed=overlap >= _LEAST_DICE),
        ]
    unmatched = "no structure has one name in both label files"
    return rows or [distance._replace(finding=unmatched), dice._replace(finding=unmatched)]


def tolerances_section(result: Result) -> Markup:
    rows = []
    for measure in measures(result):
        outcome, level = _OUTCOMES[measure.passed]
        rows.append([*measure[:3], tag("span", outcome, class_=f"badge {level}")])
    return section(
        "AAPM TG-132 measures",
        table(["Measure", "Tolerance", "Finding", "Outcome"], rows, "words measures"),
        note(
            "Only measurements count here, never predictions. The voxel is the fixed image's longest edge, "
            "and the Jacobian is that of the assessed region, on the working grid. "
            "Landmarks pass by their mean."
        ),
    )
