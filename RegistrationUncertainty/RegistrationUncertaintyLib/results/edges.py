"""Which way the anatomy's edges run. A registration is better determined across an edge than along it."""

import numpy as np

from . import folder
from .grid import Array
from .working_grid import CELL, at_nodes


def edge_tensors(result: folder.Result, box: tuple[slice, ...]) -> Array:
    """The fixed scan's structure tensor on ``box`` of the lattice: (..., 3, 3), in the moving image's LPS.

    It is the mean outer product of the gradient, per working voxel, in the cells around each node. A node's
    value does not depend on the box.
    """
    fixed, shape = result.volume(folder.FIXED), result.volume(folder.RESIDUAL).grid.shape
    nodes = [range(n)[part] for n, part in zip(shape, box, strict=True)]
    voxels = tuple(slice(CELL * max(part.start - 2, 0), CELL * (part.stop + 2)) for part in nodes)
    kept = tuple(slice(min(part.start, 2), min(part.start, 2) + len(part)) for part in nodes)
    slopes = _gradients(fixed.array[voxels])
    tensors = np.stack([_around_nodes(slopes[a] * slopes[b]) for a in range(3) for b in range(a, 3)], axis=-1)
    tensors = tensors[..., [[0, 1, 2], [1, 3, 4], [2, 4, 5]]]

    # T turns normals by its cofactors, which unlike an inverse exist where it folds.
    shifts = _gradients(at_nodes(result.volume(folder.DISPLACEMENT).array[voxels]))
    steps = np.moveaxis(shifts, 0, -2) / CELL + fixed.grid.axes.T
    k, j, i = np.moveaxis((steps / fixed.grid.spacing[-1]).astype(np.float32), -2, 0)
    turn = np.stack([np.cross(j, i), np.cross(i, k), np.cross(k, j)], axis=-1)
    return (turn @ tensors @ turn.swapaxes(-1, -2))[kept]


def _gradients(array: Array) -> Array:
    return np.stack([np.gradient(array, axis=a) if array.shape[a] > 1 else 0 * array for a in range(3)])


def _around_nodes(values: Array) -> Array:
    """Each cell's mean, blended with its neighbours'."""
    for axis in np.flatnonzero(np.array(values.shape) > 1).tolist():
        cells = np.mean([np.moveaxis(values, axis, 0)[n::CELL] for n in range(CELL)], axis=0)
        padded = np.concatenate([cells[:1], cells, cells[-1:]])
        values = np.moveaxis((padded[:-2] + 2 * cells + padded[2:]) / 4, 0, axis)
    return values
