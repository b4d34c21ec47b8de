"""Scoring a result's ensemble fields against the truth."""

from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter

import RegistrationUncertaintyLib as ru
from RegistrationUncertaintyLib.inputs.structures import read_structures
from RegistrationUncertaintyLib.results import folder
from RegistrationUncertaintyLib.results.nrrd import read_nrrd
from RegistrationUncertaintyLib.results.probe import nearest
from RegistrationUncertaintyLib.working.resample import resample

BLURS_MM = (0.25, 0.4, 0.5, 0.65, 0.8, 1, 1.25, 1.5, 2, 2.5, 3, 4, 6, 8)
FIGURES = ("volume", "dmean", "d95", "fixed dmean", "fixed d95")
BINS = 10


def label_maps(case, result, source):
    """Per structure, on the fixed grid: the truth, the plainly propagated label, and the probability."""
    moving, fixed = read_structures(case.moving_labels), read_structures(case.fixed_labels)
    ru.propagate(result, moving_labels=case.moving_labels, source=source)
    grid = result.quality.grid
    points = grid.points()
    true, plain = (
        np.array([0, *(item.value for item in structures.items)])[nearest(structures.layers, at)[..., 0]]
        for structures, at in (
            (fixed, points),
            (moving, points + resample(result.volume(folder.DISPLACEMENT), grid)),
        )
    )
    for row in result.summary["fields"]["labels"]["structures"]:
        probability = resample(result.volume(row["file"]), grid, outside=0)
        yield true == row["value"], np.float32(plain == row["value"]), probability


def brier(true, probability):
    """Summed over voxels; only ratios are reported, so the size of the background does not matter."""
    return np.square(probability - true).sum(dtype=float)


def blurred_briers(true, plain, spacing):
    return np.array([brier(true, gaussian_filter(plain, mm / spacing)) for mm in BLURS_MM])


def reliability(true, probability):
    """(3, BINS): the count, summed probability and summed truth of the voxels that are not certain."""
    unsure = (probability > 1e-3) & (probability < 1 - 1e-3)
    bins = (probability[unsure] * BINS).astype(int)
    return np.array([np.bincount(bins, w, BINS) for w in (None, probability[unsure], true[unsure])])


def intervals(case, result):
    """Per figure, rows of (low, high, truth), as ``propagate`` reports them.

    The first three figures are of the moving structures; the "fixed" ones of the true structures in the
    fixed image, under the moving dose. An interval that was withheld is NaN, and covers nothing.
    """
    inputs = {"moving_labels": case.moving_labels, "fixed_labels": case.fixed_labels}
    fields = ru.propagate(result, **inputs, moving_dose=case.home / "dose.nrrd").summary["fields"]
    doses = {row["id"]: row for row in fields["dose_volume"]["structures"]}
    found = {figure: [] for figure in FIGURES}
    for row, truth in ((row, true_figures(case).get(row["id"])) for row in fields["labels"]["structures"]):
        for figure in FIGURES if truth else ():
            *fixed, name = figure.split()
            found[figure].append([*bounds(row | doses["fixed:" * len(fixed) + row["id"]], name), truth[name]])
    return {figure: np.array(rows, float) for figure, rows in found.items()}


def bounds(row, name):
    return [row[f"{name}_{end}{'_ml' * (name == 'volume')}"] for end in ("low", "high")]


@cache
def true_figures(case):
    """By label, under the true deformation: the volume in ml, Dmean and D95."""
    labels, truth = read_nrrd(case.fixed_labels).array, read_nrrd(case.home / "truth.nrrd")
    dose = resample(read_nrrd(case.home / "dose.nrrd"), truth.grid, truth.array)
    doses = {str(value): dose[labels == value] for value in np.unique(labels[labels > 0])}
    return {
        key: {
            "volume": len(values) * truth.grid.voxel_volume / 1000,
            "dmean": values.mean(),
            "d95": np.quantile(values, 0.05, method="inverted_cdf"),
        }
        for key, values in doses.items()
    }


def pooled(cases):
    """One table of :func:`intervals` from those of several cases."""
    return {figure: np.concatenate([case[figure] for case in cases]) for figure in FIGURES}


def coverage(rows):
    """The slack is the tables' rounding to six digits."""
    low, high, true = rows.T
    return np.mean((low <= true * (1 + 1e-5)) & (true * (1 - 1e-5) <= high))
