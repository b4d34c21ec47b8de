"""Registering what a transform has left: B-splines between the fixed and the warped scan.

elastix sees both on the working grid, with axes along its own and voxels of the nominal size. So the
same maps suit any orientation and scale, and three banded products evaluate a result.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..inputs.elastix_files import parse_parameters
from ..results.errors import ElastixError
from ..results.grid import Array, Grid
from ..results.working_grid import NOMINAL_SPACING
from ..working.displacement import bspline_field
from ..working.filters import gaussian
from ..working.pair import Pair
from .driver import Elastix, Run
from .parameters import ParameterMap, bspline_map

_NOISE_FLOOR = 0.1
"""Times the mean local variance. Without it, noise in empty regions would weigh as much as anatomy."""


@dataclass(frozen=True)
class Recipe:
    """One B-spline registration. Lengths are nominal mm.

    It starts from a frozen spline whose coefficients are uniform in ± ``perturbation_mm``. With
    ``detail_mm``, it matches the scans' local contrast within that Gaussian width, not their intensities.
    """

    levels: int = 3
    iterations: int = 150
    samples: int = 2000
    grid_mm: float = 10.0
    perturbation_mm: float = 2.0
    detail_mm: float = 0.0


def register_residuals(
    elastix: Elastix,
    pair: Pair,
    recipe: Recipe,
    seeds: Sequence[int],
    grid: Grid,
    finished: Callable[[int], None] = lambda count: None,
) -> list[Array | ElastixError]:
    """For each seed, the displacement T(x + r) − x on ``grid`` in LPS mm, or why the run failed."""
    size = [n for n in pair.grid.shape[::-1] if n > 1]
    fixed, moving = (
        elastix.add_image(_nominal_image(_detail(scan, recipe.detail_mm) if recipe.detail_mm else scan))
        for scan in (pair.fixed, pair.warped)
    )
    mask = elastix.add_image(_nominal_image(pair.overlap.view(np.uint8)))
    starts = [_perturbation(size, recipe, seed) if recipe.perturbation_mm else None for seed in seeds]
    maps = [_parameters(size, recipe, seed) for seed in seeds]
    runs = [Run(fixed, moving, [one], mask, start) for one, start in zip(maps, starts, strict=True)]
    results: list[Array | ElastixError] = []
    for outcome, start in zip(elastix.run(runs, finished), starts, strict=True):
        if isinstance(outcome, Path):
            splines = [parse_parameters(outcome.read_text(encoding="utf-8")), *([start] if start else [])]
            steps = np.sum([_evaluate(spline, pair.grid, grid) for spline in splines], axis=0)
            finite = np.isfinite(steps).all()
            results.append(pair.after(pair.to_lps(steps), grid) if finite else ElastixError("it diverged"))
        else:
            results.append(outcome)
    return results


def _detail(scan: Array, width_mm: float) -> Array:
    """Faint vessels weigh as much in this as the body's outline does, and a bias field nothing."""
    sigma = width_mm / NOMINAL_SPACING
    detail = scan - gaussian(scan, sigma)
    variance = gaussian(detail * detail, sigma)
    return detail / np.sqrt(variance + np.float32(_NOISE_FLOOR * variance.mean() + 1e-12))


def _parameters(size: list[int], recipe: Recipe, seed: int) -> ParameterMap:
    options = {"levels": recipe.levels, "iterations": recipe.iterations, "samples": recipe.samples}
    parameters = bspline_map(size, recipe.grid_mm, seed=seed, **options) | {"HowToCombineTransforms": "Add"}
    if recipe.detail_mm:
        # elastix's usual pyramid would blur the detail away, so longer steps give the reach instead.
        to_come = range(recipe.levels)[::-1]
        parameters["ImagePyramidSchedule"] = [2 ** max(n - 1, 0) for n in to_come for _ in size]
        parameters["MaximumStepLength"] = [round(NOMINAL_SPACING * 1.7**n, 1) for n in to_come]
    return parameters


def _nominal_image(array: Array) -> sitk.Image:
    image = sitk.GetImageFromArray(array.squeeze())
    image.SetSpacing([NOMINAL_SPACING] * image.GetDimension())
    return image


def _perturbation(size: list[int], recipe: Recipe, seed: int) -> ParameterMap:
    dimensions, extent = len(size), (np.array(size) - 1) * NOMINAL_SPACING
    nodes = np.ceil(extent / recipe.grid_mm).astype(int) + 4
    offsets = np.random.default_rng(seed).uniform(-1, 1, dimensions * nodes.prod()) * recipe.perturbation_mm
    identity = np.eye(dimensions).ravel().tolist()
    return {
        "Transform": "RecursiveBSplineTransform",
        "NumberOfParameters": len(offsets),
        "TransformParameters": offsets.round(3).tolist(),
        "InitialTransformParametersFileName": "NoInitialTransform",
        "HowToCombineTransforms": "Add",
        "FixedImageDimension": dimensions,
        "MovingImageDimension": dimensions,
        "Size": size,
        "Index": [0] * dimensions,
        "Spacing": [NOMINAL_SPACING] * dimensions,
        "Origin": [0] * dimensions,
        "Direction": identity,
        "UseDirectionCosines": "true",
        "GridSize": nodes.tolist(),
        "GridIndex": [0] * dimensions,
        "GridSpacing": [recipe.grid_mm] * dimensions,
        "GridOrigin": ((extent - (nodes - 1) * recipe.grid_mm) / 2).tolist(),
        "GridDirection": identity,
        "BSplineTransformSplineOrder": 3,
    }


def _evaluate(spline: ParameterMap, working: Grid, grid: Grid) -> Array:
    """An elastix B-spline on ``grid``, a resizing of ``working``: working voxels, numpy order."""
    axes = [axis for axis in (2, 1, 0) if working.shape[axis] > 1]
    nodes, origin, spacing = np.ones(3, int), np.zeros(3), np.ones(3)
    nodes[axes], origin[axes], spacing[axes] = spline["GridSize"], spline["GridOrigin"], spline["GridSpacing"]
    coefficients = np.zeros((*nodes, 3), np.float32)
    values = np.array(spline["TransformParameters"], np.float32).reshape(len(axes), *nodes)
    coefficients[..., axes] = np.moveaxis(values, 0, -1) / NOMINAL_SPACING
    positions = [
        (((np.arange(new) + 0.5) * old / new - 0.5) * NOMINAL_SPACING - origin[axis]) / spacing[axis]
        for axis, (old, new) in enumerate(zip(working.shape, grid.shape, strict=True))
    ]
    return bspline_field(coefficients, positions)
