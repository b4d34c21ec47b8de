"""Which isotropic grid an assessment works on. The scene layer samples transforms on it too."""

from itertools import permutations

import numpy as np

from .grid import Array, Grid

NOMINAL_SPACING = 2.0
"""mm. Models measure lengths as if working voxels had this size, so one model serves every scale."""

CELL = 3
"""Working voxels per axis in one node of the lattice that carries posteriors and predictions."""

_MOST_VOXELS = 5e6
_MOST_VOXELS_WHEN_REFINING = 6e5


def working_grid(fixed: Grid) -> Grid:
    """An isotropic, right-angled grid along the fixed image's axes that covers its field of view.

    It does not depend on the order or sense in which those axes are stored. Each axis is a multiple of
    ``2 * CELL`` voxels long, or 1 for a single slice.
    """
    directions, flat = _directions(fixed)
    extent = np.ptp(fixed.corners() @ directions, axis=0)
    spacing = _spacing(fixed, extent[~flat])
    shape = np.where(flat, 1, np.ceil(extent / (2 * CELL * spacing) - 1e-4).astype(int) * 2 * CELL)
    axes = directions * spacing
    return Grid.from_axes(shape.tolist(), axes, fixed.centre - axes @ ((shape - 1) / 2))


def lattice_of(working: Grid) -> Grid:
    """The nodes that carry posteriors, features and predictions: the centre voxel of every cell."""
    return working.coarsened(CELL)


def at_nodes(array: Array) -> Array:
    """The values of an array on the working grid at the lattice's nodes."""
    return array[tuple(slice(CELL // 2 if n > 1 else 0, None, CELL) for n in array.shape[:3])].copy()


def scale_of(working: Grid) -> float:
    """Real millimetres per nominal millimetre."""
    return float(working.spacing[-1] / NOMINAL_SPACING)


def _directions(fixed: Grid) -> tuple[Array, Array]:
    """Unit columns nearest to S, P and L, and which of them has a single slice."""
    # The finest axes go first, so that a tilted gantry's slices keep their plane.
    finest_first = np.argsort(np.where(np.array(fixed.shape) == 1, np.inf, fixed.spacing.round(4))[::-1])
    order = 2 - finest_first
    unit = np.linalg.qr(fixed.axes[:, order])[0]
    best = list(max(permutations(range(3)), key=lambda p: np.abs(unit[[2, 1, 0], p]).sum()))
    unit = unit[:, best]
    return unit * np.where(unit[[2, 1, 0], [0, 1, 2]] < 0, -1, 1), np.array(fixed.shape)[order][best] == 1


def _spacing(fixed: Grid, extent: Array) -> float:
    edges = fixed.spacing[np.array(fixed.shape) > 1]
    dimensions = len(extent)
    # Few distinct values, so that another crop or slice thickness mostly gives the same spacing.
    spacing = max(NOMINAL_SPACING, round(1.2 * float(np.median(edges))) / 2)
    while np.prod(extent / spacing) > _MOST_VOXELS:
        spacing += 0.5
    most = _MOST_VOXELS_WHEN_REFINING ** (dimensions / 3)
    voxel = float(np.prod(edges)) ** (1 / dimensions)
    while spacing / 2 >= 0.7 * voxel and np.prod(extent / (spacing / 2)) <= most:
        spacing /= 2
    return spacing
