"""Settings for a process that exists only to run a job. The Python interface leaves its host alone."""

import atexit
import gc


def collect_seldom() -> None:
    """numba makes so many lasting objects that searching them for cycles costs 5% of a quick job."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
