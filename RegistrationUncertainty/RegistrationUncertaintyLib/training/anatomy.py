"""Generated anatomy, for what the public training volumes lack: vessel trees, lungs and folded cortex."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..results.grid import Array, Grid, Volume
from ..working.filters import gaussian, resize

_GRID = Grid.axial((168, 152, 152), 1.25)


@dataclass(frozen=True)
class Anatomy:
    """One subject in two volumes that correspond point by point. They may be the same volume.

    ``organ`` is above one half in a cylinder along the first axis that slides as one, if one is known.
    """

    first: Volume
    second: Volume
    organ: Volume | None = None


def smooth_noise(rng: np.random.Generator, grid: Grid, length_mm: float, *components: int) -> Array:
    """A random field on ``grid`` with a standard deviation of about 1, which varies over ``length_mm``."""
    coarse = np.minimum(grid.shape, np.ceil(1.5 * grid.spacing * grid.shape / length_mm)).astype(int)
    noise = gaussian(rng.normal(size=(*(coarse + 6), *components)), 1.5)
    return resize((noise / noise.std())[3:-3, 3:-3, 3:-3], grid.shape)


def trunk(rng: np.random.Generator, lung: bool) -> Anatomy:
    """A ribbed wall around vessel trees in an even organ, with a dome that parts lung from liver."""
    z, y, x = (np.linspace(-1, 1, n, dtype=np.float32) for n in _GRID.shape)
    z, y, x = z[:, None, None], y[:, None], x
    radius = np.hypot(y / rng.uniform(0.8, 1.1), x / rng.uniform(0.9, 1.2)) + np.zeros_like(z)
    rough = radius + 0.02 * smooth_noise(rng, _GRID, 10)
    organ = radius < 0.72
    above = z + 0.7 * radius**2 + 0.1 * smooth_noise(rng, _GRID, 25) > (-0.4 if lung else 0.65)
    vessels = _vessels(rng, 26 if lung else 12)
    liver = 0.8 + 0.02 * vessels if lung else 0.4 + rng.choice([0.5, 0.35, -0.2]) * vessels
    image = np.where(above, 0.1 + (0.7 if lung else 0.15) * vessels, liver)
    lumps = (smooth_noise(rng, _GRID, 11) > 0.6) & (z < -0.55) & ~above
    image = np.where(lumps, rng.uniform(0.5, 0.9), image)
    muscle = (0.8 if lung else 0.25) + 0.04 * np.tanh(2 * smooth_noise(rng, _GRID, 3.5))
    ribs = (np.sin(rng.uniform(18, 26) * (z + 0.5 * y)) > 0.4) & (rough > 0.74) & (rough < 0.82)
    wall = np.select([rough > 1, rough > 0.9, ribs], [0, 0.7, 1.3 if lung else 0.08], muscle)
    volume = Volume(gaussian(np.where(organ, image, wall), 0.6), _GRID)
    return Anatomy(volume, volume, Volume(organ, _GRID))


def brain(rng: np.random.Generator) -> Anatomy:
    """Folded grey and white matter. The second volume's folds differ in part, as another person's do."""
    offsets = (_GRID.points() - _GRID.centre).astype(np.float32) / rng.uniform(70, 92, 3).astype(np.float32)
    radius = np.linalg.norm(offsets, axis=-1)
    folds, other = (smooth_noise(rng, _GRID, 3.2) for _ in range(2))
    deep = smooth_noise(rng, _GRID, 7)
    change = rng.uniform(0, 0.9)
    volumes = []
    for pattern in (folds, np.cos(change) * folds + np.sin(change) * other):
        sulcus = np.abs(pattern) + 4 * np.maximum(0.72 - radius, 0)
        tissues = [radius > 1.12, radius > 1.05, radius > 0.97, (radius < 0.4) & (deep > 0.9)]
        tissues += [(radius < 0.5) & (deep < -0.4), sulcus < 0.12, sulcus < 0.55]
        image = np.select(tissues, [0, 0.9, 0.08, 0.15, 0.62, 0.15, 0.5], 0.8)
        volumes.append(Volume(gaussian(image, 0.6), _GRID))
    return Anatomy(*volumes)


def _vessels(rng: np.random.Generator, trees: int) -> Array:
    """Branching tubes that thin as they go, 0 to 1."""
    tips = rng.uniform(0.15, 0.85, (trees, 3)) * _GRID.shape
    headings = rng.normal(size=tips.shape)
    image = np.zeros(_GRID.shape, np.float32)
    for width in (1.9, 1.4, 1.0, 0.8, 0.6):
        lines = np.zeros(_GRID.shape, np.float32)
        for _ in range(int(rng.uniform(14, 22))):
            headings += 0.15 * rng.normal(size=tips.shape)
            headings /= np.linalg.norm(headings, axis=1, keepdims=True)
            tips = tips + headings
            lines[tuple((tips.astype(int) % _GRID.shape).T)] = 1
        image = np.maximum(image, np.minimum(gaussian(lines, width) * 2 * np.pi * width**2.7, 1))
        tips, headings = np.repeat(tips, 2, axis=0), np.repeat(headings, 2, axis=0)
        headings += 0.6 * rng.normal(size=tips.shape)
    return image
