"""A cohort's table and index page: failed cases first, then the rest from worst to best."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..report.markup import joined, note, section, swatch, table, tag, tiles, write_document
from ..report.page import class_bar
from ..report.wording import CLASSES, LIMITS, Summary, counted, number, percent, verdict
from ..results.colours import CLASS_COLOURS
from ..results.folder import REPORT

Row = dict[str, Any]

_FIGURES = ("mean_mm", "median_mm", "p95_mm", "max_mm", "assessed_share", "folded_share")
_COLUMNS = (
    *("id", "status", "verdict"),
    *_FIGURES,
    *(f"{name}_share" for name in CLASSES),
    *("wrong_everywhere", "measured_mean_mm", "warnings", "error", "report"),
)
_BADGES = {"correct": "correct", "undecided": "undecided", "poor": "some poor", "wrong": "some wrong"}


def failed_row(case_id: str, reason: str) -> Row:
    return dict.fromkeys(_COLUMNS) | {"id": case_id, "status": "failed", "error": reason}


def result_row(case_id: str, folder_name: str, summary: Summary) -> Row:
    figures = summary["statistics"]
    return dict.fromkeys(_COLUMNS) | {
        "id": case_id,
        "status": "assessed",
        "verdict": verdict(summary).level,
        **{name: figures[name] for name in _FIGURES},
        **{f"{name}_share": figures["classes"][name] for name in CLASSES},
        "wrong_everywhere": summary["wrong_everywhere"],
        "measured_mean_mm": summary["check"]["measured"]["mean_mm"] if "check" in summary else None,
        "warnings": " ".join(summary["warnings"]),
        "report": f"{folder_name}/{REPORT}",
    }


def worst_first(rows: Sequence[Row]) -> list[Row]:
    """Ties keep their order."""

    def badness(row: Row) -> tuple[float, ...]:
        return (2,) if row["status"] == "failed" else (row["wrong_everywhere"], row["p95_mm"], row["mean_mm"])

    return sorted(rows, key=badness, reverse=True)


def write_index(path: Path, rows: Sequence[Row]) -> Path:
    failed = [[row["id"], row["error"]] for row in rows if row["status"] == "failed"]
    assessed = [row for row in rows if row["status"] != "failed"]
    warned = [[row["id"], row["warnings"]] for row in assessed if row["warnings"]]
    headlines = [
        (len(assessed), f"of {counted(len(rows), 'case')} assessed"),
        (len(failed), "failed"),
        (sum(row["verdict"] == "wrong" for row in assessed), "wrong at least in places"),
        (len(warned), "with warnings"),
    ]
    headings = [
        "Case",
        "Verdict",
        "Mean, mm",
        "95th perc., mm",
        "Largest, mm",
        "Wrong",
        "Assessed",
        "Classes",
    ]
    key = tag("div", *(tag("span", swatch(CLASS_COLOURS[name]), name) for name in CLASSES), class_="legend")
    return write_document(
        path,
        "Registration uncertainty of a cohort",
        tiles((str(count), label) for count, label in headlines),
        section("Failed cases", table([], failed, "words")) if failed else "",
        section(
            "Predicted error, worst first",
            key,
            table(headings, map(_cells, assessed)),
            note("Ordered by the 95th percentile, after any case that looks wrong everywhere."),
            note(LIMITS[0], " ", LIMITS[-1]),
        ),
        section("Warnings", table([], warned, "words")) if warned else "",
    )


def _cells(row: Mapping[str, Any]) -> list[str]:
    badge = "wrong everywhere" if row["wrong_everywhere"] else _BADGES[row["verdict"]]
    return [
        tag("a", row["id"], href=quote(row["report"])),
        joined(["⚠ " * bool(row["warnings"]), tag("span", badge, class_=f"badge {row['verdict']}")]),
        *(number(row[name]) for name in ("mean_mm", "p95_mm", "max_mm")),
        percent(row["wrong_share"]),
        percent(row["assessed_share"]),
        class_bar({name: row[f"{name}_share"] for name in CLASSES}),
    ]
