"""Fields of results whose transform and predicted error are chosen so that the answer is known."""

import numpy as np
import pytest
from scipy.stats import entropy, norm

import RegistrationUncertaintyLib as ru
from fields_examples import ball, designed_result, on_grid, rigid_noise, write_segmentation
from RegistrationUncertaintyLib.fields.propagation import Request, write_fields
from RegistrationUncertaintyLib.inputs.shapes import read_shape
from RegistrationUncertaintyLib.inputs.structures import read_structures
from RegistrationUncertaintyLib.results import field_files as files
from RegistrationUncertaintyLib.results import folder
from RegistrationUncertaintyLib.results.grid import Grid, Volume
from RegistrationUncertaintyLib.results.nrrd import write_nrrd
from RegistrationUncertaintyLib.results.sampling import Calibration, Sampling, calibrated_posterior
from RegistrationUncertaintyLib.results.tables import read_table

GRID = Grid.axial((30, 30, 30), 2.0, -29.0)
X = GRID.points()[..., 0]
RAMP = Volume(np.float32(X + 40), GRID)


def labels_of(array, grid=GRID):
    return read_structures(Volume(np.asarray(array) * 1, grid))


def fill(result, sampling=None, **inputs):
    write_fields(result, Request(**inputs), sampling or Sampling())
    return ru.Result(result, finished=False).summary["fields"]


def test_samples_have_the_centre_spread_and_correlation_that_they_are_given(tmp_path):
    result = designed_result(tmp_path, Grid.axial((60, 60, 60), 2.5), residual=(8, 0, 0), error=(3, 4, 8))
    sampling = Sampling(samples=200, calibration=Calibration(1.6, 0.3, 0.25, 0, 0, 0, 12))
    posterior = calibrated_posterior(result, sampling)
    np.testing.assert_allclose(posterior.mean()[3, 4, 5], (2, 0, 0), atol=1e-5)
    noise = posterior.deviations - posterior.mean()
    assert noise.std() == pytest.approx(np.hypot(0.3 * 5, 0.25 * (8 - 2)), rel=0.03)
    matern = (1 + np.sqrt(3)) * np.exp(-np.sqrt(3))
    assert np.mean(noise[:, 2:] * noise[:, :-2]) / noise.var() == pytest.approx(matern, abs=0.1)
    box = (slice(3, 5), slice(7, 9), slice(0, 2))
    np.testing.assert_allclose(
        calibrated_posterior(result, sampling, box).table(), posterior.table()[box], atol=1e-4
    )


def lengths_of(result):
    return np.linalg.norm(calibrated_posterior(result, Sampling()).deviations, axis=-1)


def test_a_predicted_error_that_the_search_did_not_find_becomes_spread(tmp_path):
    lengths = lengths_of(designed_result(tmp_path, GRID, error=(5, 8, 14)))
    assert np.median(lengths) == pytest.approx(8, rel=0.2)


def test_a_far_match_that_the_model_disbelieves_hardly_moves_the_samples(tmp_path):
    lengths = lengths_of(designed_result(tmp_path, GRID, residual=(30, 0, 0), error=(1, 1.5, 3), floor=1))
    assert np.quantile(lengths, 0.8) < 4


def test_a_doubted_residual_spreads_the_samples_most_along_itself_and_alike_everywhere(tmp_path):
    result = designed_result(tmp_path, GRID, residual=(0, 4, 0), error=(1, 4, 11))
    sampling = Sampling(samples=200, calibration=Calibration(0.4, 0.02, 0, 1, 0, 0, 6))
    deviations = calibrated_posterior(result, sampling).deviations
    first, last = deviations[:, 0, 0, 0], deviations[:, -1, -1, -1]
    np.testing.assert_allclose([first.mean(axis=0), first.std(axis=0)], [(0, 2, 0), (0.2, 2, 0.2)], atol=0.06)
    assert np.corrcoef(first[:, 1], last[:, 1])[0, 1] > 0.95


def test_the_probability_across_a_flat_boundary_is_the_normal_distribution_around_the_corrected_edge(
    tmp_path,
):
    result = designed_result(tmp_path, GRID, shift=(4, 0, 0), residual=(-6, 0, 0), error=(0, 6, 30))
    fill(result, rigid_noise(512), labels=labels_of(X < 0))
    profile = on_grid(result.volume("labels/1.nrrd"), GRID)[15, 15, 8:]
    np.testing.assert_allclose(profile, norm.cdf(0, X[0, 0, 8:] - 2, 3), atol=0.05)


def test_a_known_miss_lowers_the_expected_dice_to_that_of_two_shifted_balls(tmp_path):
    result = designed_result(tmp_path, GRID, residual=(8, 0, 0), error=(8, 8, 8))
    (row,) = fill(result, rigid_noise(), labels=labels_of(ball(GRID, 0, 14)))["labels"]["structures"]
    assert row["expected_dice"] == pytest.approx(1 - 3 * 8 / (4 * 14) + (8 / 14) ** 3 / 16, abs=0.02)
    assert row["volume_ml"] == pytest.approx(4 / 3 * np.pi * 1.4**3, rel=0.03)
    assert (row["mean_error_mm"], row["p95_error_mm"], row["wrong_share"], row["folded_share"]) == (
        8,
        8,
        1,
        0,
    )


def test_the_folded_share_is_that_of_the_structure_where_the_jacobian_is_negative(tmp_path):
    result = designed_result(tmp_path, GRID)
    working = result.volume(folder.JACOBIAN).grid
    write_nrrd(tmp_path / folder.JACOBIAN, Volume(np.float32(working.points()[..., 0]), working))
    labels = labels_of(ball(GRID, 0, 10) + 2 * ball(GRID, (20, 0, 0), 5))
    rows = fill(result, rigid_noise(), labels=labels)["labels"]["structures"]
    assert [row["folded_share"] for row in rows] == pytest.approx([0.5, 0], abs=0.02)


def test_touching_labels_share_their_probability_and_keep_large_ids(tmp_path):
    result = designed_result(tmp_path, GRID)
    ids = [0, 7, 614454277]
    fill(result, labels=labels_of(ball(GRID, 0, 16) * np.where(X < 0, *ids[1:])))
    shares = np.array([on_grid(result.volume(f"labels/{n}.nrrd"), GRID) for n in ids[1:]])
    shares = np.array([1 - shares.sum(axis=0), *shares])
    assert shares.min() == 0
    np.testing.assert_allclose(result.volume(files.LABEL_ENTROPY).array, entropy(shares, base=2), atol=1e-5)
    clear = shares.max(axis=0) > 0.5
    likeliest = result.volume(files.MOST_LIKELY_LABEL).array
    assert np.array_equal(likeliest[clear], np.take(ids, shares.argmax(axis=0))[clear])


def test_overlapping_segments_do_not_change_each_other(tmp_path):
    outer, inner = ball(GRID, 0, 20), ball(GRID, (4, 0, 0), 9)
    segments = [("body", "Body", outer), ("gtv", "Tumör", inner), ("none", "Empty", outer & ~outer)]
    both, alone = (designed_result(tmp_path / name, GRID) for name in ("both", "alone"))
    fields = fill(both, labels=read_structures(write_segmentation(tmp_path / "a.seg.nrrd", GRID, segments)))
    fill(alone, labels=labels_of(outer))
    assert np.array_equal(both.volume("labels/body.nrrd").array, alone.volume("labels/1.nrrd").array)
    body, tumour, empty = fields["labels"]["structures"]
    assert (tumour["name"], tumour["color"]) == ("Tumör", [0.1, 0.25, 0.501961])
    assert (empty["volume_ml"], empty["expected_dice"]) == (0, None)
    likeliest = both.volume(files.MOST_LIKELY_LABEL).array
    assert (likeliest[15, 15, 16], likeliest[15, 15, 8]) == (tumour["value"], body["value"])
    assert [label["probability"] for label in ru.probe(both, (4, 0, 0))["labels"]] == [1, 1]


def test_nothing_looks_certain_where_the_registration_was_not_assessed(tmp_path):
    result = designed_result(tmp_path, GRID, assessed=X < 0)
    points = read_shape([[-9, 0, 0], [9, 0, 0]], GRID)
    fields = fill(result, labels=labels_of(ball(GRID, 0, 14)), dose=RAMP, intensity=True, points=points)
    probability = on_grid(result.volume("labels/1.nrrd"), GRID)
    assert (probability[X > 0].max(), probability[X < 0].max()) == (0.5, 1)
    for name in (
        files.LABEL_ENTROPY,
        *fields["dose"]["maps"].values(),
        *fields["intensity"]["maps"].values(),
    ):
        assert np.isnan(result.volume(name).array[X > 0]).all()
        assert np.isfinite(result.volume(name).array[15, 15, 10])
    (row,) = fields["labels"]["structures"]
    assert row["not_assessed_share"] == pytest.approx(0.5, abs=0.02)
    assert row["volume_low_ml"] < 0.5 * row["volume_ml"] < 0.5 * row["volume_high_ml"]
    assert fields["dose_volume"]["structures"][0]["dmean"] is None
    assert np.isnan(np.load(tmp_path / files.POINTS_ARRAYS)["mean"][:, 0]).tolist() == [False, True]
    assert not ru.probe(result, (9, 0, 0))["assessed"] and not ru.probe(result, (-900, 0, 0))["assessed"]


def test_the_part_of_a_structure_beyond_the_fixed_image_counts_as_not_assessed(tmp_path):
    wide = Grid.axial((30, 30, 60), 2.0, -29.0)
    result = designed_result(tmp_path, GRID, moving=wide)
    labels = labels_of(ball(wide, (30, 0, 0), 14) + 2 * ball(wide, (70, 0, 0), 10), wide)
    dose = Volume(np.ones(wide.shape, np.float32), wide)
    fields = fill(result, labels=labels, dose=dose)
    cut, gone = fields["labels"]["structures"]
    assert cut["not_assessed_share"] == pytest.approx(0.5, abs=0.02)
    assert cut["volume_high_ml"] > 4 / 3 * np.pi * 1.4**3 > 1.9 * cut["volume_ml"]
    assert (gone["not_assessed_share"], gone["mean_error_mm"], gone["volume_ml"]) == (1, None, 0)
    assert gone["volume_high_ml"] == pytest.approx(4.19, rel=0.06)
    assert [row["dmean"] for row in fields["dose_volume"]["structures"]] == [None, None]


def test_a_structure_on_the_fixed_image_feels_the_dose_move_and_one_that_moves_with_it_does_not(tmp_path):
    result = designed_result(tmp_path, GRID, shift=(4, 0, 0), error=(0, 0, 20))
    cube = labels_of(np.abs(GRID.points()).max(axis=-1) < 10)
    fields = fill(result, rigid_noise(512), labels=cube, fixed_labels=cube, dose=RAMP)
    moving, fixed = fields["dose_volume"]["structures"]
    for metric, dose in (("dmean", 40), ("d95", 31), ("d2", 49)):
        figures = [fixed[metric + end] for end in ("_low", "", "_high")]
        np.testing.assert_allclose(figures, norm.ppf([0.05, 0.5, 0.95], dose + 4, 2), atol=0.5)
        assert dose - 1.01 < moving[f"{metric}_low"] < dose < moving[f"{metric}_high"] < dose + 1.01
    rows = [row for row in read_table(tmp_path / files.DVH_TABLE) if row["id"] == "fixed:1"]
    dose, *band = np.float64([list(row.values())[2:] for row in rows]).T
    for volume, mean in zip(band, norm.ppf([0.05, 0.5, 0.95], 44, 2), strict=True):
        np.testing.assert_allclose(volume, np.clip(50 - 5 * (dose - mean), 0, 100), atol=8)


def test_the_dose_outside_its_grid_is_unknown_and_not_zero(tmp_path):
    result = designed_result(tmp_path, GRID)
    half = Grid.axial((20, 20, 10), 3.0, -28.5)
    dose = Volume(np.full(half.shape, 50, np.float32), half)
    labels = labels_of(ball(GRID, (0, 0, 0), 10) + 2 * ball(GRID, (-18, 0, 0), 6))
    straddling, within = fill(result, labels=labels, dose=dose)["dose_volume"]["structures"]
    mean = result.volume("dose/mean.nrrd").array
    assert np.isnan(mean[X > 0]).all() and np.nanmin(mean) == pytest.approx(50)
    assert straddling["unknown_share"] == pytest.approx(0.5, abs=0.03) and straddling["d95"] is None
    assert (within["unknown_share"], within["d95_low"], within["dmean"]) == (0, 50, 50)
    top = read_table(tmp_path / files.DVH_TABLE)[100]
    assert 35 < float(top["volume_low"]) < 51 and float(top["volume_high"]) == 100
    assert ru.probe(result, (15, 0, 0))["dose"] is None


@pytest.mark.parametrize("shape", [(1, 40, 40), (40, 1, 40)])
def test_hypotheses_stay_in_the_plane_of_a_single_slice(tmp_path, shape):
    grid = Grid.axial(shape, 0.8)
    result = designed_result(tmp_path, grid, error=(1, 2, 3))
    points = read_shape([grid.centre], grid)
    fields = fill(result, labels=labels_of(ball(grid, grid.centre, 12), grid), intensity=True, points=points)
    assert result.volume("labels/1.nrrd").array.max() == 1
    assert fields["labels"]["structures"][0]["not_assessed_share"] == 0
    assert ru.probe(result, grid.centre)["intensity"]["unknown"] == 0
    flat, *others = np.linalg.eigvalsh(np.load(tmp_path / files.POINTS_ARRAYS)["covariance"][0])
    assert flat < 1e-8 and min(others) > 0.3


def test_labels_on_another_grid_give_the_same_probabilities(tmp_path):
    labels = ball(GRID, (3, -5, 1), 15)
    axes = GRID.axes[:, [2, 0, 1]] * [-0.5, 1, 1]
    other = Grid.from_axes((60, 30, 30), axes, (29.5, -29, -29))
    first, second = (designed_result(tmp_path / name, GRID) for name in "ab")
    fill(first, labels=labels_of(labels))
    fill(second, labels=labels_of(labels.transpose(2, 0, 1)[::-1].repeat(2, axis=0), other))
    one, two = (on_grid(result.volume("labels/1.nrrd"), GRID) for result in (first, second))
    assert np.abs(one - two).sum() < 0.1
