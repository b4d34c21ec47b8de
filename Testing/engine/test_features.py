"""Each feature's kernel against its plain formula."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from RegistrationUncertaintyLib.features import histograms, mind
from RegistrationUncertaintyLib.features.cache import Cache
from RegistrationUncertaintyLib.features.design import DESIGNS
from RegistrationUncertaintyLib.features.evidence import Evidence
from RegistrationUncertaintyLib.features.pooling import pool, pooled_features
from RegistrationUncertaintyLib.results.phantom import make_phantom
from RegistrationUncertaintyLib.results.posterior import Posterior
from RegistrationUncertaintyLib.working.pair import Pair


@pytest.fixture(scope="module")
def pair():
    phantom = make_phantom(size=24, spacing=4.0)
    return Pair.of(phantom.fixed, phantom.moving)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 2**32 - 1), st.integers(1, 12), st.booleans(), st.sampled_from([1, 3]))
def test_pooling_takes_the_mean_or_maximum_of_each_box(seed, width, maximum, stride):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=rng.choice([1, 3, 6, 9], 3)).astype(np.float32)
    found = pool(values, width, maximum, stride)
    for node in np.ndindex(found.shape):
        centres = [
            n * stride + stride // 2 if size > 1 else 0 for n, size in zip(node, values.shape, strict=True)
        ]
        box = values[tuple(slice(max(c - (width - 1) // 2, 0), c + width // 2 + 1) for c in centres)]
        assert found[node] == pytest.approx(box.max() if maximum else box.mean(), abs=1e-5)


def test_a_box_is_as_many_millimetres_wide_as_its_name_says():
    spike = np.zeros((45, 45, 45), np.float32)
    spike[22, 22, 22] = 1
    on_voxels = pooled_features({"a": spike}, ["a:mean:30", "a:max:30"], (15, 15, 15))
    assert on_voxels[0, 7, 7, 7] == pytest.approx(15.0**-3)
    assert np.count_nonzero(on_voxels[1]) == 5**3


@pytest.mark.parametrize(("region", "count"), [(mind.CUBE, 26), (mind.SPARSE, 82)])
def test_the_mind_distance_is_that_of_whole_descriptors(region, count):
    assert len(np.unique(region, axis=0)) == count
    images = np.random.default_rng(0).random((2, 9, 10, 11))

    def patch_distance(image, offset):
        squares = (image - ndimage.shift(image, -np.array(offset), order=0, mode="nearest")) ** 2
        blur = {"sigma": mind.PATCH_SIGMA, "mode": "constant", "radius": 2}
        return ndimage.gaussian_filter(squares, **blur) / ndimage.gaussian_filter(image * 0 + 1, **blur)

    def descriptor(image):
        variance = np.mean([patch_distance(image, o) for o in np.vstack([np.eye(3), -np.eye(3)])], axis=0)
        channels = np.exp(-np.array([patch_distance(image, o) for o in region]) / variance)
        return channels / channels.max(axis=0)

    expected = np.linalg.norm(descriptor(images[0]) - descriptor(images[1]), axis=0)
    np.testing.assert_allclose(mind.mind_distance(*images, region), expected, atol=2e-3)


def test_cvh_is_the_variation_of_each_voxels_bin(pair):
    shifts = np.random.default_rng(0).normal(0, 2, (4, 3)).astype(np.float32)
    ensemble = Posterior(
        pair.lattice, np.broadcast_to(shifts[:, None, None, None], (4, *pair.at_nodes.shape))
    )
    warped = [pair.under(pair.displacement + shift).warped[pair.overlap] for shift in shifts]
    edges = np.linspace(0, 1, histograms.BINS + 1)
    counts = np.array([np.histogram2d(pair.fixed[pair.overlap], w, [edges, edges])[0] for w in warped])
    variation = counts.std(axis=0, ddof=1) / (counts.mean(axis=0) + histograms.EPSILON)
    expected = variation[np.digitize(pair.fixed, edges[1:-1]), np.digitize(pair.warped, edges[1:-1])]
    np.testing.assert_allclose(histograms.histogram_variation(pair, ensemble), expected, atol=0.01)


def test_spread_and_bias_follow_the_papers_formulas(pair):
    members = np.random.default_rng(0).normal(1, 2, (5, *pair.at_nodes.shape)).astype(np.float32)
    evidence = Evidence(pair, DESIGNS["standard"])
    evidence.ensembles = {
        "linear": Posterior(pair.lattice, members),
        "assessed": Posterior(pair.lattice, 2 * members),
    }
    spread = np.sqrt(np.sum((members - members.mean(axis=0)) ** 2, axis=(0, -1)) / 4) / pair.scale
    bias = np.linalg.norm(members.mean(axis=0), axis=-1) / pair.scale
    for name, expected in {
        "std_t": spread,
        "std_t_hub": 2 * spread,
        "bias_t": bias,
        "bias_t_hub": 2 * bias,
    }.items():
        np.testing.assert_allclose(evidence.mother(name), expected, rtol=1e-4)


def test_the_cache_computes_each_identity_once(tmp_path):
    calls = []

    def compute():
        calls.append(1)
        return {"values": np.array([len(calls)])}

    found = [Cache(tmp_path).within("case", 1).get("group", key, compute)["values"][0] for key in "aaba"]
    assert found == [1, 1, 2, 1]
