"""Posteriors and result folders whose contents are chosen by hand, for the tests and pictures of fields."""

import numpy as np
from scipy.ndimage import gaussian_filter

from RegistrationUncertaintyLib.fields.push import Pusher
from RegistrationUncertaintyLib.posteriors.walker import random_walker
from RegistrationUncertaintyLib.results import folder
from RegistrationUncertaintyLib.results.grid import Grid, Volume
from RegistrationUncertaintyLib.results.nrrd import write_nrrd
from RegistrationUncertaintyLib.results.posterior import Posterior
from RegistrationUncertaintyLib.results.sampling import Calibration, Sampling
from RegistrationUncertaintyLib.results.settings import CLASS_LIMITS, classify
from RegistrationUncertaintyLib.results.working_grid import lattice_of, working_grid


def everywhere(grid):
    return Volume(np.ones(grid.shape, bool), grid)


def discrete_pusher(grid, displacements, weights):
    """The same LPS ``displacements`` (K, 3) at every voxel, with ``weights`` (slice, row, column, K)."""
    deviations = np.broadcast_to(
        np.float32(displacements)[:, None, None, None], (len(displacements), *grid.shape, 3)
    )
    weights = np.moveaxis(np.broadcast_to(np.float32(weights), (*grid.shape, len(displacements))), -1, 0)
    return Pusher(Posterior(grid, deviations, weights), Volume(np.zeros((*grid.shape, 3), np.float32), grid))


def circle_and_ellipse():
    """Figure 5 of Luo et al.: a circle registered to an ellipse by a random walker with 121 displacements.

    Returns the fixed and moving images, the pusher, and each pixel's elliptical radius, 1 at the edge.
    """
    grid = Grid.axial((1, 64, 64), origin=(-31.5, -31.5, 0))
    x, y, _ = np.moveaxis(grid.points(), -1, 0)
    radius = np.hypot(x / 20, y / 13)
    fixed, moving = (np.float32(50 + 150 * inside) for inside in (radius < 1, np.hypot(x, y) < 16))
    steps = [(i, j, 0) for i in range(-5, 6) for j in range(-5, 6)]
    one, other = (gaussian_filter(image / 150, 1.5) for image in (fixed, moving))
    costs = np.stack([(one - np.roll(other, (-i, -j), (2, 1))) ** 2 for i, j, _ in steps], axis=-1)
    weights = random_walker(one, costs, beta=10.0, gamma=0.4, temperature=0.01)
    return Volume(fixed, grid), Volume(moving, grid), discrete_pusher(grid, steps, weights), radius


def designed_result(
    path,
    fixed,
    *,
    shift=(0, 0, 0),
    residual=(0, 0, 0),
    error=(0.5, 1, 2),
    floor=0,
    assessed=True,
    moving=None,
):
    """A result whose transform, residual and error quantiles are the same all over the grid ``fixed``."""
    working = working_grid(fixed)
    lattice, moving = lattice_of(working), moving or fixed

    def constant(grid, value):
        return Volume(np.full(grid.shape + np.shape(value), value, np.float32), grid)

    median, p90 = (
        np.where(assessed, constant(fixed, value).array, np.float32(np.nan)) for value in error[1:]
    )
    volumes = {
        folder.PREDICTED_ERROR: Volume(median, fixed),
        folder.ERROR_P90: Volume(p90, fixed),
        folder.QUALITY: Volume(classify(median, p90, CLASS_LIMITS), fixed),
        folder.DISPLACEMENT: constant(working, shift),
        folder.JACOBIAN: constant(working, 1),
        folder.RESIDUAL: constant(lattice, residual),
        folder.ERROR_QUANTILES: constant(lattice, error),
        folder.MOVING: Volume(np.float32(moving.points()[..., 0]), moving),
    }
    for name, volume in volumes.items():
        write_nrrd(path / name, volume)
    summary = {"format_version": folder.FORMAT_VERSION, "seed": 0, "settings": {"error_floor_mm": floor}}
    folder.write_summary(path, summary)
    return folder.Result(path, finished=False)


def rigid_noise(samples=64):
    """Each field shifts everything alike, by the residual and a tenth of the error's 10 to 90% range."""
    calibration = Calibration(
        doubt=0, width=0.1, unexplained=0, directed=0, tail=0, floor=0, correlation_mm=1e4
    )
    return Sampling(samples=samples, calibration=calibration)


def ball(grid, centre, radius):
    return np.linalg.norm(grid.points() - centre, axis=-1) < radius


def on_grid(crop, grid):
    """A crop's values in an array of the whole ``grid``."""
    whole = np.zeros(grid.shape + crop.array.shape[3:], crop.array.dtype)
    corner = np.rint(grid.to_index(crop.grid.origin)).astype(int)
    whole[tuple(slice(at, at + n) for at, n in zip(corner, crop.grid.shape, strict=True))] = crop.array
    return whole


def write_segmentation(path, grid, segments):
    """``segments`` are (id, name, mask); each gets a layer, and a red of a tenth of its position."""
    keys = {}
    for n, (segment_id, name, _) in enumerate(segments):
        own = {
            "ID": segment_id,
            "Name": name,
            "Color": f"{n / 10} 0.25 0.501961",
            "Layer": str(n),
            "LabelValue": "1",
        }
        keys |= {f"Segment{n}_{key}": value for key, value in own.items()}
    write_nrrd(path, Volume(np.uint8(np.stack([mask for *_, mask in segments], axis=-1)), grid), keys=keys)
    return path
