"""The sub-command ``cohort``."""

from typing import Any

import RegistrationUncertaintyLib as ru

from ..results.settings import Progress
from .command import Commands, Outcome, add_shared


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser(
        "cohort",
        help="assess every case of a list",
        description="Assess every case of a list. A failed case does not stop the rest. "
        "A rerun skips what is finished and redoes what changed.",
    )
    parser.add_argument("cases", metavar="CASES.csv", help="columns: id, fixed, moving, transform, ...")
    parser.add_argument("-o", "--output", metavar="DIR", required=True, help="gets one result folder per id")
    add_shared(parser, "preset", "parameters", "class_limits", "model", "elastix", "seed")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--jobs", type=int, metavar="N", help="cases at a time (default: by cores and memory)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, as tcp://HOST:PORT")
    add_shared(parser, "threads")
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="also replace results and tables that no cohort wrote",
    )
    parser.set_defaults(run=run)


def run(options: dict[str, Any], progress: Progress) -> Outcome:
    cohort = ru.run_cohort(**options, progress=progress)
    warned = sum(bool(row["warnings"]) for row in cohort.rows)
    done = len(cohort.rows) - len(cohort.failed) - len(cohort.skipped)
    lines = [
        f"{done} assessed, {len(cohort.skipped)} already finished, {len(cohort.failed)} failed; "
        f"{warned} with warnings.",
        f"Table: {cohort.table}",
        f"Index: {cohort.index}",
    ]
    failures = [f"Case {case_id} failed: {reason}" for case_id, reason in cohort.failed.items()]
    return Outcome(lines, failures, 3 if failures else 0)
