"""The vote between the displacement search and the elastix ensemble, with planted mistakes."""

from dataclasses import replace

import numpy as np
import pytest

from known_motion import moved_pair
from RegistrationUncertaintyLib.features.design import DESIGNS
from RegistrationUncertaintyLib.features.evidence import Evidence
from RegistrationUncertaintyLib.forest.model import choose_model, load_model
from RegistrationUncertaintyLib.posteriors.search import SecondOpinion
from RegistrationUncertaintyLib.posteriors.vote import outline_of, vote
from RegistrationUncertaintyLib.results.errors import InputError
from RegistrationUncertaintyLib.results.working_grid import at_nodes
from RegistrationUncertaintyLib.working.filters import resize

SHIFT = np.array([3, -2, 1], np.float32)


@pytest.fixture(scope="module")
def pair():
    return moved_pair(lambda points: SHIFT, (48, 48, 48))[0]


def mistaken(pair, columns):
    """The truth on the lattice, but 9 mm off in some columns of nodes."""
    field = np.broadcast_to(SHIFT, pair.at_nodes.shape).copy()
    field[:, :, columns, 1] += 9
    return field


def opinion_of(pair, nodes, inconsistency=0):
    findings = {"inconsistency": np.full(pair.lattice.shape, inconsistency, np.float32)}
    return SecondOpinion(resize(nodes, pair.grid.shape), findings)


def test_each_side_wins_where_it_matches_the_scans(pair):
    searched, rival = mistaken(pair, slice(0, 5)), mistaken(pair, slice(11, 16))
    # This referee favours neither side.
    answer = vote(pair, opinion_of(pair, searched), rival, (searched + rival) / 2)
    assert np.linalg.norm(answer.displacement - SHIFT, axis=-1).max() < 0.5
    share = answer.findings["ensemble_share"]
    assert share[..., :4].min() > 0.95 and share[..., 12:].max() < 0.05


def test_in_blank_scans_the_referee_and_the_searchs_own_doubt_decide(pair):
    blank = replace(pair, fixed=0 * pair.fixed, moving=replace(pair.moving, array=0 * pair.moving.array))
    searched, rival = mistaken(pair, slice(None)), mistaken(pair, slice(0))

    def share(referee, inconsistency):
        findings = vote(blank, opinion_of(pair, searched, inconsistency), rival, referee).findings
        return np.median(findings["ensemble_share"])

    between = (searched + rival) / 2
    assert share(rival, 0) > 0.95 and share(searched, 0) < 0.05
    assert share(between, 0) < 0.5 and share(between, 20) > 0.9


def test_the_outline_keeps_the_bulk_motion_and_drops_the_detail(pair):
    searched = mistaken(pair, slice(0))
    searched[8, 8, 8] += 9
    np.testing.assert_allclose(outline_of(pair, opinion_of(pair, searched)).displacement - SHIFT, 0, atol=0.1)


def test_the_ensembles_mend_a_search_that_went_astray(pair):
    evidence = Evidence(pair, DESIGNS["standard"])
    evidence.opinion = opinion_of(pair, mistaken(pair, slice(6, 10)))
    inner = (slice(2, -2), slice(2, -2), slice(6, 10))
    assert np.linalg.norm(at_nodes(evidence.answer.displacement) - SHIFT, axis=-1)[inner].mean() < 0.7
    assert evidence.mother("patch_distance")[inner].mean() == pytest.approx(np.linalg.norm(SHIFT), abs=0.3)


def test_a_model_whose_vote_lacks_an_ensemble_is_refused(tmp_path):
    model = choose_model("standard", None)
    replace(model, design=replace(model.design, ensembles=model.design.ensembles[:1])).save(
        tmp_path / "m.npz"
    )
    with pytest.raises(InputError, match="its vote"):
        load_model(tmp_path / "m.npz")
