"""Runs elastix in child processes: an executable, or the one inside SimpleITK, by one file contract."""

from __future__ import annotations

import os
import queue
import re
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import SimpleITK as sitk

from ..inputs.guards import itk_writing
from ..results.errors import ElastixError, InputError
from ..results.staging import scratch_folder
from ..working.parallel import thread_count
from .parameters import ParameterMap, format_parameters
from .process import Child

MEMBER_SECONDS = 180.0
"""A run of our own maps takes seconds, so one that takes this long has hung."""

_MOST_PROCESSES = 8
_MOST_HANGS = 2
"""After this many in a row the remaining runs fail at once, so that nobody waits for each in turn."""


@dataclass(frozen=True)
class Run:
    """One registration. Images are named as given to :meth:`Elastix.add_image`."""

    fixed: str
    moving: str
    parameters: Sequence[ParameterMap]
    mask: str | None = None
    initial: ParameterMap | None = None
    seconds: float = MEMBER_SECONDS


def find_elastix(executable: str | os.PathLike[str] | None) -> str:
    """The executable's absolute path, or "" for the elastix inside SimpleITK."""
    if executable is None and hasattr(sitk, "ElastixImageFilter"):
        return ""
    if found := shutil.which(executable or "elastix"):
        return str(Path(found).absolute())
    if executable is None:
        raise InputError(
            "No elastix was found; install SimpleITK 2.6 or later, name an elastix executable, "
            "or use the quick preset."
        )
    raise InputError(f"{executable} is not an executable file; name the elastix program itself.")


@contextmanager
def start_elastix(executable: str | os.PathLike[str] | None = None) -> Iterator[Elastix]:
    """A driver whose processes and files are gone when the block ends."""
    found = find_elastix(executable)
    with scratch_folder() as folder:
        elastix = Elastix(found, folder)
        try:
            yield elastix
        finally:
            elastix.close()


class Elastix:
    """File names are relative and ASCII, because elastix trips over spaces, % and // in paths."""

    def __init__(self, executable: str, folder: Path) -> None:
        self.folder = folder
        self._executable = executable
        self._children: list[Child] = []
        self._idle: queue.SimpleQueue[Child] = queue.SimpleQueue()
        self._hangs: list[str] = []
        self._starting = threading.Lock()
        self._closed = False
        self._files = 0

    def add_image(self, image: sitk.Image) -> str:
        name = f"{self._new_name()}.mha"
        with itk_writing(self.folder / name) as file:
            sitk.WriteImage(image, file)
        return name

    def run(
        self, runs: Sequence[Run], finished: Callable[[int], None] = lambda count: None
    ) -> list[Path | ElastixError]:
        """For each run, its last transform parameter file, or why there is none.

        Several runs get one thread each, so that the number of cores cannot change their results.
        """
        threads = thread_count() if len(runs) == 1 else 1
        names = [self._new_name() for _ in runs]
        pool = ThreadPoolExecutor(min(thread_count(), _MOST_PROCESSES))
        outcomes = []
        try:
            for outcome in pool.map(self._run_one, runs, names, [threads] * len(runs)):
                outcomes.append(outcome)
                finished(len(outcomes))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return outcomes

    def close(self) -> None:
        with self._starting:
            self._closed = True
        for child in self._children:
            child.stop()

    def _new_name(self) -> str:
        self._files += 1
        return f"f{self._files}"

    def _run_one(self, run: Run, name: str, threads: int) -> Path | ElastixError:
        arguments = ["-f", run.fixed, "-m", run.moving, "-out", name, "-threads", str(threads)]
        if run.mask:
            arguments += ["-fMask", run.mask]
        files = [("-p", parameters) for parameters in run.parameters]
        for index, (option, parameters) in enumerate(files + ([("-t0", run.initial)] if run.initial else [])):
            (self.folder / f"{name}-{index}.txt").write_text(format_parameters(parameters), encoding="utf-8")
            arguments += [option, f"{name}-{index}.txt"]
        failure = self._ask_child(arguments, run.seconds, self.folder / name)
        output = self.folder / name / f"TransformParameters.{len(run.parameters) - 1}.txt"
        if failure is None and output.is_file():
            return output
        return ElastixError(_logged_reason(self.folder / name) or failure or "it wrote no transform")

    def _ask_child(self, arguments: list[str], seconds: float, output: Path) -> str | None:
        if len(self._hangs) >= _MOST_HANGS:
            return self._hangs[-1]
        try:
            child = self._idle.get_nowait()
        except queue.Empty:
            child = self._start_child()
        failure = child.ask(arguments, seconds, output)
        if child.hung:
            self._hangs.append(child.hung)
        elif failure is None and len(self._hangs) < _MOST_HANGS:
            self._hangs.clear()
        if child.alive:
            self._idle.put(child)
        return failure

    def _start_child(self) -> Child:
        with self._starting:
            if self._closed:
                raise ElastixError("The job has ended.")
            self._children.append(Child(self._executable, self.folder))
            return self._children[-1]


def _logged_reason(folder: Path) -> str | None:
    log = folder / "elastix.log"
    text = log.read_text(encoding="utf-8", errors="replace") if log.is_file() else ""
    found = re.search(r"Description: (?:ITK ERROR: )?(?:\w+\(\w+\): )?(.+)", text) or re.search(
        r"ERROR: *(.+)", text
    )
    return found[1].strip() if found else None
