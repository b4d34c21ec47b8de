"""Which posterior the ensemble fields come from, and the calibrated samples that are the default.

Samples are never stored. Their noise is a sum of seeded waves, so the probe can draw a few nodes of
exactly the fields that a propagation drew everywhere.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from statistics import NormalDist
from typing import Any

import numpy as np

from . import folder
from .errors import InputError
from .field_files import SAMPLES, SOURCES
from .grid import Array
from .posterior import Posterior
from .settings import Settings
from .working_grid import CELL, NOMINAL_SPACING

_WAVES = 192
_FEWEST, _MOST = 20, 512
_EVERYWHERE = (slice(None),) * 3
_MEDIAN_LENGTH, _P90_LENGTH = 1.538, 2.5
"""Of a vector of three standard normal components."""


@dataclass(frozen=True)
class Calibration:
    """How a predicted error distribution becomes fields. ``Testing/benchmarks/fields.py fit`` sets these.

    ``doubt`` shrinks a residual that is short against the range from the 10th to the 90th percentile.
    ``width`` turns that range into spread. The part of the residual that was dropped becomes spread too:
    ``unexplained`` times it in all directions, and ``directed`` times it along itself. ``floor`` is the
    share of the model's resolution floor that becomes spread. Each field's noise is scaled by a log-normal
    factor of log spread ``tail``, and stays alike over ``correlation_mm``, in nominal mm.
    """

    doubt: float = 0.31
    width: float = 0.1
    unexplained: float = 0.69
    directed: float = 1.47
    tail: float = 0.56
    floor: float = 1.0
    correlation_mm: float = 16.0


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
    centre, sigma, dropped = centre_and_spread(
        residual.array[box],
        result.volume(folder.ERROR_QUANTILES).array[box],
        result.summary["settings"]["error_floor_mm"],
        calibration,
    )
    pairs = (sampling.samples + 1) // 2
    waves, amplitudes, beliefs = _noise(sampling, pairs)
    moving = result.volume(folder.MOVING).grid
    if 1 in moving.shape:
        # A single slice has nothing above or below it.
        plane = np.linalg.qr(moving.axes[:, np.array(moving.shape) > 1])[0]
        projection = (plane @ plane.T).astype(np.float32)
        amplitudes, centre, dropped = projection @ amplitudes, centre @ projection, dropped @ projection

    k, j, i = (
        (np.arange(n)[part, None] * wave % (2 * np.pi)).astype(np.float32)
        for n, part, wave in zip(residual.grid.shape, box, waves.T, strict=True)
    )
    table = np.empty((*sigma.shape, 3, sampling.samples), np.float32)
    for z, first in enumerate(k):
        phases = ((first + j)[:, None] + i).reshape(-1, _WAVES)
        noise = np.hstack([np.cos(phases), np.sin(phases)]) @ amplitudes.reshape(2 * _WAVES, -1)
        noise = noise.reshape(*sigma.shape[1:], 3, pairs) * sigma[z, ..., None, None]
        noise += dropped[z, ..., None] * beliefs
        table[z, ..., :pairs] = centre[z, ..., None] + noise
        table[z, ..., pairs:] = centre[z, ..., None] - noise[..., : sampling.samples - pairs]
    return Posterior.from_table(residual.grid.crop(box), table)


def centre_and_spread(
    residual: Array, quantiles: Array, floor_mm: float | Array, calibration: Calibration
) -> tuple[Array, Array, Array]:
    """The samples' mean (..., 3), their deviation per axis, and one more deviation (..., 3), all in LPS mm.

    The last lies along the residual, and each field takes one multiple of it everywhere: some fields
    believe the residual more than the mean does, and some believe the assessed transform.

    ``floor_mm`` is what the model added to ``quantiles`` in quadrature. It has no direction.
    """
    low, median, high = np.moveaxis(quantiles, -1, 0)
    error = np.sqrt(np.maximum(median**2 - floor_mm**2, 0))
    distance = np.maximum(np.linalg.norm(residual, axis=-1), 1e-6)
    kept = np.minimum(distance, error) / (1 + (calibration.doubt * (high - low) / distance) ** 2)
    undirected = np.hypot(np.maximum(error - distance, 0), calibration.floor * floor_mm)
    variance = (
        (calibration.width * (high - low)) ** 2
        + (calibration.unexplained * (distance - kept)) ** 2
        + (undirected / _MEDIAN_LENGTH) ** 2
    )
    # A false match far away must not widen the samples beyond what the model allows.
    sigma, along = np.minimum(
        [np.sqrt(variance), calibration.directed * (distance - kept)], high / _P90_LENGTH
    )
    direction = residual / distance[..., None]
    return direction * kept[..., None], sigma, direction * along[..., None]


def _noise(sampling: Sampling, count: int) -> tuple[Array, Array, Array]:
    """Wave vectors in radians per node, their amplitudes, and each field's multiple of the dropped residual.

    The amplitudes are (cosines and sines, 3, ``count``).
    """
    rng = np.random.default_rng(sampling.seed)
    nodes = sampling.calibration.correlation_mm / (CELL * NOMINAL_SPACING)
    # Student's t with three degrees of freedom is the spectrum of a Matérn 3/2 covariance.
    waves = rng.normal(size=(_WAVES, 3)) / np.sqrt(rng.chisquare(3, (_WAVES, 1)) / 3) / nodes
    amplitudes = rng.normal(size=(2 * _WAVES, 3, count)) / np.sqrt(_WAVES)
    # Evenly spread quantiles, so that the seed does not decide how wide a few dozen fields are.
    normal = np.array([NormalDist().inv_cdf((n + 0.5) / count) for n in range(count)])
    factors = np.exp(sampling.calibration.tail * normal)
    return (
        waves,
        (amplitudes * factors).astype(np.float32),
        (rng.permutation(normal) * factors).astype(np.float32),
    )
