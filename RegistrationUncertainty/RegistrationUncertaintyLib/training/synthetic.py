"""Two realistic scans of one anatomy, with a known deformation between them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ..results.grid import Array, Grid, Volume
from ..results.working_grid import scale_of, working_grid
from ..working.displacement import length
from ..working.filters import gaussian, resize
from ..working.resample import resample
from .anatomy import Anatomy, smooth_noise

_VIEW_MM = 180.0


@dataclass(frozen=True)
class ScanPair:
    """``truth`` is the displacement from fixed to moving points, in LPS mm."""

    fixed: Volume
    moving: Volume
    truth: Volume


def simulate_pair(anatomy: Anatomy, rng: np.random.Generator) -> ScanPair:
    """Deform, crop and image ``anatomy`` twice. Lengths scale with its working spacing."""
    unit = scale_of(working_grid(anatomy.first.grid))
    view = _view(anatomy.first, rng, unit)
    truth = known_deformation(view, rng, unit, anatomy.organ)
    # A slight turn gives both scans interpolation, and each another lattice.
    turn = Rotation.from_rotvec(rng.normal(0, 0.03, 3) * (min(view.shape) > 16)).as_matrix()
    shift = (truth.mean(axis=(0, 1, 2)) + rng.normal(0, 4 * unit, 3)) * (min(view.shape) > 16)
    other = Grid.from_axes(
        view.shape, turn @ view.axes, view.centre + shift + turn @ (view.origin - view.centre)
    )
    voxels = [_voxel(view, rng, unit) for _ in range(2)]
    noise = np.exp(rng.uniform(np.log(0.15), np.log(1.5)))
    fixed = _acquire(Volume(resample(anatomy.first, view, truth), view), voxels[0], noise, rng, unit)
    moving = Volume(resample(anatomy.second, other), other)
    return ScanPair(
        fixed, _acquire(moving, voxels[int(rng.random() < 0.3)], noise, rng, unit), Volume(truth, view)
    )


def known_deformation(
    grid: Grid, rng: np.random.Generator, unit: float = 1, organ: Volume | None = None
) -> Array:
    """Displacements on ``grid`` in LPS mm, from under 1 to about 40 times ``unit``; half of them slide."""
    size = np.exp(rng.uniform(np.log(0.5), np.log(11)))
    field = size * smooth_noise(rng, grid, rng.uniform(35, 60) * unit, 3)
    field += rng.uniform(0.1, 0.3) * size * smooth_noise(rng, grid, 16 * unit, 3)
    field += min(rng.uniform(0.1, 0.8), 0.3 * size) * smooth_noise(rng, grid, 7 * unit, 3)
    if rng.random() < (0.4 if organ is None else 0.9):
        axis = int(rng.integers(3)) if organ is None else 0
        inside = _cylinder(grid, axis, rng) if organ is None else resample(organ, grid) > 0.5
        stroke = rng.choice([-1, 1]) * rng.uniform(4, 27) * (1 + 0.25 * smooth_noise(rng, grid, 45 * unit))
        # The wall stays nearly still while the organ moves along it.
        field *= 0.5
        field += (inside * stroke)[..., None] * (grid.axes / grid.spacing)[:, axis]
    if grid.shape[0] == 1:
        normal = grid.axes[:, 0] / grid.spacing[0]
        field -= (field @ normal)[..., None] * normal
    return (field * unit * min(1, 40 / np.percentile(length(field), 99))).astype(np.float32)


def _cylinder(grid: Grid, axis: int, rng: np.random.Generator) -> Array:
    lines = np.meshgrid(*(np.linspace(-1, 1, n) for n in grid.shape), indexing="ij", sparse=True)
    squares = [((line - rng.uniform(-0.3, 0.3)) / rng.uniform(0.45, 0.8)) ** 2 for line in lines]
    return np.broadcast_to(sum(squares[:axis] + squares[axis + 1 :]) < 1, grid.shape)


def _view(volume: Volume, rng: np.random.Generator, unit: float) -> Grid:
    """A box around a part that has detail, in voxels a little finer than the working grid's."""
    grid, shape = volume.grid, np.array(volume.grid.shape)
    detail = np.abs(volume.array - gaussian(volume.array, 1))
    centres = np.argwhere(detail >= np.percentile(detail, 97))
    centre = centres[rng.integers(len(centres), size=6)].mean(axis=0)
    size = np.minimum(shape, np.ceil(_VIEW_MM * unit * rng.uniform(0.7, 1, 3) / grid.spacing)).astype(int)
    first = np.clip(centre - size / 2, 0, shape - size).astype(int)
    box = grid.crop([slice(start, start + count) for start, count in zip(first, size, strict=True)])
    return box.resized(
        np.where(size > 1, np.ceil(size * grid.spacing / (1.2 * unit)), 1).astype(int).tolist()
    )


def _voxel(view: Grid, rng: np.random.Generator, unit: float) -> Array:
    voxel = np.full(3, rng.uniform(1.2, 2.0) * unit)
    voxel[rng.choice(3, p=[0.6, 0.2, 0.2])] = max(voxel[0], rng.choice([1, 2, 2.5, 3, 4, 5]) * unit)
    return np.maximum(voxel, view.spacing)


def _acquire(volume: Volume, voxel: Array, noise: float, rng: np.random.Generator, unit: float) -> Volume:
    """Thick voxels, and this scan's own lesions, contrast, bias field, artefacts and noise."""
    grid = volume.grid.resized(np.ceil(volume.grid.spacing * volume.grid.shape / voxel).astype(int).tolist())
    image = resize(volume.array, grid.shape)
    image = (image - image.min()) / (np.percentile(image, 99.9) - image.min() + 1e-9)
    body = image > 0.05
    detail = np.mean(np.abs(image - gaussian(image, 1))[body]) if body.any() else 0.01
    lesions = gaussian(smooth_noise(rng, grid, 8 * unit) > rng.uniform(1.8, 3.5), 0.7) * body
    image += lesions * (rng.uniform(0.1, 0.9) - image)
    image = np.maximum(image, 0) ** np.exp(rng.normal(0, 0.2))
    image *= np.exp(rng.uniform(0, 0.2) * smooth_noise(rng, grid, 50 * unit))
    image += noise * detail * (rng.normal(size=grid.shape) + 0.6 * smooth_noise(rng, grid, 2.5 * unit))
    return Volume(image.astype(np.float32), grid)
