"""Ensembles and whole registrations, by real elastix."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

import RegistrationUncertaintyLib as ru
from known_motion import moved_pair
from RegistrationUncertaintyLib.elastix import residual
from RegistrationUncertaintyLib.elastix.driver import start_elastix
from RegistrationUncertaintyLib.elastix.parameters import format_parameters, parameter_map
from RegistrationUncertaintyLib.jobs.register import register_scans
from RegistrationUncertaintyLib.posteriors.ensembles import Ensemble, run_ensemble
from RegistrationUncertaintyLib.results.grid import Grid, Volume
from RegistrationUncertaintyLib.results.settings import silent
from RegistrationUncertaintyLib.working.displacement import displacement_of, map_points
from RegistrationUncertaintyLib.working.pair import Pair
from RegistrationUncertaintyLib.working.parallel import using_threads

SHORT = Ensemble("linear", 2, residual.Recipe(levels=2, iterations=15))


@pytest.fixture(scope="module")
def pair(phantom):
    return Pair.of(phantom.fixed, phantom.moving)


def members(pair, executable=None, seed=0, threads=None):
    with using_threads(threads), start_elastix(executable) as elastix:
        return run_ensemble(elastix, pair, SHORT, seed, lambda count: None)


def test_the_executable_and_the_embedded_elastix_agree_on_any_number_of_cores(pair, elastix_executable):
    embedded = members(pair, threads=2)
    np.testing.assert_allclose(members(pair, elastix_executable, threads=1), embedded, atol=1e-4)
    assert np.abs(embedded[0] - embedded[1]).mean() > 0.1
    assert np.abs(members(pair, elastix_executable, seed=1) - embedded).mean() > 0.1


def test_a_member_is_evaluated_as_transformix_does(pair, elastix_executable):
    with start_elastix(elastix_executable) as elastix:
        (field,) = residual.register_residuals(elastix, pair, SHORT.recipe, [5], pair.grid)
        (result,) = elastix.folder.glob("*/TransformParameters.0.txt")
        command = ["transformix", "-def", "all", "-tp", result, "-out", "."]
        subprocess.run(command, cwd=elastix.folder, check=True, capture_output=True)
        expected = sitk.GetArrayFromImage(sitk.ReadImage(elastix.folder / "deformationField.mhd"))
    assert np.abs(expected).mean() > 0.3
    np.testing.assert_allclose(field, expected * pair.scale, atol=1e-3)


def test_local_contrast_finds_faint_motion_that_a_bias_field_hides():
    pair, truth = moved_pair(lambda points: np.array([3.0, -2.0, 2.0]), (48, 48, 48))
    shading = 4 * np.sin(np.linspace(0, 4, 48, dtype=np.float32))
    shaded, errors = replace(pair, fixed=pair.fixed + shading), []
    with start_elastix() as elastix:
        for recipe in (residual.Recipe(detail_mm=6), residual.Recipe()):
            (field,) = residual.register_residuals(elastix, shaded, recipe, [1], pair.grid)
            errors.append(np.median(np.linalg.norm(field - truth, axis=-1)))
    assert errors[0] < 1 and errors[1] > 3


def test_registering_recovers_a_far_offset_and_the_deformation(phantom):
    grid, offset = phantom.moving.grid, np.array([300.0, -200.0, 150.0])
    moving = Volume(phantom.moving.array, Grid.from_axes(grid.shape, grid.axes, grid.origin + offset))
    found = displacement_of(register_scans(phantom.fixed, moving, [], None, 0, silent), phantom.fixed.grid)
    assert np.linalg.norm(found - offset - phantom.truth.array, axis=-1)[8:-8, 8:-8, 8:-8].mean() < 0.6


def test_the_users_parameter_files_make_the_registration(phantom_files, tmp_path):
    fixed = sitk.ReadImage(phantom_files["moving"])
    moving = sitk.Image(fixed)
    moving.SetOrigin(np.add(fixed.GetOrigin(), (4, -3, 2)))
    stage = parameter_map("EulerTransform", fixed.GetSize(), levels=2, iterations=100, seed=1)
    stage["AutomaticScalesEstimation"] = "true"
    (tmp_path / "shift.txt").write_text(format_parameters(stage))
    result = ru.assess(fixed, moving, register=True, parameters=[tmp_path / "shift.txt"], preset="quick")
    transform = sitk.ReadTransform(result.path / "transform.h5")
    assert transform.IsLinear()
    assert transform.TransformPoint((0, 0, 0)) == pytest.approx((4, -3, 2), abs=0.3)


def test_the_lung_pair_is_registered_within_two_millimetres(public_data):
    lung = public_data / "landmarks" / "lung_spread"
    result = ru.assess(lung / "fixed.nrrd", lung / "moving.nrrd", register=True, preset="quick")
    fixed, moving = (
        np.loadtxt(lung / f"{n}_landmarks.csv", delimiter=",", skiprows=1) for n in ("fixed", "moving")
    )
    found = map_points(sitk.ReadTransform(result.path / "transform.h5"), fixed)
    assert np.linalg.norm(found - moving, axis=1).mean() <= 2.0
    assert result.warnings == []
