"""The examples of Luo et al., "Reinterpreting the Transformation Posterior"."""

import numpy as np
import pytest

from fields_examples import circle_and_ellipse, discrete_pusher, everywhere
from RegistrationUncertaintyLib.fields.scalars import intensity_maps
from RegistrationUncertaintyLib.results.grid import Grid, Volume

GRID = Grid.axial((1, 3, 3))


def centre_pixel(image, steps, weights, threshold=None):
    moving = Volume(np.float32(image)[None], GRID)
    maps = intensity_maps(discrete_pusher(GRID, steps, weights), moving, everywhere(GRID), threshold)
    return {name: float(array[0, 1, 1]) for name, array in maps.items()}


def test_the_most_likely_intensity_is_not_that_of_the_most_likely_displacement():
    steps = [(i, j, 0) for j in (-1, 0, 1) for i in (-1, 0, 1) if i or j]
    image = [[50, 50, 200], [50, 50, 50], [50, 50, 50]]
    found = centre_pixel(image, steps, [0.1, 0.1, 0.3, 0.1, 0.1, 0.1, 0.1, 0.1], threshold=125)
    assert (found["of_likeliest_displacement"], found["most_likely"]) == (200, 50)
    assert found["mode_difference"] == -150
    assert (found["p05"], found["p50"], found["p95"]) == (50, 50, 200)
    assert found["mean"] == pytest.approx(0.3 * 200 + 0.7 * 50)
    assert found["std"] == pytest.approx(150 * np.sqrt(0.3 * 0.7))
    assert found["above_threshold"] == pytest.approx(0.3)


def test_a_transform_of_high_entropy_can_give_a_certain_intensity():
    steps = [(0, -1, 0), (1, 0, 0), (0, 1, 0), (-1, 0, 0)]
    found = centre_pixel([[200, 50, 200], [50, 200, 50], [200, 50, 200]], steps, [0.24, 0.24, 0.28, 0.24])
    assert found["transform_entropy"] == pytest.approx(2, abs=0.01)
    assert (found["std"], found["most_likely"], found["mode_difference"]) == (0, 50, 0)


def test_the_ellipse_has_intensity_variance_at_its_edge_and_transform_entropy_at_its_centre():
    fixed, moving, pusher, radius = circle_and_ellipse()
    maps = intensity_maps(pusher, moving, everywhere(fixed.grid))
    edge, centre = np.abs(radius - 1) < 0.06, radius < 0.25
    assert len(pusher.posterior) == 121
    assert maps["std"][edge].mean() > 30 > 10 * maps["std"][centre].mean()
    assert maps["transform_entropy"][centre].min() > maps["transform_entropy"][edge].max()
    assert np.abs(radius[maps["std"] > 40] - 1).max() < 0.3
    assert np.sum(np.abs(maps["most_likely"] - fixed.array) > 1) < 0.5 * np.sum(moving.array != fixed.array)
    assert np.any(np.abs(maps["mode_difference"]) > 0)
