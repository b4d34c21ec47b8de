"""Child processes of the application: the worker, and pip.

Their output goes to files, because a pipe that nobody reads would block them.
"""

from __future__ import annotations

import json
import logging
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..results.errors import InputError, UncertaintyError
from ..results.messages import MESSAGES, as_line
from ..results.staging import scratch_folder
from .job import Status, Steps

# Slicer's launcher puts its own packages in front of PYTHONPATH, so ours are passed as arguments.
_START_WORKER = (
    "import sys; sys.path[:0] = sys.argv[3:]; "
    "from RegistrationUncertaintyLib.jobs.worker import main; main(*sys.argv[1:3])"
)
_OUR_PATH = Path(__file__).parents[2]
_LOG = "log.txt"


@contextmanager
def running_python(arguments: Sequence[str | Path], folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    """This Python in a child process, which keeps its log and its temporary files in ``folder``.

    Leaving the block ends the child and all its descendants.
    """
    with (folder / _LOG).open("ab") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", *arguments],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env={**os.environ, "TMPDIR": str(folder), "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"},
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    try:
        yield process
    finally:
        _end_tree(process)


def log_lines(folder: Path) -> list[str]:
    lines = (folder / _LOG).read_text(encoding="utf-8", errors="replace").splitlines()
    return [line.strip() for line in lines if line.strip()]


@dataclass
class Worker:
    """A process that makes one call of the public API. ``folder`` is owner-only, and goes when it does."""

    process: subprocess.Popen[bytes]
    folder: Path
    _names: dict[Path, str] = field(default_factory=dict)

    def file(self, name: str, shown_as: str) -> Path:
        """A path in the folder. Error messages call it ``shown_as``, since it is gone when they are read."""
        self._names[self.folder / name] = shown_as
        return self.folder / name

    def send(self, **arguments: Any) -> None:
        assert self.process.stdin
        # A worker that died while importing has closed the pipe; its log says why.
        with suppress(OSError):
            self.process.stdin.write(as_line(arguments))
            self.process.stdin.flush()

    def answer(self) -> Steps[Any]:
        """The function's return value, as JSON gives it back."""
        latest: dict[str, Any] = {"stage": "Starting", "done": 0.0}
        with (self.folder / MESSAGES).open("a+b") as messages:
            messages.seek(0)
            unread, ended = b"", False
            while not ended:
                yield Status(latest["stage"], latest["done"], self.process.pid)
                ended = self.process.poll() is not None
                *lines, unread = (unread + messages.read()).split(b"\n")
                for line in lines:
                    latest.update(json.loads(line))
        if "value" not in latest:
            raise self._failure(latest)
        return latest["value"]

    def _failure(self, latest: dict[str, Any]) -> UncertaintyError:
        if log := log_lines(self.folder):
            logging.info("The worker's log:\n%s", "\n".join(log))
        message = latest.get("error") or (
            f"The worker stopped unexpectedly with status {self.process.returncode}; "
            "it may have run out of memory, so close other programs or crop the images."
        )
        for path, name in self._names.items():
            message = message.replace(str(path), f"'{name}'")
        return (InputError if latest.get("bad_input") else UncertaintyError)(message)


@contextmanager
def started_worker(function: str, packages: Path | None) -> Iterator[Worker]:
    """Start a worker for a function of the public API. It imports while its inputs are written."""
    paths = [_OUR_PATH] if packages is None else [packages, _OUR_PATH]
    with (
        scratch_folder() as folder,
        running_python(["-c", _START_WORKER, folder, function, *paths], folder) as process,
    ):
        yield Worker(process, folder)


def _end_tree(process: subprocess.Popen[bytes]) -> None:
    """PythonSlicer is only a launcher, so killing it alone would leave the interpreter running."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    elif process.poll() is None:
        command = ["taskkill", "/F", "/T", "/PID", str(process.pid)]
        subprocess.run(command, capture_output=True, creationflags=subprocess.CREATE_NO_WINDOW)
    process.wait()
    assert process.stdin
    with suppress(OSError):
        process.stdin.close()
