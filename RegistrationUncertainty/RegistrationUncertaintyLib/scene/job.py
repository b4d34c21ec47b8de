"""A job that a timer can drive, so that the application never waits for it."""

import logging
import time
from collections.abc import Generator, Iterable
from typing import Generic, NamedTuple, TypeVar

from ..results.errors import UncertaintyError, explain
from ..results.settings import Progress, silent
from .nodes import Node, is_present

T = TypeVar("T")


class Status(NamedTuple):
    stage: str
    done: float
    pid: int


Steps = Generator[Status, None, T]
"""Work that yields whenever it would have to wait. Closing it ends its processes and removes its files."""


class Job(Generic[T]):
    """Call :meth:`poll` until it returns True, then read ``result``, ``error`` and ``cancelled``.

    ``stage`` names what is being done, and ``done`` is the finished share, from 0 to 1.
    """

    def __init__(self, steps: Steps[T], needed: Iterable[Node] = ()) -> None:
        self.error: Exception | None = None
        self.cancelled = False
        self._ended = False
        self._results: list[T] = []
        self._steps = steps
        self._needed = [node for node in needed if node is not None]
        self.stage, self.done, self.pid = next(steps)

    @property
    def result(self) -> T | None:
        return self._results[0] if self._results else None

    def poll(self) -> bool:
        """Whether the job has ended. The call that sees the worker finish also loads the nodes."""
        if not self._ended:
            # Observers of the new nodes may run the event loop, and with it the timer that calls this.
            if self._steps.gi_running:  # type: ignore[attr-defined]
                return False
            self._advance()
        return self._ended

    def cancel(self) -> None:
        """End the job's processes and remove its files. The scene stays as it was."""
        if not self._ended:
            self._steps.close()
            self._ended = self.cancelled = True

    def wait(self, progress: Progress = silent) -> T:
        """Block until the end, and return the result or raise the error."""
        try:
            while not self.poll():
                progress(self.stage, self.done)
                time.sleep(0.02)
        finally:
            self.cancel()
        if not self._results:
            raise self.error or UncertaintyError("The job was cancelled.")
        return self._results[0]

    def _advance(self) -> None:
        try:
            for node in self._needed:
                if not is_present(node):
                    raise UncertaintyError(f"'{node.GetName()}' left the scene, so the job was stopped.")
            self.stage, self.done, self.pid = next(self._steps)
            return
        except StopIteration as end:
            self._results, self.done = [end.value], 1.0
        except UncertaintyError as error:
            self.error = error
        except Exception as error:
            logging.exception("A job failed.")
            self.error = UncertaintyError(explain(error))
        self._steps.close()
        self._ended = True
