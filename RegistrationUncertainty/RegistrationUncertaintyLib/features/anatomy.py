"""Where the fixed scan shows something. Both maps are on the lattice."""

import numpy as np

from ..results.grid import Array
from ..results.working_grid import at_nodes
from ..working.filters import gaussian, resize
from ..working.pair import Pair


def structure_of(pair: Pair) -> Array:
    """The contrast at fine scale, relative to its typical value."""
    detail = resize(np.abs(pair.fixed - gaussian(pair.fixed, 1)), pair.lattice.shape)
    return detail / (np.mean(detail[detail >= 0.5 * detail.mean()]) + np.float32(1e-9))


def anatomy_of(pair: Pair, structure: Array) -> Array:
    """The nodes that both scans cover and that are not empty background. There is at least one."""
    bright = resize(pair.fixed, pair.lattice.shape) > 0.15
    # Lungs are as dark as the air around the patient, but lie between bright tissues.
    between = sum(
        np.maximum.accumulate(bright, axis)
        & np.flip(np.maximum.accumulate(np.flip(bright, axis), axis), axis)
        for axis in range(3)
    )
    seen = at_nodes(pair.overlap)
    seen = seen if seen.any() else resize(pair.overlap, pair.lattice.shape) > 0
    found = seen & ((between >= 2) | (structure > 0.6))
    return found if found.any() else seen
