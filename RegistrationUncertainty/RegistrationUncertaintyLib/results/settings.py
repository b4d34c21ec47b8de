"""What a user can choose about an assessment."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

from .errors import InputError

if TYPE_CHECKING:
    from .grid import Array  # The command line's --help reads this file, and must not wait for numpy.

PRESETS = ("quick", "standard", "paper")
CLASS_LIMITS = (3.0, 6.0)
FIELD_CONVENTIONS = ("itk", "ras", "fsl", "fsl-absolute", "niftyreg", "voxelmorph")
"""Ways to read a displacement field or a bare matrix whose file does not tell."""

Progress = Callable[[str, float], None]
"""Told the current stage's name, and the share of the whole job that is done (0 to 1)."""


COMPILING = "Compiling for this processor, which only the first run does"
"""The stage that is reported, from any thread, whenever a kernel is not yet in numba's cache."""


def silent(stage: str, done: float) -> None:
    """The progress callback of a caller who wants none."""


def within(progress: Progress, start: float, end: float) -> Progress:
    """The callback for a step that takes the job from ``start`` to ``end``."""
    return lambda stage, done: progress(stage, start + (end - start) * done)


class Quality(IntEnum):
    """The values of ``quality.nrrd``."""

    NOT_ASSESSED = 0
    CORRECT = 1
    POOR = 2
    WRONG = 3
    UNDECIDED = 4


def classify(error: Array, p90: Array, limits: tuple[float, float]) -> Array:
    """:class:`Quality` values, uint8, from the predicted error and its 90th percentile, all in mm."""
    quality = (error >= 0).astype("uint8")
    quality += error >= limits[0]
    quality += error >= limits[1]
    quality[(quality == Quality.CORRECT.value) & (p90 >= limits[0])] = Quality.UNDECIDED
    return quality


@dataclass(frozen=True)
class Settings:
    """The choices that decide an assessment's numbers.

    ``class_limits`` are the errors in mm at which "poor" and "wrong" begin. None means 3 and 6 mm,
    scaled down for small-animal images.
    """

    preset: str = "standard"
    seed: int = 0
    class_limits: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise InputError(f"There is no preset {self.preset!r}; choose one of {', '.join(PRESETS)}.")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"The seed {self.seed} is out of range; choose one from 0 to {2**32 - 1}.")
        limits = self.class_limits
        if limits is not None and not (len(limits) == 2 and 0 < limits[0] < limits[1] < math.inf):
            raise InputError(f"The class limits {limits} are not two rising lengths in mm, such as 3 and 6.")
