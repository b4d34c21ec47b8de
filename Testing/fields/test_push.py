"""The kernels against scipy's interpolation, on seeded oblique grids."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.spatial.transform import Rotation

from fields_examples import ball, everywhere
from RegistrationUncertaintyLib.fields import scalars
from RegistrationUncertaintyLib.fields.push import MaskPusher, Pusher
from RegistrationUncertaintyLib.fields.vectors import push_points
from RegistrationUncertaintyLib.results.grid import Grid, Volume
from RegistrationUncertaintyLib.results.posterior import Posterior
from RegistrationUncertaintyLib.results.working_grid import lattice_of, working_grid


def oblique(rng, shape, spacing):
    axes = Rotation.random(random_state=rng.integers(1000)).as_matrix() * spacing * rng.choice([-1, 1], 3)
    return Grid.from_axes(shape, axes, (300, -200, 900) - axes @ np.array(shape) / 2)


def smooth(rng, shape, size):
    noise = gaussian_filter(rng.normal(size=shape), [0] * (len(shape) - 4) + [3, 3, 3, 0], mode="wrap")
    return np.float32(noise * size / noise.std())


def scene(seed, weighted=False, size=1.0):
    rng = np.random.default_rng(seed)
    fixed = oblique(rng, (20, 28, 30), (3.0, 2.2, 2.0))
    working = working_grid(fixed)
    lattice = lattice_of(working)
    weights = np.moveaxis(rng.dirichlet(np.ones(11), lattice.shape), -1, 0) if weighted else None
    posterior = Posterior(lattice, smooth(rng, (11, *lattice.shape, 3), size), weights)
    return (
        rng,
        fixed,
        Pusher(posterior, Volume(smooth(rng, (*working.shape, 3), size) + np.float32(2), working)),
    )


def linear(array, grid, points):
    indices = grid.to_index(points).T
    return np.stack(
        [map_coordinates(part, indices, order=1, mode="nearest") for part in np.moveaxis(array, 3, 0)], 1
    )


def hypotheses(pusher, points):
    """Moving positions (K, N, 3) and weights (K, N)."""
    posterior = pusher.posterior
    base = points + linear(pusher.displacement.array, pusher.displacement.grid, points)
    positions = np.array([base + linear(field, posterior.grid, points) for field in posterior.deviations])
    if posterior.weights is None:
        return positions, np.full(positions.shape[:2], 1 / len(posterior))
    return positions, linear(np.moveaxis(posterior.weights, 0, -1), posterior.grid, points).T


@pytest.mark.parametrize("seed", range(4))
def test_working_only_near_boundaries_equals_looking_at_every_voxel(seed):
    rng, fixed, pusher = scene(seed, weighted=seed == 3, size=[0.2, 1, 3, 1][seed])
    grid = oblique(rng, (60, 50, 70), (1.3, 1.6, 1.1))
    mask = ball(grid, grid.centre, 24) & ~ball(grid, grid.centre + 10, 2)
    mask[2, 5:45, 5:60] = True
    assessed = rng.random(fixed.shape) < 0.8
    pushed = MaskPusher(pusher, grid, Volume(assessed, fixed)).push(Volume(mask, grid))

    positions, weights = hypotheses(pusher, fixed.points().reshape(-1, 3))
    inside = map_coordinates(mask, np.moveaxis(grid.to_index(positions), -1, 0), order=0)
    probability = np.zeros(fixed.shape)
    probability[pushed.box] = pushed.probability
    # A few positions round the other way in single precision.
    assert np.sum(np.abs(probability.ravel() - (inside * weights).sum(axis=0)) > 1e-5) <= 3
    expected = [inside[:, group.ravel()].sum(axis=1) for group in (~assessed, assessed)]
    np.testing.assert_allclose(pushed.counts, expected, atol=2)


@pytest.mark.parametrize("weighted", [False, True])
def test_scalar_maps_are_the_statistics_of_the_known_hypotheses(weighted):
    rng, fixed, pusher = scene(5, weighted)
    grid = oblique(rng, (15, 20, 18), (3.0, 2.5, 3.0))
    dose = Volume(np.float32(rng.uniform(0, 70, grid.shape)), grid)
    maps = {name: a.ravel() for name, a in scalars.dose_maps(pusher, dose, everywhere(fixed)).items()}

    positions, weights = hypotheses(pusher, fixed.points().reshape(-1, 3))
    values = linear(dose.array[..., None], grid, positions.reshape(-1, 3)).reshape(weights.shape)
    weights = weights * grid.contains(positions)
    clear = np.abs(maps["unknown"] - 1 + weights.sum(axis=0)) < 1e-4
    known = clear & (weights.sum(axis=0) > 0.501)
    assert clear.mean() > 0.999 and 0.2 < known.mean() < 0.8
    assert np.isnan(maps["mean"][maps["unknown"] > 0.501]).all()
    values, weights = values[:, known], weights[:, known]
    mean = np.average(values, 0, weights)
    np.testing.assert_allclose(maps["mean"][known], mean, atol=0.01)
    np.testing.assert_allclose(
        maps["std"][known], np.sqrt(np.average((values - mean) ** 2, 0, weights)), atol=0.01
    )
    for name, level in (("p05", 0.05), ("p95", 0.95)):
        expected = np.quantile(values, level, axis=0, weights=weights, method="inverted_cdf")
        assert np.mean(np.abs(maps[name][known] - expected) < 0.01) > 0.999


def test_a_large_grid_is_thinned_along_its_finest_axes():
    grid = Grid.axial((276, 512, 512), (2.0, 0.98, 0.98))
    small = scalars.thinned(Volume(np.broadcast_to(True, grid.shape), grid))
    assert np.prod(small.grid.shape) <= scalars.MOST_VOXELS
    assert small.array.shape == small.grid.shape and small.grid.spacing.max() < 3


@pytest.mark.parametrize("weighted", [False, True])
def test_each_hypothesis_takes_its_position_back_to_the_moving_point(weighted):
    rng, fixed, pusher = scene(7, weighted)
    points = np.vstack([fixed.centre + rng.uniform(-12, 12, (50, 3)), fixed.centre + 500])
    ensemble = push_points(pusher, points, everywhere(fixed))
    assert ensemble.located.tolist() == [True] * 50 + [False]
    for k, positions in enumerate(ensemble.positions):
        np.testing.assert_allclose(hypotheses(pusher, positions)[0][k, :50], points[:50], atol=0.01)
    expected = np.cov(ensemble.positions[:, 0].T, aweights=ensemble.weights[:, 0], bias=weighted)
    np.testing.assert_allclose(ensemble.covariance[0], expected, atol=1e-3)


def test_points_are_found_under_a_half_turn_that_magnifies():
    _, fixed, pusher = scene(8, size=0.3)
    working = pusher.displacement.grid
    matrix = 1.5 * Rotation.from_rotvec([0, 0.2, 3]).as_matrix()
    turned = np.float32((working.points() - fixed.centre) @ (matrix - np.eye(3)).T)
    truth = fixed.centre + np.array([[10.0, 5, -3], [-8, 12, 9]])
    points = fixed.centre + (truth - fixed.centre) @ matrix.T
    ensemble = push_points(Pusher(pusher.posterior, Volume(turned, working)), points, everywhere(fixed))
    np.testing.assert_allclose(ensemble.mean, truth, atol=0.3)
