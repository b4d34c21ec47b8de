"""A generated image pair with a known registration error, for the demo and for self-tests."""

from dataclasses import dataclass

import numpy as np

from .grid import Array, Grid, Volume


@dataclass(frozen=True)
class Phantom:
    """Two scans of one object. Displacements are on the fixed grid, in LPS mm, fixed to moving.

    ``registration`` equals ``truth`` but for a local failure that peaks at the LPS point ``failure``.
    Label 1 is a tumour at that point, label 2 an organ far from it. The dose is in Gy.
    """

    fixed: Volume
    moving: Volume
    truth: Volume
    registration: Volume
    failure: Array
    fixed_labels: Volume
    moving_labels: Volume
    moving_dose: Volume

    @property
    def true_error(self) -> Volume:
        """mm, on the fixed grid."""
        return Volume(np.linalg.norm(self.registration.array - self.truth.array, axis=-1), self.fixed.grid)


def make_phantom(size: int = 48, spacing: float = 2.5, failure_mm: float = 10.0, seed: int = 0) -> Phantom:
    """A cube of ``size`` voxels of ``spacing`` mm. It is analytic, so neither scan is interpolated."""
    rng = np.random.default_rng(seed)
    side = size * spacing
    grid = Grid.axial((size,) * 3, spacing, -(side - spacing) / 2)
    points = grid.points()
    tumour, organ = side * np.array([0.16, 0.1, 0.0]), side * np.array([-0.2, -0.14, 0.0])
    waves = rng.normal(size=(40, 3))
    waves *= 2 * np.pi / spacing / rng.uniform(4, 14, (40, 1)) / np.linalg.norm(waves, axis=1, keepdims=True)
    phases = rng.uniform(0, 2 * np.pi, 40)

    def labels(at: Array) -> Array:
        inside = [np.linalg.norm(at - centre, axis=-1) < 0.11 * side for centre in (tumour, organ)]
        return (inside[0] + 2 * inside[1]).astype(np.uint8)

    def scan(at: Array) -> Volume:
        texture = np.zeros(grid.shape, np.float32)
        for wave, phase in zip(waves, phases, strict=True):
            texture += np.cos((at @ wave + phase).astype(np.float32))
        body = 1 / (1 + np.exp((np.linalg.norm(at, ord=4, axis=-1) - 0.46 * side) / spacing * 2))
        tissue = 400 + 120 * np.tanh(texture / 4) + np.array([0, 300, -200])[labels(at)]
        return Volume((body * tissue + rng.normal(0, 10, grid.shape)).astype(np.float32), grid)

    def bump(centre: Array, width: float) -> Array:
        return np.exp(-0.5 * np.sum((points - centre) ** 2, axis=-1) / width**2)

    truth = 0.02 * side * np.sin(2 * np.pi * points[..., [1, 2, 0]] / (1.5 * side))
    failure = failure_mm * bump(tumour, 0.13 * side)[..., None] * np.array([0.8, -0.6, 0.0])
    return Phantom(
        fixed=scan(points + truth),
        moving=scan(points),
        truth=Volume(truth.astype(np.float32), grid),
        registration=Volume((truth + failure).astype(np.float32), grid),
        failure=tumour,
        fixed_labels=Volume(labels(points + truth), grid),
        moving_labels=Volume(labels(points), grid),
        moving_dose=Volume((60 * bump(tumour, 0.2 * side)).astype(np.float32), grid),
    )
