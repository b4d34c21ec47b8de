import numpy as np
import pytest
from scipy import ndimage

from RegistrationUncertaintyLib.inputs.intensities import mended
from RegistrationUncertaintyLib.results.errors import InputError


@pytest.fixture
def ct(phantom):
    """Air at -1000 HU."""
    return phantom.fixed.array * 2 - 1000


def out_of_view(shape):
    rows, columns = np.indices(shape[1:]) - (shape[1] - 1) / 2
    return np.broadcast_to(np.hypot(rows, columns) > 0.56 * shape[1], shape)


def test_ordinary_scans_keep_every_value(phantom, ct):
    body = phantom.fixed.array > 200
    metal = ct.copy()
    metal[20:25, 20:25, 20:25] = 30000
    pet = phantom.fixed.array + 40000 * np.exp(
        -0.5 * np.sum((phantom.fixed.grid.points() / 3.5) ** 2, axis=-1)
    )
    masked = [np.where(body, ct + 600, -1024), np.where(body, phantom.fixed.array + 2000, 0)]
    for scan in (ct, ct * 40, ct * 1e-6, body, pet, *masked):
        assert np.array_equal(mended(scan, "scan"), scan.astype(np.float32))
    assert np.all(mended(metal, "scan")[21:24, 21:24, 20:25] == 30000)


@pytest.mark.parametrize("padding", [-2000, -3024, -32768, np.nan, -np.inf, np.finfo(np.float32).min])
def test_out_of_view_padding_becomes_air(ct, padding):
    outside = out_of_view(ct.shape)
    found = mended(np.where(outside, np.float32(padding), ct), "scan")
    assert np.array_equal(found[~outside & (ct > -1100)], ct[~outside & (ct > -1100)])
    assert abs(found[outside].mean() + 1000) < 70


def test_padding_that_was_resampled_becomes_air(ct):
    padded = ndimage.shift(np.where(out_of_view(ct.shape), -3024, ct), 0.4, order=1, mode="nearest")
    assert mended(padded, "scan").min() >= -1100


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 32767, 1e6, -1e6, 1e300])
def test_stray_voxels_take_their_neighbours_value(ct, value):
    stray = np.random.default_rng(0).random(ct.shape) < 5e-4
    stray[0, 0, 0] = stray[30:32, 30:32, 30:32] = True
    damaged = np.where(stray, value, ct.astype(float))
    found = mended(damaged, "scan")
    assert np.array_equal(found[~stray], ct[~stray])
    assert np.abs(found - ct)[stray].mean() < 0.25 * ct.std()
    assert np.array_equal(damaged, np.where(stray, value, ct.astype(float)), equal_nan=True)


@pytest.mark.parametrize(
    ("value", "odd_voxel"), [(0, 0), (-3024, -3024), (np.nan, np.nan), (5, np.nan), (5, 1e6)]
)
def test_a_constant_image_is_refused(value, odd_voxel):
    scan = np.full((20, 20, 20), value, np.float32)
    scan[3, 3, 3] = odd_voxel
    with pytest.raises(InputError, match="constant"):
        mended(scan, "scan")
