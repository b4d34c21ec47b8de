"""Everything that is measured about one registration: its posteriors, and the mother features."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache as once
from functools import cached_property

import numpy as np

from ..elastix.driver import Elastix, start_elastix
from ..posteriors.ensembles import Ensemble, run_ensemble
from ..posteriors.patches import match_patches
from ..posteriors.search import SecondOpinion, search
from ..posteriors.vote import outline_of, vote
from ..results.grid import Array
from ..results.posterior import Posterior
from ..results.settings import Progress, silent
from ..results.working_grid import at_nodes
from ..working.displacement import length
from ..working.filters import resize
from ..working.pair import Pair
from .anatomy import anatomy_of, structure_of
from .cache import Cache
from .design import GROUPS, Design, is_length
from .histograms import histogram_variation
from .mind import CUBE, SPARSE, mind_distance
from .pooling import mother_of, pooled_features

_SUFFIXES = {"linear": "t", "assessed": "t_hub", "search": "t_search"}


@dataclass
class Evidence:
    """Each part is computed when it is first needed. Lengths in features are nominal mm.

    ``cache`` keeps the elastix members. Registrations of one pair of scans that are given the same
    ``linear_cache`` share the ensemble from the linear part.
    """

    pair: Pair
    design: Design
    seed: int = 0
    elastix: str | os.PathLike[str] | None = None
    cache: Cache = field(default_factory=Cache)
    linear_cache: Cache | None = None
    progress: Progress = silent
    _mothers: dict[str, Array] = field(default_factory=dict)

    @cached_property
    def opinion(self) -> SecondOpinion:
        self.progress("Searching for a second opinion", 0)
        return search(self.pair)

    @cached_property
    def answer(self) -> SecondOpinion:
        """The search's opinion, after the ensembles' vote if the design holds one."""
        if "vote" not in self.design.groups:
            return self.opinion
        return vote(self.pair, self.opinion, self.ensembles["linear"].mean(), self.ensembles["search"].mean())

    @cached_property
    def residual(self) -> Array:
        """The answer minus T, on the lattice, in LPS mm."""
        return at_nodes(self.answer.displacement) - self.pair.at_nodes

    @cached_property
    def patches(self) -> dict[str, Array]:
        around = self.pair.under(self.answer.displacement)
        steps, correlation = match_patches(around)
        matched = around.after(around.to_lps(steps), around.lattice) - self.pair.at_nodes
        return {"patch_distance": length(matched) / around.scale, "patch_correlation": correlation}

    @cached_property
    def ensembles(self) -> dict[str, Posterior]:
        """By their start."""
        with ExitStack() as stack:
            # Starting the processes costs as much as a member, and cached members need none.
            driver = once(lambda: stack.enter_context(start_elastix(self.elastix)))
            return {ensemble.start: self._ensemble(ensemble, driver) for ensemble in self.design.ensembles}

    @cached_property
    def structure(self) -> Array:
        return structure_of(self.pair)

    @cached_property
    def anatomy(self) -> Array:
        return anatomy_of(self.pair, self.structure)

    def mother(self, name: str) -> Array:
        """A mother feature: on the working grid if the design is voxelwise, or else on the lattice."""
        if name not in self._mothers:
            grid = self.pair.grid if self.design.voxelwise else self.pair.lattice
            self._mothers[name] = resize(self._measure(name), grid.shape)
        return self._mothers[name]

    def in_mm(self) -> dict[str, Array]:
        """All the mother features of the design, with lengths in real mm."""
        names = (name for group in self.design.groups for name in GROUPS[group])
        return {
            name: self.mother(name) * np.float32(self.pair.scale if is_length(name) else 1) for name in names
        }

    def features(self, names: Sequence[str]) -> Array:
        """Pooled features, (features,) + lattice."""
        mothers = {name: self.mother(name) for name in dict.fromkeys(map(mother_of, names))}
        return pooled_features(mothers, names, self.pair.lattice.shape)

    def _measure(self, name: str) -> Array:
        pair, (statistic, _, suffix) = self.pair, name.partition("_")
        if name in GROUPS["patch"]:
            return self.patches[name]
        if name in GROUPS["vote"]:
            return self.answer.findings[name]
        if suffix in _SUFFIXES.values():
            ensemble = self.ensembles[next(start for start in _SUFFIXES if _SUFFIXES[start] == suffix)]
            return (ensemble.spread() if statistic == "std" else length(ensemble.mean())) / pair.scale
        if statistic == "mind":
            return mind_distance(pair.fixed, pair.warped, SPARSE if suffix == "sparse" else CUBE)
        if name == "cvh":
            return histogram_variation(pair, self.ensembles["linear"])
        if name == "jacobian":
            return pair.jacobian
        return self.structure if name == "structure" else self.opinion.findings[name]

    def _ensemble(self, ensemble: Ensemble, driver: Callable[[], Elastix]) -> Posterior:
        work = [e.members * e.recipe.levels for e in self.design.ensembles]
        before = sum(work[: self.design.ensembles.index(ensemble)])

        def finished(count: int) -> None:
            done = (before + count * ensemble.recipe.levels) / sum(work)
            self.progress("Running the elastix ensembles", 0.1 + 0.85 * done)

        def run() -> dict[str, Array]:
            start = self.pair.linear if ensemble.start == "linear" else self.pair
            if ensemble.start == "search":
                start = outline_of(self.pair, self.opinion)
            finished(0)
            return {"members": run_ensemble(driver(), start, ensemble, self.seed, finished)}

        cache = (ensemble.start == "linear" and self.linear_cache) or self.cache
        members = cache.get("members", (ensemble, self.seed), run)["members"]
        return Posterior(self.pair.lattice, members - self.pair.at_nodes)
