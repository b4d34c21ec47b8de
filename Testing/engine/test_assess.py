"""The main job on the phantom: what it finds, what it writes, and when it refuses to say "correct"."""

import gc
import hashlib
import json

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.stats import spearmanr

import RegistrationUncertaintyLib as ru
from RegistrationUncertaintyLib.features.design import DESIGNS, GROUPS
from RegistrationUncertaintyLib.inputs.images import to_sitk
from RegistrationUncertaintyLib.results.grid import Grid, Volume
from RegistrationUncertaintyLib.results.phantom import make_phantom
from RegistrationUncertaintyLib.results.settings import Quality
from RegistrationUncertaintyLib.working.resample import resample

BODY = (slice(6, -6),) * 3


def quick(phantom, transform, moving=None, **options):
    transform = to_sitk(transform) if isinstance(transform, Volume) else transform
    return ru.assess(
        to_sitk(phantom.fixed), to_sitk(moving or phantom.moving), transform, preset="quick", **options
    )


@pytest.mark.parametrize("name", ["quick_result", "standard_result"])
def test_the_planted_failure_is_found_and_measured(name, request, phantom):
    result = request.getfixturevalue(name)
    true, predicted = phantom.true_error.array[BODY], result.predicted_error.array[BODY]
    assert np.abs(predicted - true)[true > 3].mean() < 1.0
    assert np.median(predicted[true < 0.5]) < 1.5
    assert np.mean(true <= result.error_p90.array[BODY]) > 0.9
    assert np.linalg.norm(result.summary["worst_regions"][0]["position_lps"] - phantom.failure) < 10
    assert not result.summary["wrong_everywhere"]


def test_the_paper_preset_ranks_the_errors_and_saves_its_features(tmp_path):
    phantom = make_phantom(size=32, spacing=4.0, failure_mm=14)
    inputs = map(to_sitk, (phantom.fixed, phantom.moving, phantom.registration))
    result = ru.assess(*inputs, preset="paper", save_features=True, output=tmp_path / "paper")
    true, predicted = phantom.true_error.array[BODY], result.predicted_error.array[BODY]
    assert spearmanr(true.ravel(), predicted.ravel())[0] > 0.6
    assert result.summary["elastix"] == {"members": 40, "failed": 0}
    saved = {path.stem for path in (result.path / "features").iterdir()}
    assert saved == {name for group in DESIGNS["paper"].groups for name in GROUPS[group]}


def test_the_refined_transform_repairs_the_failure(quick_result, phantom):
    field = sitk.ReadImage(quick_result.path / "refined_transform.nrrd", sitk.sitkVectorFloat64)
    found = sitk.DisplacementFieldTransform(field).TransformPoint(phantom.failure.tolist()) - phantom.failure
    truth = phantom.truth.array[tuple(np.rint(phantom.truth.grid.to_index(phantom.failure)).astype(int))]
    assert np.linalg.norm(found - truth) < 1.5


def test_itk_reads_the_maps_on_the_fixed_grid_and_the_classes_follow_them(quick_result, phantom):
    images = [
        sitk.ReadImage(quick_result.path / f"{n}.nrrd") for n in ("predicted_error", "error_p90", "quality")
    ]
    assert all(image.IsSameImageGeometryAs(to_sitk(phantom.fixed)) for image in images)
    error, p90, quality = map(sitk.GetArrayFromImage, images)
    assert error.dtype == p90.dtype == np.float32
    expected = np.select([np.isnan(error), error >= 6, error >= 3, p90 >= 3], [0, 3, 2, 4], 1)
    assert np.array_equal(quality, expected)
    assert not np.any(p90 < error)
    figures = quick_result.summary["statistics"]
    assert figures["mean_mm"] == pytest.approx(np.nanmean(error), abs=0.01)
    assert figures["max_mm"] == np.nanmax(error)
    assert figures["classes"]["wrong"] == pytest.approx(np.mean(quality[quality > 0] == 3))


def test_what_leaves_the_moving_image_or_the_mask_is_not_assessed(phantom):
    box = (slice(None), slice(None), slice(0, 30))
    moving = Volume(phantom.moving.array[box], phantom.moving.grid.crop(box))
    mask = phantom.fixed.grid.points()[..., 1] > -20
    result = quick(phantom, phantom.truth, moving, fixed_mask=to_sitk(Volume(mask, phantom.fixed.grid)))
    expected = mask & moving.grid.contains(phantom.fixed.grid.points() + phantom.truth.array)
    assert np.mean(np.isfinite(result.predicted_error.array) != expected) < 0.002
    assert np.array_equal(np.isnan(result.error_p90.array), result.quality.array == 0)


@pytest.mark.parametrize(
    ("transform", "offset", "cause"),
    [
        (sitk.TranslationTransform(3, (0, 45, 0)), 0, "shifted by about 4"),
        (sitk.Euler3DTransform((0, 0, 0), 0, 0, np.pi / 2), 0, "rotated by about"),
        (sitk.TranslationTransform(3, (-20, 0, 0)), 20, "inverted"),
        (sitk.ScaleTransform(3, (-1, 1, 1)), 0, "mirrored"),
    ],
)
def test_a_registration_that_is_wrong_everywhere_is_named(phantom, transform, offset, cause):
    grid = phantom.moving.grid
    moving = Volume(
        phantom.moving.array, Grid.from_axes(grid.shape, grid.axes, grid.origin + np.array([offset, 0, 0]))
    )
    result = quick(phantom, transform, moving)
    assert cause in result.warnings[0]
    assert set(np.unique(result.quality.array)) <= {Quality.NOT_ASSESSED, Quality.WRONG}


def test_a_good_registration_reads_correct_without_a_warning(phantom):
    result = quick(phantom, phantom.truth)
    assert result.warnings == []
    assert np.mean(result.quality.array[BODY] == Quality.CORRECT) > 0.95


def test_air_around_a_good_registration_is_undecided_and_not_wrong():
    phantom = make_phantom(size=80)
    result = quick(phantom, phantom.truth)
    shares = result.summary["statistics"]["classes"]
    assert shares["wrong"] == 0 and shares["poor"] < 0.001
    assert result.quality.array[2, 2, 2] != Quality.CORRECT
    assert shares["undecided"] > 0.1


def test_a_fold_never_reads_correct_however_lax_the_limits(phantom):
    points = phantom.fixed.grid.points()
    fold = -2 * points * np.exp(-0.5 * np.sum(points**2, axis=-1, keepdims=True) / 8**2) * [1, 0, 0]
    result = quick(phantom, Volume(phantom.truth.array + fold, phantom.fixed.grid), class_limits=(50, 60))
    folded = resample(result.volume("state/jacobian.nrrd"), phantom.fixed.grid) <= 0
    assert folded.any()
    assert np.all(result.quality.array[folded] == Quality.UNDECIDED)
    assert result.summary["statistics"]["folded_share"] > 0


def test_a_result_without_a_folder_is_private_and_goes_with_its_object(phantom):
    result = quick(phantom, phantom.registration)
    path = result.path
    assert path.parents[1].stat().st_mode & 0o077 == 0
    del result
    gc.collect()
    assert not path.exists()


def test_the_summary_identifies_the_inputs_without_naming_them(quick_result, phantom_files):
    digest = hashlib.sha256(phantom_files["fixed"].read_bytes()).hexdigest()
    assert quick_result.summary["inputs"]["fixed"]["sha256"] == digest
    assert phantom_files["fixed"].parent.name not in json.dumps(quick_result.summary)


def test_the_demo_draws_true_beside_predicted_error(tmp_path):
    result = ru.demo(tmp_path / "demo", preset="quick")
    picture = sitk.GetArrayFromImage(sitk.ReadImage(result.path / "true_and_predicted.png")).astype(int)
    halves = np.array_split(picture[:-70, :, 0] - picture[:-70, :, 2] > 80, 2, axis=1)
    assert halves[0].sum() > 2000
    assert halves[1].sum() == pytest.approx(halves[0].sum(), rel=0.5)
