"""The raw posteriors of a result folder."""

import numpy as np

from ..results import folder
from ..results.errors import InputError
from ..results.folder import Result
from ..results.posterior import Posterior
from ..working.pair import Pair, prepared
from .search import walker_posterior


def ensemble_of(result: Result) -> Posterior:
    """The members of all the assessment's elastix ensembles, as whole fields of equal weight."""
    counts = result.summary["elastix"]
    members = [result.volume(folder.member_name(n)) for n in range(counts["members"] - counts["failed"])]
    if not members:
        raise InputError("This result has no elastix ensemble; assess with the standard or paper preset.")
    return Posterior(members[0].grid, np.stack([member.array for member in members]))


def walker_of(result: Result) -> Posterior:
    """The random walker's marginals around the second opinion. They are solved for, not stored."""
    fixed, displacement = result.volume(folder.FIXED), result.volume(folder.DISPLACEMENT)
    moving = prepared(result.volume(folder.MOVING), fixed.grid)
    pair = Pair(fixed.grid, fixed.array, np.ones(fixed.grid.shape, bool), moving, displacement.array)
    return walker_posterior(pair, result.volume(folder.REFINED_TRANSFORM).array)
