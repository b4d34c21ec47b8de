"""Ensembles of elastix registrations from perturbed starts."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..elastix.driver import Elastix
from ..elastix.residual import Recipe, register_residuals
from ..results.errors import ElastixError
from ..results.grid import Array
from ..working.pair import Pair


@dataclass(frozen=True)
class Ensemble:
    """The members perturb ``start``: T's "linear" part, the "assessed" T, or the "search"'s outline."""

    start: str
    members: int
    recipe: Recipe


def run_ensemble(
    elastix: Elastix, start: Pair, ensemble: Ensemble, seed: int, finished: Callable[[int], None]
) -> Array:
    """The displacements of the members that succeeded: (members,) + lattice + (3,), LPS mm.

    A member's result depends on ``seed``, the kind of start and its own number, and on nothing else.
    """
    sequence = np.random.SeedSequence([seed, zlib.crc32(ensemble.start.encode())])
    seeds = sequence.generate_state(ensemble.members).tolist()
    outcomes = register_residuals(elastix, start, ensemble.recipe, seeds, start.lattice, finished)
    failures = [outcome for outcome in outcomes if isinstance(outcome, ElastixError)]
    if ensemble.members - len(failures) < max(2, ensemble.members / 2):
        raise ElastixError(
            f"{len(failures)} of {ensemble.members} elastix registrations failed ({failures[0]}); "
            "check the elastix executable, or use the quick preset."
        )
    return np.stack([outcome for outcome in outcomes if not isinstance(outcome, ElastixError)])
