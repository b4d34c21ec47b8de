"""Which posterior the ensemble fields come from, and the calibrated samples that are the default.

Samples are never stored. Their noise is a sum of seeded waves, so the probe can draw a few nodes of
exactly the fields that a propagation drew everywhere.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from . import folder
from .errors import InputError
from .field_files import SAMPLES, SOURCES
from .grid import Array
from .posterior import Posterior
from .settings import Settings
from .working_grid import CELL, NOMINAL_SPACING, scale_of

_WAVES = 192
_FEWEST, _MOST = 20, 512
_EVERYWHERE = (slice(None),) * 3


@dataclass(frozen=True)
class Calibration:
    """How a predicted error distribution becomes fields. ``Testing/benchmarks/fields.py fit`` sets these.

    With residual r and error quantiles q, the centre is c = ``shrinkage`` · r · min(1, q₅₀ / |r|), and the
    variance per axis is (``width`` · (q₉₀ − q₁₀))² + (``unexplained`` · (q₅₀ − |c|))² + ``floor_mm``².
    Each field's noise is scaled by a log-normal factor of log spread ``tail``. Lengths are nominal mm.
    """

    shrinkage: float = 1.0
    width: float = 0.25
    unexplained: float = 0.5
    floor_mm: float = 0.5
    tail: float = 0.3
    correlation_mm: float = 20.0


@dataclass(frozen=True)
class Sampling:
    """All that decides a propagation's hypotheses. Only the calibrated source uses more than its name."""

    source: str = SOURCES[0]
    samples: int = SAMPLES
    seed: int = 0
    calibration: Calibration = field(default_factory=Calibration)

    def __post_init__(self) -> None:
        Settings(seed=self.seed)
        if self.source not in SOURCES:
            raise InputError(f"There is no source {self.source!r}; choose one of {', '.join(SOURCES)}.")
        if not _FEWEST <= self.samples <= _MOST:
            raise InputError(f"Cannot work with {self.samples} samples; ask for {_FEWEST} to {_MOST}.")

    @classmethod
    def of(cls, summary: dict[str, Any]) -> Sampling:
        """That of a result's last propagation, or the default."""
        if "fields" not in summary:
            return cls(seed=summary["seed"])
        kept = summary["fields"]["sampling"]
        return cls(kept["source"], kept["samples"], kept["seed"], Calibration(**kept["calibration"]))

    def record(self, posterior: Posterior) -> dict[str, Any]:
        """The summary's entry."""
        return asdict(self) | {"hypotheses": len(posterior), "whole_fields": posterior.weights is None}


def calibrated_posterior(
    result: folder.Result, sampling: Sampling, box: tuple[slice, ...] = _EVERYWHERE
) -> Posterior:
    """Smooth whole fields around the shrunken residual, on ``box`` of the lattice.

    They come in mirrored pairs, which makes the mean of an even number exactly the centre.
    """
    residual, calibration = result.volume(folder.RESIDUAL), sampling.calibration
    centre, sigma = centre_and_spread(
        residual.array[box],
        result.volume(folder.ERROR_QUANTILES).array[box],
        scale_of(residual.grid) / CELL,
        calibration,
    )
    pairs = (sampling.samples + 1) // 2
    waves, amplitudes = _noise(sampling, pairs)
    moving = result.volume(folder.MOVING).grid
    if 1 in moving.shape:
        # A single slice has nothing above or below it.
        plane = np.linalg.qr(moving.axes[:, np.array(moving.shape) > 1])[0]
        projection = (plane @ plane.T).astype(np.float32)
        amplitudes, centre = projection @ amplitudes, centre @ projection

    k, j, i = (
        (np.arange(n)[part, None] * wave % (2 * np.pi)).astype(np.float32)
        for n, part, wave in zip(residual.grid.shape, box, waves.T, strict=True)
    )
    table = np.empty((*sigma.shape, 3, sampling.samples), np.float32)
    for z, first in enumerate(k):
        phases = ((first + j)[:, None] + i).reshape(-1, _WAVES)
        noise = np.hstack([np.cos(phases), np.sin(phases)]) @ amplitudes.reshape(2 * _WAVES, -1)
        noise = noise.reshape(*sigma.shape[1:], 3, pairs) * sigma[z, ..., None, None]
        table[z, ..., :pairs] = centre[z, ..., None] + noise
        table[z, ..., pairs:] = centre[z, ..., None] - noise[..., : sampling.samples - pairs]
    return Posterior.from_table(residual.grid.crop(box), table)


def centre_and_spread(
    residual: Array, quantiles: Array, scale: float | Array, calibration: Calibration
) -> tuple[Array, Array]:
    """The samples' mean (..., 3) in LPS mm and deviation per axis in mm. ``scale`` is mm per nominal mm."""
    low, median, high = np.moveaxis(quantiles, -1, 0)
    distance = np.maximum(np.linalg.norm(residual, axis=-1), 1e-6)
    explained = calibration.shrinkage * np.minimum(distance, median)
    variance = (
        (calibration.width * (high - low)) ** 2
        + (calibration.unexplained * np.maximum(median - explained, 0)) ** 2
        + (calibration.floor_mm * scale) ** 2
    )
    return residual * (explained / distance)[..., None], np.sqrt(variance)


def _noise(sampling: Sampling, count: int) -> tuple[Array, Array]:
    """Wave vectors in radians per node, and the (cosines and sines, 3, ``count``) amplitudes of fields."""
    rng = np.random.default_rng(sampling.seed)
    nodes = sampling.calibration.correlation_mm / (CELL * NOMINAL_SPACING)
    # Student's t with three degrees of freedom is the spectrum of a Matérn 3/2 covariance.
    waves = rng.normal(size=(_WAVES, 3)) / np.sqrt(rng.chisquare(3, (_WAVES, 1)) / 3) / nodes
    amplitudes = rng.normal(size=(2 * _WAVES, 3, count)) / np.sqrt(_WAVES)
    # Standardised, so that the seed does not decide how wide a few dozen fields are.
    factors = rng.normal(size=count)
    amplitudes *= np.exp(sampling.calibration.tail * (factors - factors.mean()) / factors.std())
    return waves, amplitudes.astype(np.float32)
