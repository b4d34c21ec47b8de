"""The ``propagate`` command."""

from typing import Any

import RegistrationUncertaintyLib as ru

from ..results.field_files import SAMPLES, SOURCES
from ..results.settings import Progress
from .command import Commands, Outcome, add_shared

_SHOWN = 12


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser(
        "propagate",
        help="carry an assessment's uncertainty to labels, dose, intensities and points",
        description="Add ensemble fields to a result folder, without registering again. An input replaces "
        "the earlier one of its kind, and the others are kept. With no input, all are propagated again.",
    )
    parser.add_argument("result", metavar="DIR", help="a folder that assess wrote")
    add_shared(parser, "moving_labels", "moving_dose")
    parser.add_argument(
        "--fixed-labels",
        metavar="FILE",
        help="structures on the fixed image, to measure the dose in and to compare with the moving labels",
    )
    parser.add_argument("--intensity", action="store_true", help="the registered intensity's distribution")
    parser.add_argument(
        "--threshold", type=float, metavar="VALUE", help="also the probability of at least this intensity"
    )
    parser.add_argument(
        "--moving-points",
        metavar="FILE",
        help="points, a curve, fibre tracts or a surface on the moving image",
    )
    parser.add_argument(
        "--source",
        choices=SOURCES,
        help="calibrated samples (default), or a raw and over-confident posterior",
    )
    parser.add_argument("--samples", type=int, metavar="N", help=f"calibrated fields (default: {SAMPLES})")
    add_shared(parser, "seed", "threads")
    parser.set_defaults(run=run)


def run(options: dict[str, Any], progress: Progress) -> Outcome:
    result = ru.propagate(**options, progress=progress)
    fields = result.summary["fields"]
    lines = []
    for part, figure, unit in (("labels", "volume", "_ml"), ("dose_volume", "dmean", "")):
        rows = fields.get(part, {}).get("structures", [])
        lines += [_line(row, figure, unit) for row in rows[:_SHOWN]]
        lines += [f"… and {len(rows) - _SHOWN} more structures"] * (len(rows) > _SHOWN)
    if "points" in fields:
        lines.append("{located} of {count} points lie in the assessed region.".format(**fields["points"]))
    lines.append(f"Fields from the {fields['sampling']['source']} source are in {result.path}")
    return Outcome(lines, result.warnings)


def _line(row: dict[str, Any], figure: str, unit: str) -> str:
    value, low, high = (row[f"{figure}{end}{unit}"] for end in ("", "_low", "_high"))
    text = "unknown" if value is None else f"{value:.4g}{unit.replace('_', ' ')}"
    text += "" if low is None else f" (90%: {low:.4g} to {high:.4g})"
    # As a literal, a name cannot send control characters to the terminal.
    return f"{row['name']!r}: {figure.capitalize()} {text}"
