"""Points, curves, fibre tracts and surfaces on the moving image, in LPS mm."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..results.errors import InputError
from ..results.grid import Array, Grid
from .guards import existing_file
from .image_files import name_of
from .landmarks import LandmarkSource, read_landmarks

MOST_POINTS = 5_000_000
POLYDATA_SUFFIXES = (".vtk", ".vtp", ".stl", ".obj")
SECTIONS = ("verts", "lines", "polys", "strips")

_MOST_BYTES = 1e9


@dataclass(frozen=True, eq=False)
class Shape:
    """``points`` (N, 3). Polydata has ``cells``, by VTK's section: each cell's size, then its points."""

    points: Array
    cells: dict[str, Array] = field(default_factory=dict)


def read_shape(source: LandmarkSource, moving: Grid) -> Shape:
    """An (N, 3) array, a .npy file of one, a landmark file or polydata. The points keep their order."""
    name = name_of(source, "moving point set")
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    cells: dict[str, Array] = {}
    if path and path.suffix.lower() == ".ply":
        # VTK's reader crashes on a cut-off file, or invents its missing points.
        raise InputError(f"{name} is a PLY file, which is not read; save it as .vtk, .vtp, .stl or .obj.")
    if path and path.suffix.lower() in POLYDATA_SUFFIXES:
        from .polydata import read_polydata

        mesh = read_polydata(existing_file(path, _MOST_BYTES), name)
        source, cells = mesh.points, mesh.cells
    elif path and path.suffix.lower() == ".npy":
        existing_file(path, _MOST_BYTES)
        try:
            source = np.lib.format.open_memmap(path, "r")
        except Exception as error:  # Its header is parsed as Python, which fails in many ways.
            raise InputError(f"{name} is cut off, or not an array; save it again with numpy.save.") from error
    points = read_landmarks(source, moving)
    if not isinstance(source, str | os.PathLike) and len(points) != np.shape(source)[0]:
        raise InputError(f"{name} has coordinates that are not numbers; remove those points.")
    if len(points) > MOST_POINTS:
        raise InputError(f"{name} has over {MOST_POINTS:,} points; decimate it, or split it.")
    if not moving.contains(points).any():
        raise InputError(f"{name} lies outside the moving image; give points on that image, in LPS mm.")
    return Shape(points, cells)
