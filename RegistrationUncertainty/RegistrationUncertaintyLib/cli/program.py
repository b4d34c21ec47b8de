"""Parsing, the progress bar, and the exit status."""

from __future__ import annotations

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import TextIO

from .. import __version__
from ..jobs.process import collect_seldom
from ..results.errors import InputError, UncertaintyError, explain
from ..results.settings import COMPILING, Progress
from . import assess, check, cohort, propagate, train
from .command import Parser

PROGRAM = "registration-uncertainty"


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one sub-command. Returns 0, 2 for bad input, 3 for a cohort with failed cases, or else 1."""
    collect_seldom()
    try:
        options = vars(build_parser().parse_args(arguments))
        with _stopping_cleanly(), _progress_bar() as progress:
            outcome = options.pop("run")(options, progress)
        for line in outcome.lines:
            _say(line, sys.stdout)
    except InputError as error:
        return _fail(str(error), 2)
    except KeyboardInterrupt:
        return _fail("Stopped on request; unfinished work was discarded.")
    except (MemoryError, OSError, UncertaintyError) as error:
        return _fail(explain(error))
    for warning in outcome.warnings:
        _say(f"Warning: {warning}", sys.stderr)
    return outcome.status


def build_parser() -> Parser:
    parser = Parser(
        prog=PROGRAM,
        description="Where an image registration is wrong, by how many millimetres, "
        "and what that does to contours and dose. Research software; not for clinical decisions.",
        epilog="Exit status: 0 success, 2 bad input, 3 a cohort in which some cases failed, 1 anything else.",
    )
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (assess, propagate, check, cohort, train):
        module.add_parser(commands)
    return parser


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Make a kill or a closed terminal unwind as Ctrl-C does, which ends children and removes scratch."""
    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # Under nohup a hang-up is ignored, and must stay so.
    fatal = [number for number in known if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def _progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        announce = cache(partial(print, f"{COMPILING}.", flush=True))
        yield lambda stage, done: announce() if stage == COMPILING else None
        return
    from tqdm import tqdm

    layout = "{percentage:3.0f}% |{bar:24}| {elapsed} {desc}"
    with tqdm(total=1.0, bar_format=layout, leave=False, dynamic_ncols=True) as bar:

        def show(stage: str, done: float) -> None:
            bar.n = min(done, 1.0)
            bar.set_description_str(_printable(stage))

        yield show


def _fail(message: str, status: int = 1) -> int:
    _say(f"Error: {message}", sys.stderr)
    return status


def _say(line: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    print(_printable(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def _printable(text: str) -> str:
    """One line, in which a name from a user's file cannot steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
