"""Known errors beside their features: what forests are fitted to and scored on."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache as once
from functools import partial

import numpy as np

from ..features.design import Design
from ..features.evidence import Evidence
from ..results.grid import Array, Volume
from ..results.settings import Progress, silent
from ..working.resample import sample
from .cases import KnownCase


@dataclass(frozen=True, eq=False)
class Table:
    """``features`` is (F, N); the other arrays have N rows. ``errors`` are nominal mm, and ``scale``
    turns them into real ones. ``thickness`` is the working grid's shortest axis, in voxels.
    """

    names: tuple[str, ...]
    features: Array
    errors: Array
    measured: Array
    scale: Array
    thickness: Array
    generated: Array
    case: Array
    patient: Array

    def rows(self, chosen: Array) -> Table:
        arrays = {key: value[..., chosen] for key, value in vars(self).items() if key != "names"}
        return replace(self, **arrays)

    def columns(self, names: Iterable[str]) -> Table:
        kept = tuple(names)
        return replace(self, names=kept, features=self.features[[self.names.index(name) for name in kept]])

    def folds(self, most: int) -> list[Array]:
        """Row masks that each hold whole patients."""
        patients = np.unique(self.patient, return_inverse=True)[1]
        return [patients % most == fold for fold in range(min(most, patients.max() + 1))]


def tabulate(
    cases: Iterable[KnownCase],
    count: int,
    design: Design,
    seed: int = 0,
    elastix: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
) -> Table:
    """Measure ``count`` cases. Each group of features is cached by itself, so a new one redoes no other."""
    parts = []
    for number, case in enumerate(cases):
        progress(f"Measuring case {number + 1} of {count}", number / count)
        parts.append(_measure(case, design, seed, elastix))
    names = tuple(name for group in design.groups for name in design.feature_names(group))
    return Table(names, **{key: np.concatenate([part[key] for part in parts], axis=-1) for key in parts[0]})


def _measure(
    case: KnownCase, design: Design, seed: int, elastix: str | os.PathLike[str] | None
) -> dict[str, Array]:
    known = once(case.load)
    evidence = once(lambda: Evidence(known().pair, design, seed, elastix, case.cache, case.linear_cache))

    def truth() -> dict[str, Array]:
        pair = known().pair
        sizes = {"scale": np.array(pair.scale), "thickness": np.array(min(pair.grid.shape))}
        return {"errors": known().errors / pair.scale, "measured": known().measured, **sizes}

    def group_values(names: list[str]) -> dict[str, Array]:
        maps = Volume(np.moveaxis(evidence().features(names), 0, -1), known().pair.lattice)
        return {"values": sample(maps, known().points).T}

    features = []
    for group in design.groups:
        names = design.feature_names(group)
        identity = (case.truth_identity, names, design.ensembles_behind(group), seed)
        features.append(case.cache.get(group, identity, partial(group_values, names))["values"])
    rows = case.cache.get("truth", case.truth_identity, truth)
    rows |= {
        "generated": np.array(case.generated),
        "case": np.array(case.id),
        "patient": np.array(case.patient),
    }
    return {"features": np.vstack(features)} | {
        k: np.broadcast_to(v, rows["errors"].shape) for k, v in rows.items()
    }
