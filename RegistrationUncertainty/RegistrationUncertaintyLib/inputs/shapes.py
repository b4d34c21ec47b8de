"""Points, curves, fibre tracts and surfaces on the moving image, in LPS mm."""

from __future__ import annotations

import os
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..results.errors import InputError
from ..results.grid import RAS_TO_LPS, Array, Grid
from .guards import existing_file
from .image_files import name_of
from .landmarks import LandmarkSource, read_landmarks

MOST_POINTS = 5_000_000
POLYDATA_SUFFIXES = (".vtk", ".vtp", ".stl", ".ply", ".obj")
SECTIONS = ("VERTICES", "LINES", "POLYGONS", "TRIANGLE_STRIPS")

_MOST_BYTES = 1e9
# The section of each of the library's cell types.
_SECTION_OF = {1: 0, 2: 0, 3: 1, 4: 1, 5: 2, 6: 3, 7: 2, 9: 2}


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
    if path and path.suffix.lower() in POLYDATA_SUFFIXES:
        source, cells = _polydata(existing_file(path, _MOST_BYTES), name)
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


def _polydata(path: Path, name: str) -> tuple[Array, dict[str, Array]]:
    """Like Slicer, take a file for LPS unless it says SPACE=RAS."""
    import polyxios  # Slicer's worker gets plain points, and does without it.

    try:
        with warnings.catch_warnings(action="ignore"):
            mesh = polyxios.read(path)
        polyxios.validate(mesh)
        kinds = {code: SECTIONS[_SECTION_OF[code]] for code in set(mesh.element_types.tolist())}
    except Exception as error:  # Each of the library's formats fails in its own way.
        raise InputError(f"{name} is cut off, or not polydata; save it again as .vtk or .vtp.") from error
    sizes = np.diff(mesh.offsets)
    records = np.insert(mesh.connectivity, mesh.offsets[:-1], sizes)
    cells = {}
    for section in sorted(set(kinds.values()), key=SECTIONS.index):
        chosen = np.isin(mesh.element_types, [code for code, kind in kinds.items() if kind == section])
        cells[section] = records[np.repeat(chosen, sizes + 1)]
    with path.open("rb") as file:
        ras = b"SPACE=RAS" in file.read(1024) or mesh.global_attrs.get("SPACE") == "RAS"
    return mesh.vertices * (RAS_TO_LPS if ras else 1), cells
