"""The report's structure table and dose-volume bands."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..results.field_files import DVH_PLOT, DVH_TABLE
from ..results.folder import Result
from ..results.tables import read_table
from .markup import Markup, joined, note, section, swatch, table, tag
from .plots import dose_bands
from .wording import Summary, number, percent

_SOURCES = {
    "calibrated": "Intervals hold 90% of {hypotheses} fields drawn from the predicted error.",
    "ensemble": "Intervals hold 90% of the raw elastix ensemble, which is over-confident.",
    "walker": "The random walker gives no intervals for a whole structure.",
}
_BANDS = ("dose", "volume_low", "volume_median", "volume_high")
_CURVES_PER_PLOT = 12


def structures_section(result: Result) -> str:
    fields = result.summary.get("fields", {})
    if "labels" not in fields:
        return ""
    headings = ["Structure", "Volume, ml", "Expected Dice", "Mean error, mm", "95th perc., mm"]
    shares = ["correct", "undecided", "poor", "wrong", "not_assessed", "folded"]
    rows = [
        [
            _name(structure),
            _interval(structure["volume_ml"], structure["volume_low_ml"], structure["volume_high_ml"]),
            *(number(structure[key]) for key in ("expected_dice", "mean_error_mm", "p95_error_mm")),
            *(percent(structure[f"{share}_share"]) for share in shares),
        ]
        for structure in fields["labels"]["structures"]
    ]
    return section(
        "Structures",
        table([*headings, *(share.replace("_", " ").capitalize() for share in shares)], rows),
        note(_source(fields), " Expected Dice is a prediction for the plainly propagated contour."),
    )


def dose_section(result: Result) -> str:
    """Also writes the plot of all structures as a file of its own."""
    fields = result.summary.get("fields", {})
    if "dose_volume" not in fields:
        return ""
    structures = fields["dose_volume"]["structures"]
    bands = defaultdict(list)
    for row in read_table(result.path / DVH_TABLE):
        bands[row["id"]].append([float(row[key] or row["volume_median"]) for key in _BANDS])
    drawn = [structure for structure in structures if structure["id"] in bands]
    curves: list[Any] = [(s["name"], _colour(s), *np.transpose(bands[s["id"]])) for s in drawn]
    if curves:
        (result.path / DVH_PLOT).write_text(dose_bands(curves), "utf-8", "replace")
    starts = range(0, len(curves), _CURVES_PER_PLOT)
    rows = [
        [
            _name(structure),
            *(
                _interval(*(structure[key + end] for end in ("", "_low", "_high")))
                for key in ("dmean", "d95", "d2")
            ),
            percent(structure["unknown_share"]),
        ]
        for structure in structures
    ]
    return section(
        "Dose-volume bands",
        *(tag("figure", dose_bands(curves[start : start + _CURVES_PER_PLOT])) for start in starts),
        table(["Structure", "Dmean", "D95", "D2", "Dose unknown"], rows),
        note(
            _source(fields), " Doses are in the dose file's unit. Outside its grid they are unknown, not 0."
        ),
    )


def _source(fields: Summary) -> str:
    return _SOURCES[fields["sampling"]["source"]].format(**fields["sampling"])


def _name(structure: Summary) -> Markup:
    return joined([swatch(_colour(structure)), structure["name"]])


def _colour(structure: Summary) -> str:
    """The structure's own colour, darkened if it would not show on white paper."""
    colour: Sequence[float] = np.clip(structure["color"], 0, 1).tolist()
    scale = 255 * min(1, 0.75 / max(float(np.dot(colour, (0.3, 0.59, 0.11))), 0.01))
    return "#" + bytes(round(scale * part) for part in colour).hex()


def _interval(value: float | None, low: float | None, high: float | None) -> Markup:
    return joined([number(value), "" if low is None else tag("small", f"{number(low)} to {number(high)}")])
