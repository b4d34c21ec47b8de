"""The sub-commands that work on a finished result: ``check``, ``audit`` and ``report``."""

from typing import Any

import RegistrationUncertaintyLib as ru

from ..report.wording import check_lines, result_lines
from ..results.errors import InputError
from ..results.settings import Progress
from .command import Commands, Outcome, add_shared, report_line

_RESULT: dict[str, Any] = {"metavar": "DIR", "help": "a result folder that assess wrote"}


def add_parser(commands: Commands) -> None:
    check = commands.add_parser(
        "check",
        help="compare the prediction with landmarks, and recalibrate",
        description="Measure the error at landmark pairs, and set it beside the predicted error.",
    )
    check.add_argument("result", **_RESULT)
    check.add_argument("fixed_landmarks", nargs="?", metavar="FIXED", help="points in the fixed image")
    check.add_argument("moving_landmarks", nargs="?", metavar="MOVING", help="their matches, in that order")
    change = check.add_mutually_exclusive_group()
    change.add_argument("--recalibrate", action="store_true", help="fit this result's maps to the landmarks")
    change.add_argument("--undo-recalibration", action="store_true", help="restore the model's own maps")
    check.set_defaults(run=run_check)

    audit = commands.add_parser(
        "audit",
        help="propose points to match by hand",
        description="Propose distinctive points in the fixed image, spread over the region and over the "
        "range of predicted error. Place their matches in the moving image, then run check.",
    )
    audit.add_argument("result", **_RESULT)
    audit.add_argument("--count", type=int, metavar="N", help="how many points (default: 20)")
    add_shared(audit, "seed")
    audit.set_defaults(run=run_audit)

    report = commands.add_parser(
        "report",
        help="write a result's report again",
        description="Write report.html again. It holds no names or paths but those given here.",
    )
    report.add_argument("result", **_RESULT)
    report.add_argument(
        "--name",
        dest="names",
        nargs=2,
        action="append",
        metavar=("LABEL", "TEXT"),
        help="a line for the report's provenance, such as --name Case 'P07, week 3'; may be repeated",
    )
    report.set_defaults(run=run_report)


def run_check(options: dict[str, Any], progress: Progress) -> Outcome:
    result = ru.Result(options.pop("result"))
    report = report_line(result)
    if options == {"undo_recalibration": True}:
        ru.undo_recalibration(result, progress=progress)
        return Outcome(
            ["Restored the model's own maps.", *result_lines(result.summary), report], result.warnings
        )
    if "moving_landmarks" not in options or "undo_recalibration" in options:
        raise InputError("Give the fixed and the moving landmarks, or else only --undo-recalibration.")
    check = ru.check(result, **options, progress=progress)
    lines = check_lines(check)
    if "recalibrate" in options:
        lines += ["Recalibrated; --undo-recalibration restores the maps.", *result_lines(result.summary)]
    elif check["recalibration_helps"]:
        lines.append("Add --recalibrate to apply that to this result.")
    return Outcome([*lines, report], result.warnings)


def run_audit(options: dict[str, Any], progress: Progress) -> Outcome:
    from ..results.folder import AUDIT_POINTS

    result = ru.Result(options.pop("result"))
    points = ru.audit(result, **options)
    return Outcome(
        [
            f"Proposed {len(points)} points in the fixed image: {result.path / AUDIT_POINTS}",
            "Place their matches on the moving image, under no transform and in the same order.",
            "Then give both point files to check.",
        ]
    )


def run_report(options: dict[str, Any], progress: Progress) -> Outcome:
    return Outcome([f"Report: {ru.write_report(options['result'], names=dict(options.get('names', ())))}"])
