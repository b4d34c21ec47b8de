"""Textured scans with a motion that the test chooses."""

import numpy as np
from scipy import ndimage

from RegistrationUncertaintyLib.results.grid import Grid, Volume
from RegistrationUncertaintyLib.working.pair import Pair
from RegistrationUncertaintyLib.working.resample import resample


def texture(shape, seed=0):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5).astype(np.float32)


def moved_pair(truth, shape, contrast=lambda values: values):
    """Scans with 2 mm voxels, and the true displacement on the working grid. ``truth`` maps LPS points."""
    grid = Grid.axial(shape, 2.0)
    wide = Grid.axial([n + 48 * (n > 1) for n in shape], 2.0, [-48, -48, -48 * (shape[0] > 1)])
    anatomy = Volume(texture(wide.shape), wide)
    fixed = Volume(resample(anatomy, grid, np.broadcast_to(truth(grid.points()), (*shape, 3))), grid)
    pair = Pair.of(fixed, Volume(contrast(anatomy.array), wide))
    return pair, np.broadcast_to(truth(pair.grid.points()), pair.displacement.shape)
