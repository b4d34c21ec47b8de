"""Whole assessments: however a problem is stored, the prediction at landmarks is the clean pair's."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

import RegistrationUncertaintyLib as ru
from input_files import cropped, mapped, restored, rigid_motion, write_itk, write_nifti
from input_kinds import KINDS, Problem, values_at
from RegistrationUncertaintyLib.elastix.parameters import format_parameters
from RegistrationUncertaintyLib.inputs.images import to_sitk
from RegistrationUncertaintyLib.results.grid import Grid, Volume
from RegistrationUncertaintyLib.results.nrrd import write_nrrd
from RegistrationUncertaintyLib.results.phantom import make_phantom

LIMIT_MM = 0.35


@pytest.fixture(scope="module")
def small():
    return make_phantom(size=40, spacing=2.0, failure_mm=9.0)


@pytest.fixture(scope="module")
def problem(small):
    points = np.random.default_rng(0).uniform(-20, 20, (200, 3)) + small.failure / 3
    scans = (Volume(2.5 * scan.array - 1000, scan.grid) for scan in (small.fixed, small.moving))
    return Problem(*scans, small.registration, points)


@pytest.fixture(scope="module")
def clean(problem):
    predicted = problem.predicted()
    # Otherwise a flat map would pass every test here.
    assert np.abs(predicted - np.median(predicted)).mean() > 1.5 * LIMIT_MM
    return predicted


def difference(problem, clean, **options):
    return np.abs(problem.predicted(**options) - clean).mean()


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_the_answer_is_the_clean_pairs(problem, clean, tmp_path, kind):
    (folder := tmp_path / "Zoë 100%s 肺").mkdir()
    assert difference(kind(problem, folder), clean, output=folder / "résultat 5%d") <= LIMIT_MM


storages = st.tuples(st.permutations(range(3)), st.tuples(*[st.booleans()] * 3))


@settings(derandomize=True, deadline=None, max_examples=6, database=None)
@given(st.integers(0, 2**16), storages, storages, storages)
def test_moving_the_problem_and_restoring_its_axes_leaves_the_result_in_place(problem, clean, seed, a, b, c):
    there = problem.moved(rigid_motion(seed))
    volumes = restored(there.fixed, *a), restored(there.moving, *b), restored(there.transform, *c)
    assert difference(Problem(*volumes, there.points), clean) <= LIMIT_MM


def test_one_transform_gives_one_answer_in_every_format(problem, tmp_path):
    shift = sitk.TranslationTransform(3, (2, -1, 0.5))
    turn = sitk.Euler3DTransform((5, 0, -5), 0.05, -0.04, 0.08, (0, 1, 0))
    whole = sitk.Euler3DTransform(turn)
    whole.SetTranslation(np.add(turn.GetTranslation(), shift.GetOffset()).tolist())
    for suffix in ("tfm", "mat"):
        sitk.WriteTransform(whole, tmp_path / f"a.{suffix}")
    sitk.WriteTransform(sitk.CompositeTransform([shift, turn]), tmp_path / "a.h5")

    first = {"Transform": "EulerTransform", "TransformParameters": turn.GetParameters()}
    (tmp_path / "0.txt").write_text(format_parameters(first | {"CenterOfRotationPoint": turn.GetCenter()}))
    second = {"Transform": "TranslationTransform", "TransformParameters": shift.GetOffset()}
    (tmp_path / "1.txt").write_text(
        format_parameters(second | {"InitialTransformParametersFileName": "/gone/0.txt"})
    )

    grid = Grid.axial((7, 7, 7), 20, -60)
    points = grid.points().reshape(-1, 3)
    forward, backward = (
        (mapped(t, points) - points).reshape(7, 7, 7, 3) for t in (whole, whole.GetInverse())
    )
    write_itk(tmp_path / "ants.nii.gz", to_sitk(Volume(forward, grid)))
    write_nifti(tmp_path / "slicer.nii", Volume(forward * [-1, -1, 1], grid), (1006, (), ""), five_axes=True)
    write_nrrd(
        tmp_path / "opposite.nrrd", Volume(backward, grid), keys={"displacement field type": "modeling"}
    )

    expected = replace(problem, transform=whole).predicted()
    for name in ("a.tfm", "a.mat", "a.h5", "1.txt", "ants.nii.gz", "slicer.nii", "opposite.nrrd"):
        assert difference(replace(problem, transform=tmp_path / name), expected) < 0.05, name


def test_a_small_mask_on_another_grid_limits_the_map_and_changes_no_value(problem, small):
    whole = ru.assess(problem.fixed, problem.moving, problem.transform, preset="quick").predicted_error.array
    box = np.s_[19:22, 22:25, 25:28]
    mask = Volume(np.ones((6, 12, 3), np.uint8), small.fixed.grid.crop(box).resized((6, 12, 3)))
    mask = restored(mask, (2, 0, 1), (1, 0, 0))
    masked = ru.assess(problem.fixed, problem.moving, problem.transform, preset="quick", fixed_mask=mask)
    expected = np.full_like(whole, np.nan)
    expected[box] = whole[box]
    np.testing.assert_array_equal(masked.predicted_error.array, expected)


def test_masks_labels_and_dose_may_be_on_other_grids_or_off_by_rounding(problem, small):
    def rounded(volume):
        return Volume(volume.array, Grid(volume.grid.shape, volume.grid.affine * (1 + 2e-6)))

    def elsewhere(volume):
        return restored(cropped(volume, np.s_[2:-1, 3:, :-2]), (1, 2, 0), (0, 1, 1))

    mask = Volume(np.pad(np.ones((30, 30, 30), np.uint8), 5), small.fixed.grid)
    found = []
    for change in (lambda volume: volume, rounded, elsewhere):
        extras = {"fixed_mask": mask, "moving_labels": small.moving_labels, "moving_dose": small.moving_dose}
        extras = {name: change(volume) for name, volume in extras.items()}
        result = ru.assess(problem.fixed, problem.moving, problem.transform, preset="quick", **extras)
        maps = (result.volume(name) for name in ("quality.nrrd", "labels/1.nrrd", "dose/mean.nrrd"))
        found.append([values_at(volume, problem.points) for volume in maps])
        assert np.array_equal(result.quality.array > 0, mask.array)
    np.testing.assert_allclose(found[1:], [found[0]] * 2, atol=0.05)


@pytest.mark.usefixtures("decimal_comma")
def test_a_decimal_comma_locale_changes_no_number(phantom_files, quick_result, tmp_path):
    files = [shutil.copy(phantom_files[name], tmp_path) for name in ("fixed", "moving", "registration")]
    result = ru.assess(*files, preset="quick")
    assert (result.path / "predicted_error.nrrd").read_bytes() == (
        quick_result.path / "predicted_error.nrrd"
    ).read_bytes()
