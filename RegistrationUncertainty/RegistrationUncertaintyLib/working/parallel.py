"""Compiled kernels on all cores.

Kernels release the GIL and run on plain threads. numba's own ``parallel`` compiles several times
slower, and its thread pools clash with the TBB and OpenMP inside Slicer.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numba

from ..results.errors import InputError
from ..results.settings import COMPILING, Progress

T = TypeVar("T")

kernel = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz", "arcp"}
)
"""Decorator for hot loops. NaN keeps its meaning, because it marks what is unknown."""

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_threads = ContextVar("threads", default=_CORES)


def thread_count() -> int:
    return _threads.get()


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """Limit kernels and elastix processes to ``count`` cores within the block. None changes nothing."""
    if count is not None and count < 1:
        raise InputError(f"Cannot work with {count} threads; ask for 1 or more.")
    token = _threads.set(count or thread_count())
    try:
        yield
    finally:
        _threads.reset(token)


@contextmanager
def announcing_compilation(progress: Progress) -> Iterator[Progress]:
    """Yield ``progress`` for use in the block. It also says when kernels are being compiled."""
    done_so_far = 0.0

    class Listener(numba.core.event.Listener):
        def on_start(self, event: Any) -> None:
            progress(COMPILING, done_so_far)

        def on_end(self, event: Any) -> None:
            pass

    def tracked(stage: str, done: float) -> None:
        nonlocal done_so_far
        done_so_far = done
        progress(stage, done)

    with numba.core.event.install_listener("numba:compile", Listener()):
        yield tracked


def parallel_map(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """``[function(item) ...]`` on threads. Kernels that ``function`` calls stay on its thread."""
    if thread_count() == 1:
        return [function(item) for item in items]
    return list(_pool(thread_count()).map(function, items))


def in_parallel(function: Callable[..., None], count: int, *arguments: Any) -> None:
    """Call ``function(start, stop, *arguments)`` on slices of ``range(count)``, on all threads."""
    parts = max(1, min(count, 2 * thread_count() if thread_count() > 1 else 1))
    bounds = [count * part // parts for part in range(parts + 1)]
    parallel_map(lambda span: function(*span, *arguments), pairwise(bounds))


@cache
def _pool(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, initializer=_threads.set, initargs=(1,))
