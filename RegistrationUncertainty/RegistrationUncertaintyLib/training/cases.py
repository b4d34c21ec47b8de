"""Registrations whose error is known at some points: generated ones, and those of a case list."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache as once
from functools import partial

import numpy as np

from ..features.cache import Cache
from ..inputs.cases import Case
from ..inputs.checksums import checksum
from ..inputs.images import read_scan
from ..inputs.landmarks import read_landmark_pairs
from ..inputs.transforms import read_transform
from ..results.errors import InputError
from ..results.grid import Array, Grid, Volume
from ..working.displacement import displacement_of, length, map_points
from ..working.filters import gaussian
from ..working.pair import Pair
from ..working.resample import resample
from .anatomy import Anatomy
from .registrations import KINDS, mixed_registration
from .synthetic import simulate_pair

REGISTRATIONS_PER_PAIR = 4
_POINTS = 1500
_NEIGHBOURHOOD = np.array([7.5, 10.153, 10.153])
"""The 2016 paper's box, in nominal mm along S, P and L, within which a landmark's error is taken to hold."""


@dataclass(frozen=True)
class Known:
    """``errors`` in mm at fixed LPS ``points``. Those not ``measured`` are neighbours, and not scored."""

    pair: Pair
    points: Array
    errors: Array
    measured: Array


@dataclass(frozen=True)
class KnownCase:
    """``load`` does the work, so that a case whose features are cached costs nothing."""

    id: str
    patient: str
    load: Callable[[], Known]
    cache: Cache
    truth_identity: object = None
    linear_cache: Cache | None = None
    generated: bool = False


@dataclass(frozen=True)
class Source:
    """Something to deform. ``name`` must change whenever what ``load`` returns does."""

    name: str
    patient: str
    load: Callable[[np.random.Generator], Anatomy]


def generated_cases(
    sources: Sequence[Source], seed: int, cache: Cache, elastix: str | os.PathLike[str] | None
) -> Iterator[KnownCase]:
    """One pair of scans from each source, with registrations of several kinds."""
    for number, source in enumerate(sources):
        shared = cache.within("pair", source.name, number, seed)
        truth = once(partial(_true_pair, source, np.random.default_rng([seed, number]), shared))
        for turn in range(REGISTRATIONS_PER_PAIR):
            kind = KINDS[(number * REGISTRATIONS_PER_PAIR + turn) % len(KINDS)]
            own = shared.within("case", kind)
            load = partial(_registered, truth, kind, (seed, number, turn), own, elastix)
            yield KnownCase(f"{source.name} {number} {kind}", source.patient, load, own, None, shared, True)


def listed_cases(cases: Sequence[Case], cache: Cache) -> list[KnownCase]:
    """Cases with landmark pairs or a true transform. Without a patient, the fixed scan stands for one.

    As in the 2016 paper, the registrations of one pair share the ensemble that starts from a linear
    transform: that of the first one listed. It is by far the dearest part.
    """
    known = []
    firsts: dict[tuple[str, ...], Cache] = {}
    for case in cases:
        truth = [path for path in (case.fixed_landmarks, case.moving_landmarks, case.true_transform) if path]
        if not truth or case.register:
            raise InputError(
                f"Case {case.id!r} needs a finished registration, and fixed_landmarks and moving_landmarks "
                "or a true_transform to measure it by; complete its row."
            )
        files = [checksum(path) for path in (case.fixed, case.moving, case.transform) if path]
        own = cache.within("case", *files, *filter(None, [case.field_convention]))
        identity = [checksum(path) for path in truth]
        shared, patient = firsts.setdefault(tuple(files[:2]), own), case.patient or files[0]
        known.append(KnownCase(case.id, patient, partial(_listed, case), own, identity, shared))
    return known


def _true_pair(source: Source, rng: np.random.Generator, cache: Cache) -> Pair:
    def simulate() -> dict[str, Array]:
        scans = simulate_pair(source.load(rng), rng)
        volumes = vars(scans).items()
        return {name: v.array for name, v in volumes} | {
            f"{name}_affine": v.grid.affine for name, v in volumes
        }

    stored = cache.get("scans", None, simulate)
    fixed, moving, truth = (
        Volume(stored[name], Grid(stored[name].shape[:3], stored[f"{name}_affine"]))
        for name in ("fixed", "moving", "truth")
    )
    pair = Pair.of(fixed, moving)
    return pair.under(resample(truth, pair.grid))


def _registered(
    true_pair: Callable[[], Pair],
    kind: str,
    seed: tuple[int, ...],
    cache: Cache,
    elastix: str | os.PathLike[str] | None,
) -> Known:
    truth, rng = true_pair(), np.random.default_rng([*seed, 1])
    stored = cache.get("transform", None, lambda: {"field": mixed_registration(kind, truth, rng, elastix)})
    return _sampled(truth.under(stored["field"].astype(np.float32)), truth.displacement, seed)


def _sampled(pair: Pair, truth: Array, seed: Sequence[int]) -> Known:
    """Mostly points with detail around them, as people choose landmarks; but users look everywhere."""
    detail = gaussian(np.abs(pair.fixed - gaussian(pair.fixed, 1)), 1)
    weights = (np.minimum(detail / detail.mean(), 3) ** 2 + 0.15 + 0.5 * (pair.fixed > 0.15))[pair.overlap]
    weights = weights.astype(float) / weights.sum(dtype=float)
    chosen = np.argwhere(pair.overlap)[np.random.default_rng(seed).choice(len(weights), _POINTS, p=weights)]
    errors = length((pair.displacement - truth)[tuple(chosen.T)])
    return Known(pair, pair.grid.to_lps(chosen), errors, np.ones(_POINTS, bool))


def _listed(case: Case) -> Known:
    fixed, moving = read_scan(case.fixed, "fixed"), read_scan(case.moving, "moving")
    grids = fixed.grid, moving.grid
    transform = read_transform(case.transform, *grids, case.field_convention) if case.transform else None
    pair = Pair.of(fixed, moving, transform)
    pair.require_overlap()
    if case.fixed_landmarks is None or case.moving_landmarks is None:
        assert case.true_transform
        truth = read_transform(case.true_transform, *grids, case.field_convention)
        return _sampled(pair, displacement_of(truth, pair.grid, pair.in_fixed), [0])
    points, matches = read_landmark_pairs(case.fixed_landmarks, case.moving_landmarks, *grids)
    errors = length((points if transform is None else map_points(transform, points)) - matches)
    # Three places per axis cover the box, since features are only computed every six nominal mm.
    steps = np.array(list(np.ndindex(3, 3, 3))) - 1
    offsets = pair.to_lps(steps * (np.array(pair.grid.shape) > 1) * _NEIGHBOURHOOD / 3 / 2)
    around = (points[:, None] + offsets).reshape(-1, 3)
    return Known(pair, around, np.repeat(errors, len(steps)), np.tile(~steps.any(axis=1), len(points)))
