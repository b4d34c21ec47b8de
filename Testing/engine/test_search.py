"""The displacement search and the random walker, against plain formulas and known motion."""

import numpy as np
import pytest
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from known_motion import moved_pair, texture
from RegistrationUncertaintyLib.posteriors import costs, descriptors, walker
from RegistrationUncertaintyLib.posteriors.search import search, walker_posterior


@pytest.mark.parametrize("shape", [(1, 9, 8), (5, 6, 7)])
def test_the_walker_solves_the_sparse_system(shape):
    rng = np.random.default_rng(0)
    image, cost = rng.random(shape), rng.random((*shape, 11)) * 5
    beta, gamma, temperature = 20.0, 0.3, 0.7
    nodes = np.arange(image.size).reshape(shape)
    a, b = (np.concatenate([np.delete(nodes, end, axis).ravel() for axis in range(3)]) for end in (-1, 0))
    weights = np.exp(-beta * (image.flat[a] - image.flat[b]) ** 2) + 0.02
    graph = sparse.coo_array((weights, (a, b)), shape=(image.size,) * 2)
    system = sparse.csgraph.laplacian(graph + graph.T) + gamma * sparse.eye_array(image.size)
    prior = np.exp(-cost / temperature).reshape(image.size, -1)
    expected = spsolve(system.tocsc(), gamma * prior / prior.sum(axis=1, keepdims=True))
    found = walker.random_walker(image, cost, beta=beta, gamma=gamma, temperature=temperature)
    np.testing.assert_allclose(found.reshape(expected.shape), expected, atol=1e-3)


def test_descriptors_are_quantised_patch_distances():
    image = texture((8, 9, 10))
    padded = np.pad(image.astype(float), 2, mode="edge")

    def patch_distance(a, b):
        squares = (np.roll(padded, -a, (0, 1, 2)) - np.roll(padded, -b, (0, 1, 2))) ** 2
        return 27 * ndimage.uniform_filter(squares, 3)[2:-2, 2:-2, 2:-2]

    distances = np.array([patch_distance(a, b) for a, b in descriptors._EDGES])
    distances -= distances.min(axis=0)
    floor = 0.27 * np.mean(np.diff(image[::2, ::2], axis=2) ** 2)
    similarity = np.exp(-distances / (distances.mean(axis=0) + floor))
    expected = sum(similarity < level for level in (0.9, 0.7, 0.5, 0.3, 0.1))
    codes = descriptors.describe(image)
    found = [
        np.bitwise_count(codes >> np.uint64(5 * (11 - channel)) & np.uint64(31)) for channel in range(12)
    ]
    assert np.mean(found == expected) > 0.999


def test_a_sagittal_slice_is_described_as_well_as_an_axial_one():
    axial = texture((1, 40, 40))
    bits = [np.bitwise_count(descriptors.describe(image)).mean() for image in (axial, axial.T.copy())]
    assert bits[1] == pytest.approx(bits[0], rel=0.02)


def test_matching_costs_count_the_differing_bits_of_each_cell():
    fixed, moving = np.random.default_rng(0).integers(0, 2**60, (2, 6, 9, 6), np.uint64)
    found = costs.matching_costs(fixed, moving, radius=2, unknown_cost=17).window
    for step in np.ndindex(5, 5, 5):
        box = tuple(slice(s, s + n) for s, n in zip(step, fixed.shape, strict=True))
        known = np.pad(np.ones(fixed.shape, bool), 2)[box]
        bits = np.where(known, np.bitwise_count(fixed ^ np.pad(moving, 2)[box]), 17)
        assert np.array_equal(found[(..., *step)], bits.reshape(2, 3, 3, 3, 2, 3).sum(axis=(1, 3, 5)))


def test_regularising_a_chain_gives_its_exact_min_marginals():
    fixed, moving = np.random.default_rng(0).integers(0, 2**60, (2, 3, 3, 15), np.uint64)
    table = costs.matching_costs(fixed, moving, radius=1, unknown_cost=30)
    own = table.window.reshape(5, 27).astype(int)
    steps = np.array(list(np.ndindex(3, 3, 3)))
    price = np.minimum(7 * np.abs(steps[:, None] - steps).sum(axis=-1), 20)
    forward, backward = np.zeros((2, 5, 27), int)
    for n in range(4):
        forward[n + 1] = (own[n] + forward[n] + price).min(axis=1)
        backward[3 - n] = (own[4 - n] + backward[4 - n] + price).min(axis=1)
    totals = own + forward + backward
    costs.regularise(table, 7, 20)
    assert np.array_equal(table.window.reshape(5, 27), (totals - totals.min(axis=1, keepdims=True)) // 8)


@pytest.mark.parametrize(
    ("shape", "shift"),
    [((48, 48, 48), (0.7, -0.5, 0.9)), ((60, 60, 60), (27, -23, 18)), ((1, 72, 72), (9.3, -14.6, 0))],
)
def test_the_search_finds_a_shift_whatever_the_contrast(shape, shift):
    pair, truth = moved_pair(lambda points: np.array(shift), shape, lambda values: -np.tanh(8 * values))
    # The search looks at no more of the moving scan than the transform brings into the fixed one's view.
    in_view = pair.grid.contains(pair.grid.points() + truth)
    assert np.median(np.linalg.norm(search(pair).displacement - truth, axis=-1)[in_view]) < 0.8


def test_the_search_follows_a_sliding_interface():
    pair, truth = moved_pair(lambda p: (p[..., :1] > 59) * np.array([0, 0, 20.0]), (60, 48, 60))
    error = np.linalg.norm(search(pair).displacement - truth, axis=-1)
    assert np.percentile(error[:42, :, np.abs(np.arange(60) - 29.5) > 6], 90) < 1.5


def test_the_walkers_posterior_is_centred_on_the_true_motion():
    pair, _ = moved_pair(lambda points: np.array([2.0, 0, -2.0]), (48, 48, 48))
    posterior = walker_posterior(pair, pair.displacement)
    np.testing.assert_allclose(posterior.weights.sum(axis=0), 1, atol=1e-5)
    np.testing.assert_allclose(np.median(posterior.mean(), axis=(0, 1, 2)), [2, 0, -2], atol=0.3)
