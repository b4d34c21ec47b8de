"""Patch matching, against its plain formula and known motion."""

from itertools import product

import numpy as np
import pytest

from known_motion import moved_pair, texture
from RegistrationUncertaintyLib.posteriors import patches
from RegistrationUncertaintyLib.results.grid import Grid, Volume
from RegistrationUncertaintyLib.working.pair import Pair


@pytest.mark.parametrize("shape", [(6, 12, 9), (1, 12, 18), (12, 1, 12), (18, 12, 1)])
def test_a_step_is_the_weighted_mean_of_all_steps(shape):
    fixed = texture(shape)
    moving = np.roll(fixed, (1, 2), axis=(0, 2)) + 0.3 * texture(shape, seed=1)
    fixed[:4, :4, :4] = 0
    radii = [4 * (n > 1) for n in shape]
    steps = np.array(list(product(*(range(-r, r + 1) for r in radii))))
    steps = steps[np.linalg.norm(steps, axis=1) <= patches.REACH]
    centres = np.array(list(product(*(range(n > 1, n, 3) for n in shape))))
    box = np.array(list(product(range(-2, 3), repeat=3)))

    def around(scan, points):
        values = scan[tuple(np.clip(points[..., None, :] + box, 0, np.array(shape) - 1).T)].T.astype(float)
        return values - values.mean(axis=-1, keepdims=True)

    own, other = around(fixed, centres[:, None]), around(moving, centres[:, None] + steps)
    floor = patches.NOISE_FLOOR * own.var(axis=-1).mean()
    correlation = np.mean(own * other, axis=-1) / np.sqrt((own.var(-1) + floor) * (other.var(-1) + floor))
    weights = (1 + 30 * (np.maximum(correlation, 0) - 0.5) / 64) ** 64
    weights *= np.exp(-patches.RELUCTANCE * np.linalg.norm(steps, axis=1))
    textured = own.var(axis=-1) > floor
    assert 0 < textured.mean() < 1

    found, at_rest = patches.expected_steps(fixed, moving, 30.0)
    expected = weights @ steps / weights.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(found.reshape(-1, 3), expected * textured, atol=2e-3)
    np.testing.assert_allclose(
        at_rest.reshape(-1, 1), correlation[:, ~steps.any(axis=1)] * textured, atol=1e-3
    )


def sliding_layer(points):
    """Barely thicker than a patch, and moved by 6 mm."""
    return (np.abs(points[..., :1] - 47) < 6) * np.array([0, 0, 6.0])


def test_a_thin_sliding_layer_is_found_and_the_rest_stays():
    pair, _ = moved_pair(sliding_layer, (48, 48, 48))
    found = pair.to_lps(patches.match_patches(pair)[0])
    truth = sliding_layer(pair.lattice.points())
    error, moved = np.linalg.norm(found - truth, axis=-1), truth.any(axis=-1)
    assert np.median(error[moved]) < 2 and np.median(error[~moved]) < 0.5


def test_scans_of_unlike_contrast_get_no_steps():
    pair, _ = moved_pair(sliding_layer, (48, 48, 48), lambda values: -values)
    steps, correlation = patches.match_patches(pair)
    assert np.median(correlation) < -0.9 and not steps.any()


def test_blank_scans_get_no_steps():
    blank = np.full((6, 6, 6), 0.5, np.float32)
    assert not any(values.any() for values in patches.expected_steps(blank, blank, 45.0))


def test_the_coarser_scan_says_how_much_a_working_voxel_resolves():
    fine = Volume(texture((100, 100, 100)), Grid.axial((100, 100, 100), 1.8))
    thick = Volume(fine.array[::5], fine.grid.resized((20, 100, 100)))
    assert Pair.of(fine, fine).resolved == 1
    assert Pair.of(fine, thick).resolved == Pair.of(thick, fine).resolved == pytest.approx(2 / 9)
