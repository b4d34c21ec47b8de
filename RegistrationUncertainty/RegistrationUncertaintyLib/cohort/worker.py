"""Cases run in child processes, so that a crash ends one case and not the cohort.

A child reads a job per line of standard input and answers each with a line, both in JSON. It serves
many cases, because loading the engine takes a good part of a quick one. When its input ends, it drops
the case in hand and exits, so it never outlives its parent.
"""

from __future__ import annotations

import json
import os
import queue
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple, TextIO

from ..results.errors import UncertaintyError, explain
from .case import Job, run_case

_SECONDS_TO_CLEAN_UP = 10
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS")


class Answer(NamedTuple):
    """A case was assessed now, or failed for a ``reason``, or neither: it was finished already."""

    assessed: bool = False
    reason: str | None = None


class Workers:
    """As many children as there are threads that call :meth:`run` at once."""

    def __init__(self) -> None:
        self._all: list[subprocess.Popen[str]] = []
        self._idle: list[subprocess.Popen[str]] = []
        self._lock, self._closed = threading.Lock(), False

    def run(self, job: Job) -> Answer:
        with self._lock:
            if self._closed:
                return Answer(reason="The cohort was stopped.")
            self._idle = [child for child in self._idle if child.poll() is None]
            child = self._idle.pop() if self._idle else self._start(job.resources["threads"])
        assert child.stdin and child.stdout
        try:
            print(json.dumps(asdict(job)), file=child.stdin, flush=True)
            answer = Answer(*json.loads(child.stdout.readline()))
        except (OSError, ValueError):
            child.stdout.close()
            return Answer(
                reason=f"Its process crashed or was killed (status {child.wait()}); "
                "if memory ran out, run again with fewer jobs."
            )
        with self._lock:
            self._idle.append(child)
        return answer

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for child in self._all:
            assert child.stdin
            with suppress(OSError):
                child.stdin.close()
        for child in self._all:
            with suppress(subprocess.TimeoutExpired):
                child.wait(_SECONDS_TO_CLEAN_UP)
            child.kill()
            child.wait()

    def _start(self, threads: int | None) -> subprocess.Popen[str]:
        # Inside Slicer, or in a checkout, this package is not where a new Python would look.
        paths = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]
        # Libraries would each take all cores, in every child.
        limits = dict.fromkeys(_THREAD_LIMITS, str(threads)) if threads else {}
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | limits | {"PYTHONPATH": os.pathsep.join(filter(None, paths))},
            text=True,
        )
        self._all.append(child)
        return child


_OF_THIS_PROCESS = Workers()


def run_in_child(job: Job) -> Answer:
    """The task that a cluster's worker is given. Its children stay for its next cases, and end with it."""
    return _OF_THIS_PROCESS.run(job)


def _serve() -> None:
    # Libraries print too, so answers get the real output to themselves.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    # On Windows, loading a library hangs while a thread waits on the standard input itself.
    requests = os.fdopen(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    jobs: queue.Queue[str] = queue.Queue()
    # The terminal's signals reach the parent too, which then ends this process's input.
    for name in {"SIGINT", "SIGHUP"} & set(dir(signal)):
        signal.signal(getattr(signal, name), signal.SIG_IGN)
    signal.signal(signal.SIGTERM, _leave)
    threading.Thread(target=_listen, args=(requests, jobs), daemon=True).start()
    while True:
        job = Job(**json.loads(jobs.get()))
        try:
            answer = Answer(assessed=run_case(job))
        except Exception as error:
            expected = isinstance(error, UncertaintyError | OSError | MemoryError)
            answer = Answer(reason=explain(error) if expected else f"{type(error).__name__}: {error}")
        print(json.dumps(answer), file=answers, flush=True)


def _listen(requests: TextIO, jobs: queue.Queue[str]) -> None:
    for line in requests:
        jobs.put(line)
    os.kill(os.getpid(), signal.SIGTERM)


def _leave(number: int, frame: object) -> None:
    """Unwind once; a second signal must not interrupt the clean-up."""
    signal.signal(number, signal.SIG_IGN)
    sys.exit(1)


if __name__ == "__main__":
    _serve()
