"""The bundled models on real scans. ``Testing/benchmarks/accuracy.py`` measures all pairs."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.stats import spearmanr

import RegistrationUncertaintyLib as ru
from RegistrationUncertaintyLib.results.settings import Quality
from RegistrationUncertaintyLib.working.displacement import map_points


def at_landmarks(pair, transform):
    """The result, and at each landmark the true error, the predicted one and the class."""
    result = ru.assess(pair / "fixed.nrrd", pair / "moving.nrrd", transform, preset="quick")
    fixed, moving = (
        np.loadtxt(pair / f"{n}_landmarks.csv", delimiter=",", skiprows=1) for n in ("fixed", "moving")
    )
    voxels = tuple(np.rint(result.quality.grid.to_index(fixed)).astype(int).T)
    true = np.linalg.norm(map_points(transform, fixed) - moving, axis=1)
    return result, true, np.nan_to_num(result.predicted_error.array[voxels]), result.quality.array[voxels]


def test_errors_in_the_lung_are_predicted_within_a_millimetre(public_data):
    lung = public_data / "landmarks" / "lung_spread"
    runs = [
        at_landmarks(lung, sitk.ReadTransform(lung / "transforms" / n))
        for n in ("linear.tfm", "elastix_10mm.h5")
    ]
    true, predicted = (np.concatenate([run[column] for run in runs]) for column in (1, 2))
    assert np.abs(true - predicted).mean() <= 1.0
    assert spearmanr(true, predicted)[0] >= 0.7
    assert [run[0].warnings for run in runs] == [[], []]


@pytest.mark.parametrize(
    ("pair", "file", "cause"),
    [
        ("landmarks/lung_spread", "linear.tfm", "inverted"),
        ("landmarks_multimodal/brain_resect_2", "elastix_10mm.h5", "cannot be matched"),
    ],
)
def test_a_failed_registration_reads_correct_nowhere(public_data, pair, file, cause):
    transform = sitk.ReadTransform(public_data / pair / "transforms" / file)
    result, _, _, classes = at_landmarks(
        public_data / pair, transform.GetInverse() if cause == "inverted" else transform
    )
    assert cause in result.warnings[0]
    assert Quality.CORRECT not in classes
