"""Two scans and the assessed transform on the working grid. Later stages see nothing else."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import SimpleITK as sitk

from ..results.errors import InputError
from ..results.grid import Array, Grid, Volume
from ..results.working_grid import at_nodes, lattice_of, scale_of, working_grid
from .displacement import bounding_box, displacement_of, jacobian_determinant, linear_part
from .filters import gaussian, resize
from .resample import covered, resample

_LEAST_OVERLAP = 0.1


@dataclass(frozen=True, eq=False)
class Pair:
    """Intensities are scaled to 0..1. ``fixed``, ``in_fixed`` and ``displacement`` are on ``grid``.

    ``moving`` keeps its own field of view, smoothed to the working resolution. ``displacement`` is
    T(x) − x in LPS mm, T mapping fixed to moving points. ``resolved`` is how much of a voxel of the
    coarser scan one working voxel holds, at most 1.
    """

    grid: Grid
    fixed: Array
    in_fixed: Array
    moving: Volume
    displacement: Array
    resolved: float = 1.0

    @classmethod
    def of(cls, fixed: Volume, moving: Volume, transform: sitk.Transform | None = None) -> Pair:
        """Without a transform, the scans are taken as they lie."""
        grid = working_grid(fixed.grid)
        in_fixed = covered(fixed.grid, grid)
        if transform is None:
            displacement = np.zeros((*grid.shape, 3), np.float32)
        else:
            displacement = displacement_of(transform, grid, in_fixed)
        on_grid = resample(prepared(fixed, grid), grid)
        edges = (scan.grid.spacing[np.array(scan.grid.shape) > 1] for scan in (fixed, moving))
        resolved = min(float(np.prod(np.minimum(1, grid.spacing[0] / voxel))) for voxel in edges)
        return cls(grid, on_grid, in_fixed, prepared(moving, grid), displacement, resolved)

    def under(self, displacement: Array) -> Pair:
        """The same scans under another transform."""
        return replace(self, displacement=displacement)

    @cached_property
    def lattice(self) -> Grid:
        return lattice_of(self.grid)

    @property
    def scale(self) -> float:
        """Real millimetres per nominal millimetre."""
        return scale_of(self.grid)

    @cached_property
    def thickness(self) -> int:
        """The least extent of what both scans cover, in working voxels."""
        return min(part.stop - part.start for part in bounding_box(self.overlap))

    @cached_property
    def warped(self) -> Array:
        """The moving scan at T(x); beyond its field of view, its nearest value."""
        return resample(self.moving, self.grid, self.displacement)

    @cached_property
    def in_moving(self) -> Array:
        return covered(self.moving.grid, self.grid, self.displacement)

    @cached_property
    def overlap(self) -> Array:
        return self.in_fixed & self.in_moving

    @cached_property
    def jacobian(self) -> Array:
        return jacobian_determinant(Volume(self.displacement, self.grid))

    @cached_property
    def linear(self) -> Pair:
        """The same scans under the affine transform that is nearest to T where they overlap."""
        return self.under(linear_part(Volume(self.displacement, self.grid), self.overlap))

    def to_lps(self, steps: Array) -> Array:
        """Vectors in working voxels, numpy order, to LPS mm."""
        return steps @ self.grid.axes.T.astype(np.float32)

    def after(self, residual: Array, grid: Grid) -> Array:
        """T(x + r) − x on ``grid``, for a residual r on that grid. All in LPS mm."""
        return residual + resample(Volume(self.displacement, self.grid), grid, residual)

    @cached_property
    def at_nodes(self) -> Array:
        """``displacement`` on the lattice."""
        return at_nodes(self.displacement)

    def require_overlap(self) -> None:
        """Refuse scans that share too little of the smaller one's field of view."""
        moving = self.moving.grid
        # Counting voxels along each axis keeps the comparison fair for single slices.
        moving_voxels = np.prod(np.maximum(1, moving.spacing * moving.shape / self.grid.spacing[0]))
        smaller = min(np.count_nonzero(self.in_fixed), moving_voxels if min(moving.shape) > 1 else np.inf)
        share = np.count_nonzero(self.overlap) / smaller
        if share < _LEAST_OVERLAP:
            raise InputError(
                f"The scans overlap by only {share:.0%} under this transform; check that it maps fixed to "
                "moving points and belongs to these scans, or register them first."
            )


def prepared(scan: Volume, working: Grid) -> Volume:
    """Scaled to 0..1 between percentiles, and smoothed so that sampling on ``working`` does not alias."""
    edges, shape, spacing = scan.grid.spacing, np.array(scan.grid.shape), working.spacing[0]
    grid = scan.grid.resized(np.minimum(shape, np.ceil(1.5 * shape * edges / spacing)).astype(int).tolist())
    sigma = 0.4 * np.sqrt(np.maximum((spacing / grid.spacing) ** 2 - 1, 0))
    array = gaussian(resize(scan.array, grid.shape), sigma)
    # A prime stride cannot fall in step with the rows.
    values = array.ravel()[:: 13 if array.size > 1e6 else 1]
    low = np.percentile(values, 0.1)
    above = values[values > low]
    low, high = (low, np.percentile(above, 99.9)) if above.size else (array.min(), array.max())
    return Volume(np.clip((array - np.float32(low)) / np.float32(high - low or 1), 0, 1), grid)
