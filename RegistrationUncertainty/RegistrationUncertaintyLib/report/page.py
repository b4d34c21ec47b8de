"""``report.html``: one page that needs no other file, and names no path or node unless asked to."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..results.colours import CLASS_COLOURS
from ..results.folder import REPORT, Result
from .landmarks import landmarks_section
from .markup import Markup, bullets, joined, note, section, swatch, table, tag, tiles, write_document
from .plots import error_histogram
from .regions import regions_section, sampled_errors
from .structures import dose_section, structures_section
from .tolerances import tolerances_section
from .wording import CLASSES, LIMITS, Summary, counted, mm, percent, verdict


def write_page(result: Result, names: Mapping[str, str] | None = None) -> Path:
    """Write the report of what the folder holds now. ``names`` are further lines of its provenance."""
    summary = result.summary
    return write_document(
        result.path / REPORT,
        "Registration uncertainty report",
        _verdict(summary),
        section("What this report cannot tell you", bullets(LIMITS)),
        _histogram(result),
        regions_section(result),
        structures_section(result),
        dose_section(result),
        landmarks_section(result),
        tolerances_section(result),
        _provenance(summary, names or {}),
    )


def class_bar(shares: Mapping[str, float]) -> Markup:
    """The quality classes side by side, each as wide as its share."""
    parts = [
        tag("span", style=f"flex:{100 * shares[name]:.3f};background:{CLASS_COLOURS[name]}", title=name)
        for name in CLASSES
        if shares[name]
    ]
    return tag("div", *parts, class_="bar")


def _verdict(summary: Summary) -> Markup:
    level, headline = verdict(summary)
    figures, (poor, wrong) = summary["statistics"], summary["settings"]["class_limits"]
    meanings = {
        "correct": f"under {poor:g} mm",
        "undecided": f"may reach {poor:g} mm",
        "poor": f"{poor:g} to {wrong:g} mm",
        "wrong": f"{wrong:g} mm or more",
    }
    key = [
        tag(
            "span",
            swatch(CLASS_COLOURS[name]),
            tag("b", f"{percent(figures['classes'][name])} {name}"),
            f", {text}",
        )
        for name, text in meanings.items()
    ]
    headlines = [
        (mm(figures["mean_mm"]), "mean predicted error"),
        (mm(figures["p95_mm"]), "95th percentile"),
        (mm(figures["max_mm"]), "largest"),
        (percent(figures["assessed_share"]), "of the fixed image assessed"),
    ]
    recalibrated = summary.get("recalibration")
    warnings = tag(
        "div", tag("h3", counted(len(summary["warnings"]), "warning")), bullets(summary["warnings"])
    )
    return joined(
        [
            tag("p", headline, class_=f"verdict {level}"),
            tag("div", warnings, class_="warnings") if summary["warnings"] else "",
            tiles(headlines),
            class_bar(figures["classes"]),
            tag("div", *key, class_="legend"),
            note(f"Recalibrated on {counted(recalibrated['count'], 'landmark')}.") if recalibrated else "",
        ]
    )


def _histogram(result: Result) -> Markup:
    errors, _ = sampled_errors(result)
    figures, limits = result.summary["statistics"], result.summary["settings"]["class_limits"]
    return section(
        "How the predicted error is distributed",
        tag("figure", error_histogram(errors[np.isfinite(errors)], figures["max_mm"], limits)),
        note(
            f"The median is {mm(figures['median_mm'])}, and the 90% bound averages "
            f"{mm(figures['mean_p90_mm'])}. Dashed lines are the class limits."
        ),
    )


def _provenance(summary: Summary, names: Mapping[str, str]) -> Markup:
    settings, elastix = summary["settings"], summary["elastix"]
    rows = [
        *([str(label), str(text)] for label, text in names.items()),
        ["Registration", "made for this assessment, with elastix" if settings["registered"] else "as given"],
        [
            "Preset",
            f"{settings['preset']}, seed {summary['seed']}, on {settings['working_spacing_mm']:g} mm voxels",
        ],
        ["Model", str(settings["model"])],
        ["elastix runs", f"{elastix['members']}, of which {elastix['failed']} failed"],
        *([role.replace("_", " ").capitalize(), _input(about)] for role, about in summary["inputs"].items()),
        ["Software", ", ".join(f"{name} {version}" for name, version in summary["versions"].items())],
    ]
    return section("Provenance", table([], rows, "words"))


def _input(about: Summary) -> Markup:
    size = " × ".join(map(str, about.get("shape", ())))
    spacing = " × ".join(f"{edge:.3g}" for edge in about.get("spacing_mm", ()))
    checksum = tag("code", f"SHA-256 {about['sha256']}")
    return joined([tag("div", f"{size} voxels of {spacing} mm") if size else "", checksum])
