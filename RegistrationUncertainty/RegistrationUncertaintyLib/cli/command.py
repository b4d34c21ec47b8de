"""What sub-commands have in common.

A sub-command's ``run`` gets only the options that the user typed, under the names of the Python
function's arguments. Every default is therefore written once, in that function. Nothing that
needs numpy is imported until a sub-command runs, so that ``--help`` answers at once.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

from ..results.errors import InputError
from ..results.settings import PRESETS

Commands: TypeAlias = "argparse._SubParsersAction[Parser]"

_SHARED: dict[str, dict[str, Any]] = {
    "preset": {
        "choices": PRESETS,
        "help": "quick: seconds, no elastix; standard (default): adds ensembles; paper: the 2016 recipe",
    },
    "parameters": {
        "nargs": "+",
        "metavar": "FILE",
        "help": "elastix parameter files for the new registration (default: linear, then B-spline)",
    },
    "moving_labels": {"metavar": "FILE", "help": "label map or segmentation on the moving image"},
    "moving_dose": {"metavar": "FILE", "help": "dose, or any other volume in the moving image's frame"},
    "class_limits": {
        "nargs": 2,
        "type": float,
        "metavar": ("POOR", "WRONG"),
        "help": "errors in mm at which these classes begin (default: 3 6, scaled for small animals)",
    },
    "model": {"metavar": "FILE", "help": "a model that train wrote, in place of the bundled one"},
    "cache": {"metavar": "DIR", "help": "keep each case's features here, and reuse them in later runs"},
    "elastix": {"metavar": "EXECUTABLE", "help": "the elastix to run (default: the one inside SimpleITK)"},
    "seed": {"type": int, "metavar": "N", "help": "one seed gives one result"},
    "threads": {"type": int, "metavar": "N", "help": "cores to use (default: all)"},
    "overwrite": {"action": "store_true", "help": "replace earlier output, once the new one is complete"},
}


class Parser(argparse.ArgumentParser):
    """Leaves out options that were not given, and reports a mistake like any other bad input."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(argument_default=argparse.SUPPRESS, allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help.")


@dataclass(frozen=True)
class Outcome:
    """``lines`` go to standard output and ``warnings`` to standard error."""

    lines: Sequence[str]
    warnings: Sequence[str] = ()
    status: int = 0


def report_line(result: Any) -> str:
    from ..results.folder import REPORT

    return f"Report: {result.path / REPORT}"


def add_shared(parser: Parser, *names: str) -> None:
    """Add options that mean the same in several sub-commands."""
    for name in names:
        parser.add_argument(f"--{name.replace('_', '-')}", **_SHARED[name])
