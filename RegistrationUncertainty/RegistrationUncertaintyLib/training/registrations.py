"""Registrations of mixed quality, by several real algorithms, of scans whose true deformation is known."""

import os

import numpy as np
import SimpleITK as sitk

from ..elastix.driver import start_elastix
from ..elastix.residual import Recipe, register_residuals
from ..posteriors.search import search
from ..results.errors import ElastixError
from ..results.grid import Array, Volume
from ..working.displacement import length, linear_part
from ..working.filters import gaussian, resize
from ..working.pair import Pair
from .anatomy import smooth_noise

_RECIPES = {
    "elastix fine": Recipe(perturbation_mm=0),
    "elastix coarse": Recipe(grid_mm=35, perturbation_mm=0),
    "elastix one level": Recipe(levels=1, grid_mm=15, perturbation_mm=0),
    "elastix few samples": Recipe(iterations=80, samples=150, grid_mm=15, perturbation_mm=0),
}
KINDS = (
    "linear",
    "elastix fine",
    "search",
    "local failure",
    "elastix coarse",
    "demons",
    "near truth",
    "elastix few samples",
    "elastix failure",
    "elastix one level",
    "misplaced",
)


def mixed_registration(
    kind: str, truth: Pair, rng: np.random.Generator, elastix: str | os.PathLike[str] | None
) -> Array:
    """A displacement on the working grid, in LPS mm. ``truth`` holds the true one."""
    unit, grid = truth.scale, truth.grid
    in_plane = np.array(grid.shape) > 1

    def wander(size_mm: float, length_mm: float) -> Array:
        return truth.to_lps(size_mm / 2 * in_plane * smooth_noise(rng, grid, length_mm * unit, 3))

    start = truth.under(linear_part(Volume(truth.displacement + wander(1.5, 60), grid), truth.in_fixed))
    if kind == "linear":
        return start.displacement
    if kind == "misplaced":
        return start.displacement + wander(rng.uniform(4, 14), 150)
    if kind == "near truth":
        return truth.displacement + wander(rng.uniform(0.1, 1.5), 15)
    if kind == "local failure":
        return gaussian(truth.displacement, 1.5) + wander(0.5, 15) + _bumps(truth, rng)
    if kind == "search":
        # The assessment's own algorithm: the forest has to learn that agreeing with it proves little.
        return gaussian(search(start).displacement, rng.uniform(0, 3))
    if kind == "demons":
        return _demons(start)
    with start_elastix(elastix) as driver:
        recipe = _RECIPES.get(kind, _RECIPES["elastix fine"])
        (result,) = register_residuals(driver, start, recipe, [int(rng.integers(2**31))], grid)
    if isinstance(result, ElastixError):
        raise result
    return result + (_bumps(truth, rng) if kind == "elastix failure" else 0)


def _bumps(pair: Pair, rng: np.random.Generator) -> Array:
    points = pair.lattice.points()
    field = np.zeros(points.shape)
    for centre in rng.choice(points.reshape(-1, 3), rng.integers(3, 9)):
        width = rng.uniform(10, 28)
        steps = rng.normal(size=3) * (np.array(pair.grid.shape) > 1)
        push = pair.to_lps(steps / length(steps) * rng.uniform(0.2, 1.1) * width / 2)
        field += np.exp(-0.5 * (length(points - centre) / (width * pair.scale)) ** 2)[..., None] * push
    return resize(field, pair.grid.shape)


def _demons(start: Pair) -> Array:
    """SimpleITK's symmetric demons, at a quarter and then half of the working resolution."""
    axes = np.flatnonzero(np.array(start.grid.shape) > 1)
    for factor in (4, 2):
        shape = tuple(max(n // factor, min(n, 2)) for n in start.grid.shape)
        fixed, warped = (
            sitk.GetImageFromArray(resize(a, shape).squeeze()) for a in (start.fixed, start.warped)
        )
        demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
        demons.SetNumberOfIterations(30)
        demons.SetStandardDeviations(1.5)
        field = sitk.GetArrayFromImage(demons.Execute(fixed, sitk.HistogramMatching(warped, fixed)))
        steps = np.zeros((*shape, 3))
        steps[..., axes] = field[..., ::-1].reshape(*shape, -1)
        residual = resize(start.to_lps(steps * start.grid.shape / shape), start.grid.shape)
        start = start.under(start.after(residual, start.grid))
    return start.displacement
