"""Settling, node by node, between the displacement search and the elastix ensemble from the linear part."""

import numpy as np

from ..results.grid import Array
from ..results.working_grid import at_nodes
from ..working.displacement import length
from ..working.filters import gaussian, resize
from ..working.pair import Pair
from .search import SecondOpinion, resting_costs

_BITS = 16.0
_REFEREE = 2.4
_DOUBT = 1.4
_HEAD_START = 0.7
"""The terms of the ensemble's log odds; ``docs/methods.md`` has the formula."""


def outline_of(pair: Pair, opinion: SecondOpinion) -> Pair:
    """The scans under the search's answer without its detail, which the referees must find themselves."""
    linear = pair.linear
    outline = gaussian(at_nodes(opinion.displacement) - linear.at_nodes, 2)
    return pair.under(linear.displacement + resize(outline, pair.grid.shape))


def vote(pair: Pair, opinion: SecondOpinion, rival: Array, referee: Array) -> SecondOpinion:
    """The answer that both make together, and findings on their dispute.

    ``rival`` and ``referee`` are the mean deviations from T, on the lattice and in LPS mm, of the
    ensembles that start from the linear part and from :func:`outline_of`.
    """
    searched = at_nodes(opinion.displacement) - pair.at_nodes

    def leaning(share: Array | float) -> Array:
        return opinion.displacement + resize(share * (rival - searched), pair.grid.shape)

    costs = resting_costs(pair, [opinion.displacement, leaning(1.0)])
    to_search, to_rival = (length(referee - answer) / pair.scale for answer in (searched, rival))
    odds = (
        gaussian(costs[0] - costs[1], 1) / _BITS
        + _REFEREE * gaussian(np.log1p(to_search) - np.log1p(to_rival), 2)
        + _DOUBT * np.log1p(gaussian(opinion.findings["inconsistency"], 1))
        - _HEAD_START
    )
    share = 0.5 + 0.5 * np.tanh(odds / 2)
    findings = {
        "ensemble_share": share,
        "ensemble_advantage": costs[0] - costs[1],
        "dissent_t": (1 - share) * length(rival - searched) / pair.scale,
        "dissent_t_search": length(searched + share[..., None] * (rival - searched) - referee) / pair.scale,
        "dissent_ensembles": to_rival,
    }
    return SecondOpinion(leaning(share[..., None]), findings)
