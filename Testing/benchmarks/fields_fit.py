"""Fitting the constants of the calibrated samples, on generated cases that judge nothing."""

from dataclasses import replace
from itertools import product

import numpy as np
from fields_scores import FIGURES, bounds, coverage, true_figures
from scipy.optimize import minimize
from scipy.special import logsumexp
from scipy.stats import norm

from RegistrationUncertaintyLib.fields.dose_volume import DoseVolumes
from RegistrationUncertaintyLib.fields.push import Pusher
from RegistrationUncertaintyLib.fields.structure_files import each_placed
from RegistrationUncertaintyLib.fields.structures import Assessment
from RegistrationUncertaintyLib.inputs.structures import read_structures
from RegistrationUncertaintyLib.results import folder
from RegistrationUncertaintyLib.results.nrrd import read_nrrd
from RegistrationUncertaintyLib.results.sampling import (
    Calibration,
    Sampling,
    calibrated_posterior,
    centre_and_spread,
)
from RegistrationUncertaintyLib.working.resample import sample

CORRELATIONS_MM = (10, 16, 25)
FLOORS = (0.5, 1.0)
_POINTS = 200


def fit(cases, preset):
    """First the distribution at a point, by likelihood; then what only whole structures show, by coverage."""
    assessed = [(case, case.assessed(preset)) for case in cases]
    pointwise = fit_points(assessed)
    print(pointwise, flush=True)
    misses = {}
    for correlation, floor in product(CORRELATIONS_MM, FLOORS):
        calibration = replace(pointwise, correlation_mm=float(correlation), floor=floor)
        shares = coverages(assessed, calibration)
        misses[calibration] = np.square(shares - 0.9).sum()
        print(
            f"correlation {correlation} mm, floor {floor}: volume, Dmean, D95 covered {shares.round(3)}",
            flush=True,
        )
    return min(misses, key=misses.get)


def fit_points(assessed):
    """The five pointwise constants under which the true residuals inside the structures are likeliest."""
    error, residual, quantiles, floor = map(
        np.concatenate, zip(*(_points(*one) for one in assessed), strict=True)
    )
    normal = norm.ppf((np.arange(12) + 0.5) / 12)

    def surprise(constants):
        calibration = Calibration(*constants, floor=0)
        centre, sigma, along = centre_and_spread(residual, quantiles, floor, calibration)
        miss, stretched = error - centre, sigma**2 + np.sum(along**2, axis=1)
        squares = (np.sum(miss**2, axis=1) - np.sum(miss * along, axis=1) ** 2 / stretched) / sigma**2
        factors = np.exp(calibration.tail * normal)
        mixture = logsumexp(-0.5 * squares[:, None] / factors**2 - 3 * np.log(factors), axis=1)
        return np.mean(np.log(sigma**2 * np.sqrt(stretched)) - mixture)

    best = minimize(surprise, [0.3, 0.2, 1, 1, 0.5], bounds=[(0.01, 3)] * 5, options={"ftol": 1e-6})
    return Calibration(*best.x.round(2).tolist())


def coverages(assessed, calibration):
    """Of the intervals for volume, Dmean and D95, without writing any file."""
    rows = []
    for seed, (case, result) in enumerate(assessed):
        posterior = calibrated_posterior(result, Sampling(seed=seed, calibration=calibration))
        pusher, truths = Pusher(posterior, result.volume(folder.DISPLACEMENT)), true_figures(case)
        doses = DoseVolumes(pusher, read_nrrd(case.home / "dose.nrrd"))
        for placed in each_placed(
            read_structures(case.moving_labels), pusher, Assessment(result), lambda p: p
        ):
            row = placed.figures() | doses.measure(placed).metrics
            if row["id"] in truths and row["dmean"] is not None:
                rows.append([[*bounds(row, name), truths[row["id"]][name]] for name in FIGURES[:3]])
    return np.array([coverage(figure) for figure in np.swapaxes(rows, 0, 1)])


def _points(case, result):
    truth = read_nrrd(case.home / "truth.nrrd")
    inside = np.argwhere((read_nrrd(case.fixed_labels).array > 0) & (result.quality.array > 0))
    chosen = np.random.default_rng(0).choice(inside, _POINTS)
    shift, residual, quantiles = (
        sample(result.volume(name), truth.grid.to_lps(chosen)).astype(float)
        for name in (folder.DISPLACEMENT, folder.RESIDUAL, folder.ERROR_QUANTILES)
    )
    floor = np.full(_POINTS, result.summary["settings"]["error_floor_mm"])
    return truth.array[tuple(chosen.T)] - shift, residual, quantiles, floor
