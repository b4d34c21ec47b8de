"""Voxel grids in LPS millimetres, and arrays that live on them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]

RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])
"""Multiply points or vectors by this to convert them, in either direction."""


@dataclass(frozen=True, eq=False)
class Grid:
    """A 3D lattice of voxel centres. A 2D image has one slice.

    ``shape`` is in numpy order (slice, row, column). The 4 × 4 ``affine`` maps an index in that same
    order to LPS mm, and may be oblique, left-handed or sheared.
    """

    shape: Shape
    affine: Array

    @classmethod
    def from_axes(cls, shape: Sequence[int], axes: ArrayLike, origin: ArrayLike) -> Grid:
        """``axes`` has one column per array axis: the LPS step in mm. ``origin`` is voxel 0's centre."""
        affine = np.eye(4)
        affine[:3, :3], affine[:3, 3] = axes, origin
        return cls(tuple(int(n) for n in shape), affine)

    @classmethod
    def axial(cls, shape: Sequence[int], spacing: ArrayLike = 1.0, origin: ArrayLike = 0.0) -> Grid:
        """Columns along L, rows along P, slices along S. ``spacing`` is in mm, in numpy order."""
        return cls.from_axes(shape, np.eye(3)[:, ::-1] * np.asarray(spacing), origin)

    @property
    def axes(self) -> Array:
        """3 × 3; column ``a`` is the LPS step in mm along array axis ``a``."""
        return self.affine[:3, :3]

    @property
    def origin(self) -> Array:
        return self.affine[:3, 3]

    @property
    def spacing(self) -> Array:
        """Voxel edges in mm, in numpy order."""
        return np.linalg.norm(self.axes, axis=0)

    @property
    def voxel_volume(self) -> float:
        """In mm³."""
        return float(abs(np.linalg.det(self.axes)))

    @property
    def centre(self) -> Array:
        return self.to_lps((np.array(self.shape) - 1) / 2)

    def to_lps(self, indices: ArrayLike) -> Array:
        """Continuous indices (..., 3) in numpy order to LPS mm."""
        return np.asarray(indices) @ self.axes.T + self.origin

    def to_index(self, points: ArrayLike) -> Array:
        """LPS mm (..., 3) to continuous indices in numpy order."""
        return (np.asarray(points) - self.origin) @ np.linalg.inv(self.axes).T

    def contains(self, points: ArrayLike) -> Array:
        """Which LPS points (..., 3) lie within a voxel."""
        indices = self.to_index(points)
        return np.all((indices >= -0.5) & (indices <= np.array(self.shape) - 0.5), axis=-1)

    def points(self) -> Array:
        """All voxel centres: shape + (3,), LPS mm, float64."""
        k, j, i = (np.arange(n)[:, None] * step for n, step in zip(self.shape, self.axes.T, strict=True))
        return (k + self.origin)[:, None, None] + (j[:, None] + i)

    def corners(self) -> Array:
        """The field of view's eight outer corners, (8, 3), LPS mm."""
        return self.to_lps(np.array(list(np.ndindex(2, 2, 2))) * self.shape - 0.5)

    def crop(self, box: Sequence[slice]) -> Grid:
        """The grid of ``array[box]``."""
        kept = [range(n)[part] for n, part in zip(self.shape, box, strict=True)]
        origin = self.to_lps([r.start for r in kept])
        return Grid.from_axes([len(r) for r in kept], self.axes * [r.step for r in kept], origin)

    def resized(self, shape: Sequence[int]) -> Grid:
        """The same field of view, cut into another number of voxels."""
        ratio = np.array(self.shape) / shape
        return Grid.from_axes(shape, self.axes * ratio, self.to_lps((ratio - 1) / 2))

    def coarsened(self, cell: int) -> Grid:
        """The same field of view in voxels about ``cell`` times as long. A single slice stays one."""
        return self.resized([max(1, round(n / cell)) for n in self.shape])


@dataclass(frozen=True, eq=False)
class Volume:
    """Values on a grid: ``array`` has the grid's shape, and a last axis of components for vectors.

    Displacements have three components, in LPS mm, and point from the fixed to the moving image.
    """

    array: Array
    grid: Grid
