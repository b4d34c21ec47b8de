"""The report's comparison of measured and predicted error."""

import numpy as np

from ..results.folder import LANDMARKS, Result
from .markup import Markup, note, section, table, tag
from .plots import true_against_predicted
from .wording import Summary, check_lines, mm, number, percent

_ERRORS = {"Mean": "mean_mm", "Median": "median_mm", "95th percentile": "p95_mm", "Largest": "max_mm"}
_SCORES = (
    ("Mean absolute difference", "mae", mm),
    ("Covered by the 90% bound", "coverage", percent),
    ("In the right class", "accuracy", percent),
    ("Rank correlation", "spearman", number),
)


def landmarks_section(result: Result) -> str:
    check = result.summary.get("check")
    if check is None:
        return ""
    sentences = tag("p", " ".join(check_lines(check)))
    if check["scores"] is None:
        return section("Check against landmarks", sentences)
    with np.load(result.path / LANDMARKS) as stored:
        measured, predicted = (
            stored[key][np.isfinite(stored["predicted"])] for key in ("measured", "predicted")
        )
    plot = true_against_predicted(measured, predicted, result.summary["settings"]["class_limits"])
    errors = [
        [name, mm(check["measured"][key]), mm(check["predicted"][key])] for name, key in _ERRORS.items()
    ]
    tables = tag("div", table(["Error", "Measured", "Predicted"], errors), _scores(check))
    return section(
        "Check against landmarks",
        sentences,
        tag("div", tables, tag("figure", plot), class_="pair"),
        note(
            "Predicted means the model's own prediction, before any recalibration. Dots above the diagonal "
            "are worse than predicted. A measurement includes the error of placing the landmarks."
        ),
    )


def _scores(check: Summary) -> Markup:
    both = {"Model": check["scores"], "Leave-one-out": check["leave_one_out"]}
    columns = {title: scores for title, scores in both.items() if scores}
    rows = [[name, *(shown(scores[key]) for scores in columns.values())] for name, key, shown in _SCORES]
    return table(["Prediction", *columns], rows)
