"""Figure 3a of the 2016 paper: how std T settles as an ensemble grows."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..features.design import Design
from ..features.evidence import Evidence
from ..results.grid import Array, Volume
from ..results.posterior import Posterior
from ..results.settings import Progress
from ..training.cases import KnownCase
from ..working.resample import sample
from .scores import spearman

Executable = str | os.PathLike[str] | None


def size_sweep(
    cases: Sequence[KnownCase],
    true: Array,
    design: Design,
    seed: int,
    elastix: Executable,
    progress: Progress,
) -> list[dict[str, Any]]:
    """A row for each ensemble and size: the mean spread in mm at the measured points, and its rank
    correlation with their ``true`` errors.

    A smaller ensemble is the first members of the whole one, which the cases' caches hold already.
    """
    if not design.ensembles:
        return []
    parts = []
    for number, case in enumerate(cases):
        progress("Sweeping the ensemble size", number / len(cases))
        identity = (case.truth_identity, design.ensembles, seed)
        parts.append(case.cache.get("spreads", identity, partial(_spreads, case, design, seed, elastix)))
    return [
        {
            "ensemble": start,
            "members": size,
            "mean_std_mm": float(row.mean()),
            "spearman": spearman(true, row),
        }
        for start in parts[0]
        for size, row in enumerate(np.hstack([part[start] for part in parts]), 2)
    ]


def _spreads(case: KnownCase, design: Design, seed: int, elastix: Executable) -> dict[str, Array]:
    """For each ensemble, (sizes from 2 up, measured points)."""
    known = case.load()
    evidence = Evidence(known.pair, design, seed, elastix, case.cache, case.linear_cache)
    points, found = known.points[known.measured], {}
    for ensemble in design.ensembles:
        whole = evidence.ensembles[ensemble.start]
        spreads = (
            Posterior(whole.grid, whole.deviations[:n]).spread() for n in range(2, ensemble.members + 1)
        )
        found[ensemble.start] = np.stack([sample(Volume(spread, whole.grid), points) for spread in spreads])
    return found
