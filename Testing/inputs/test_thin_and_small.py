"""Whole assessments of 2D images, slabs and small-animal voxels."""

import numpy as np
import pytest
import SimpleITK as sitk

import RegistrationUncertaintyLib as ru
from input_files import mapped, moved, restored, rigid_motion, write_itk
from input_kinds import values_at
from RegistrationUncertaintyLib.inputs.images import to_sitk
from RegistrationUncertaintyLib.results.grid import Grid, Volume
from RegistrationUncertaintyLib.results.phantom import make_phantom
from RegistrationUncertaintyLib.results.settings import Quality

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def slab(phantom, slices):
    """Fixed and moving scans that differ within their planes only, the truth, and a failed registration."""
    grid = phantom.moving.grid.crop(np.s_[22 : 22 + slices, :, :])
    truth, registration = (
        Volume(field.array[22 : 22 + slices] * np.float32([1, 1, 0]), grid)
        for field in (phantom.truth, phantom.registration)
    )
    fixed, moving = (Volume(values_at(phantom.moving, grid.points() + u, 3), grid) for u in (truth.array, 0))
    return fixed, moving, truth, registration


def assert_failure_found(result, truth, registration):
    true = np.linalg.norm(registration.array - truth.array, axis=-1)
    predicted = values_at(result.predicted_error, truth.grid.points())
    inner = np.s_[:, 8:-8, 8:-8]
    wrong, right = true[inner] > 0.6 * true.max(), true[inner] < 0.1 * true.max()
    assert np.nanmedian(predicted[inner][wrong]) > 0.45 * true.max()
    assert np.nanmedian(predicted[inner][right]) < 0.3 * true.max()


def assert_untrained(result, kind):
    assert any(f"not trained for {kind}" in warning for warning in result.warnings)
    assert not result.summary["wrong_everywhere"]
    assert not np.any(result.quality.array == Quality.CORRECT)


def remaining_error(result, truth):
    """The registration's mean error well within the scan, as a share of the error before it."""
    points, true = (
        values[:, 10:-10:3, 10:-10:3].reshape(-1, 3) for values in (truth.grid.points(), truth.array)
    )
    found = mapped(sitk.ReadTransform(result.path / "transform.h5"), points) - points
    return np.linalg.norm(found - true, axis=1).mean() / np.linalg.norm(true, axis=1).mean()


@pytest.mark.parametrize(
    ("slices", "preset"), [*((n, "quick") for n in range(1, 8)), (1, "standard"), (2, "standard")]
)
def test_a_failure_is_found_in_a_thin_volume_and_the_result_says_that_it_is_thin(phantom, slices, preset):
    fixed, moving, truth, registration = slab(phantom, slices)
    result = ru.assess(fixed, moving, registration, preset=preset)
    assert_failure_found(result, truth, registration)
    assert_untrained(result, "2D images" if slices == 1 else "slabs")
    assert result.summary["elastix"]["failed"] == 0


def test_2d_files_and_an_oblique_slice_get_the_answer_of_a_one_slice_volume(phantom, tmp_path):
    fixed, moving, _, registration = slab(phantom, 1)
    expected = ru.assess(fixed, moving, registration, preset="quick").predicted_error.array
    planar = Volume(np.ascontiguousarray(registration.array[..., :2]), registration.grid)
    volumes = {"fixed.nrrd": fixed, "moving.nii": moving, "field.mha": planar}
    files = [write_itk(tmp_path / name, to_sitk(volume)[:, :, 0]) for name, volume in volumes.items()]
    turned = [
        restored(moved(v, rigid_motion(0)), (1, 2, 0), (0, 0, 0)) for v in (fixed, moving, registration)
    ]
    for inputs in (files, turned):
        found = ru.assess(*inputs, preset="quick").predicted_error.array.reshape(expected.shape)
        assert np.nanmean(np.abs(found - expected)[:, 8:-8, 8:-8]) <= 0.35


def test_a_volume_is_assessed_only_where_a_moving_slab_covers_it(phantom):
    result = ru.assess(phantom.moving, slab(phantom, 2)[1], preset="quick")
    assert np.flatnonzero(result.quality.array.any(axis=(1, 2))).tolist() == [22, 23]
    assert_untrained(result, "slabs")


@pytest.mark.parametrize("slices", [1, 2])
def test_a_thin_volume_is_registered(phantom, slices):
    fixed, moving, truth, _ = slab(phantom, slices)
    result = ru.assess(fixed, moving, register=True, preset="quick")
    assert remaining_error(result, truth) < 0.3
    assert result.summary["statistics"]["assessed_share"] > 0.85


def test_small_animal_voxels_get_scaled_lengths_and_the_result_says_so():
    mouse = make_phantom(40, spacing=0.05, failure_mm=0.25)
    result = ru.assess(mouse.fixed, mouse.moving, mouse.registration, preset="quick")
    assert_failure_found(result, mouse.truth, mouse.registration)
    assert values_at(result.quality, mouse.failure[None], 0) == Quality.WRONG
    assert result.summary["statistics"]["classes"]["correct"] > 0.2
    assert any("not trained for voxels this small" in warning for warning in result.warnings)


def test_a_small_animal_slice_is_registered_and_assessed_with_elastix(phantom):
    def shrunk(volume, factor=1):
        return Volume(
            volume.array * factor, Grid(volume.grid.shape, np.diag([0.02] * 3 + [1]) @ volume.grid.affine)
        )

    fixed, moving, truth, _ = slab(phantom, 1)
    result = ru.assess(shrunk(fixed), shrunk(moving), register=True, preset="standard")
    assert remaining_error(result, shrunk(truth, 0.02)) < 0.3
    assert result.summary["statistics"]["median_mm"] < result.summary["settings"]["class_limits"][0] < 0.2
