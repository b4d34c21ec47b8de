"""Landmarks from Slicer, elastix and spreadsheets, as LPS millimetres."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..results.errors import InputError
from ..results.grid import RAS_TO_LPS, Array, Grid
from .guards import read_text
from .image_files import name_of
from .spreadsheets import Row, find_table, parse_numbers, split_rows

LandmarkSource: TypeAlias = "str | os.PathLike[str] | ArrayLike"
_Labelled = tuple[list[str], Array]
"""Labels, and (N, 3) LPS points, of which those not yet placed are NaN."""

_MOST_BYTES = 50e6
_LABELS = ("label", "name", "id", "landmark", "point")
_COORDINATE = re.compile(r"(?:(?:pos|position|coord|lps|ras)_)?([xyzlpsra])(?:_?(?:mm|lps|ras|coord\w*))*")


def read_landmarks(source: LandmarkSource, grid: Grid) -> Array:
    """(N, 3) LPS mm, from a file or an array. ``grid`` is the image's, for points given as indices."""
    points = _read(source, grid, "landmark list")[1]
    return points[~np.isnan(points).any(axis=1)]


def read_landmark_pairs(
    fixed_source: LandmarkSource, moving_source: LandmarkSource, fixed: Grid, moving: Grid
) -> tuple[Array, Array]:
    """Two (N, 3) arrays of corresponding points, LPS mm. A pair with an unplaced point is left out.

    Points are paired by label if both lists have the same distinct labels, and otherwise by order.
    """
    labels, points = _read(fixed_source, fixed, "fixed landmark list")
    other_labels, others = _read(moving_source, moving, "moving landmark list")
    if len(points) != len(others):
        raise InputError(
            f"There are {len(points)} fixed landmarks but {len(others)} moving ones; give each its partner."
        )
    places = {label: index for index, label in enumerate(other_labels)}
    if len(places) == len(points) and places.keys() == set(labels):
        others = others[[places[label] for label in labels]]
    placed = ~np.isnan(points + others).any(axis=1)
    if not placed.any():
        raise InputError("No landmark is placed in both images; place the fixed ones' partners.")
    _check_inside(points[placed], fixed, name_of(fixed_source, "fixed landmark list"))
    _check_inside(others[placed], moving, name_of(moving_source, "moving landmark list"))
    return points[placed], others[placed]


def _check_inside(points: Array, grid: Grid, name: str) -> None:
    inside = grid.contains(points).mean()
    mirrored = inside < 0.9 and grid.contains(points * RAS_TO_LPS).all()
    if inside < 0.5 or mirrored:
        remedy = (
            "if it is in RAS, name its columns r, a, s" if mirrored else "give that image's points, in LPS mm"
        )
        raise InputError(f"{name} has {1 - inside:.0%} of its points outside its image; {remedy}.")


def _read(source: LandmarkSource, grid: Grid, role: str) -> _Labelled:
    name = name_of(source, role)
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        text = read_text(path, _MOST_BYTES).strip()
        if text.startswith("{"):
            labels, points = _markups(text, name)
        elif path.suffix.lower() == ".fcsv" or text.startswith("# Markups fiducial file"):
            labels, points = _fiducials(text, path)
        elif re.match(r"(point|index)\s+\d+\s*\n|\d+ *\n", text):
            labels, points = [], _elastix_points(text, grid, path)
        else:
            labels, points = _table(read_text(path, _MOST_BYTES), grid, path)
    else:
        labels, points = [], _as_points(source, grid, name)
    if np.isnan(points).any(axis=1).all() or np.any(abs(points) > 1e7):
        raise InputError(f"{name} has no placed points, or impossible ones; give points in mm.")
    return labels, points


def _as_points(rows: ArrayLike, grid: Grid, name: str) -> Array:
    """Two coordinates are enough on an axial slice."""
    try:
        points = np.array(rows, float)
    except (ValueError, TypeError, OverflowError):
        points = np.empty(0)
    if points.shape[1:] == (2,) and grid.shape[0] == 1:
        return np.column_stack([points, np.full(len(points), grid.origin[2])])
    if points.shape[1:] != (3,):
        raise InputError(f"{name} does not hold points with three coordinates; give one x, y, z per row.")
    return points


def _markups(text: str, name: str) -> _Labelled:
    labels, points = [], []
    try:
        for markup in json.loads(text)["markups"]:
            unit = markup.get("coordinateUnits", "mm")
            factor = {"mm": 1, "um": 1e-3}[unit if isinstance(unit, str) else unit[0]]
            signs = {"LPS": np.ones(3), "RAS": RAS_TO_LPS}[markup.get("coordinateSystem", "LPS")]
            for point in markup.get("controlPoints", []):
                placed = point.get("positionStatus", "defined") == "defined"
                position = np.array(point["position"] if placed else [np.nan] * 3, float).reshape(3)
                labels.append(str(point.get("label", "")))
                points.append(position * signs * factor)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(
            f"{name} is cut off, or not a Slicer point list; save it again as .mrk.json."
        ) from error
    return labels, np.reshape(points, (-1, 3))


def _fiducials(text: str, path: Path) -> _Labelled:
    declared = re.search(r"^#\s*CoordinateSystem\s*=\s*(\w+)", text, re.MULTILINE)
    system = declared[1].upper() if declared else "RAS"
    rows = [row for row in split_rows(text, ",", path) if not row[1][0].startswith("#")]
    if system not in ("RAS", "0", "LPS", "1") or any(len(cells) < 4 for _, cells in rows):
        raise InputError(f"{path} is cut off, or neither in RAS nor in LPS; save it again from Slicer.")
    points = _coordinates([(line, cells[1:4]) for line, cells in rows], path).reshape(-1, 3)
    labels = ["".join(cells[11:12]) for _, cells in rows]
    return labels, points * (RAS_TO_LPS if system in ("RAS", "0") else 1)


def _elastix_points(text: str, grid: Grid, path: Path) -> Array:
    """Without the word "point", elastix takes the numbers for indices."""
    start = re.match(r"(point|index)?\s*(\d+)", text)
    assert start
    first = start[0].count("\n") + 1
    rows = [
        (n, line.split()) for n, line in enumerate(text[start.end() :].split("\n"), first) if line.strip()
    ]
    if str(len(rows)) != start[2].lstrip("0"):
        raise InputError(f"{path} announces {start[2][:12]} points but has {len(rows)}; correct its count.")
    if start[1] == "point":
        return _as_points(parse_numbers(rows, path), grid, str(path))
    return grid.to_lps(_as_points(parse_numbers(rows, path), Grid.axial(grid.shape), str(path))[:, ::-1])


def _coordinates(rows: list[Row], path: Path) -> Array:
    """Rows of equal length as numbers. A row without any is a point that is not placed."""
    numbers = iter(parse_numbers([row for row in rows if any(row[1])], path))
    return np.array([next(numbers) if any(cells) else [np.nan] * len(cells) for _, cells in rows])


def _axis_columns(names: list[str]) -> list[int]:
    """Where the coordinates are: x, y, z; l, p, s; r, a, s; or only x, y."""
    letters = [found[1] if (found := _COORDINATE.fullmatch(name)) else "" for name in names]
    for axes in ("xyz", "lps", "ras", "xy"):
        if all(letters.count(axis) == 1 for axis in axes):
            return [letters.index(axis) for axis in axes]
    return []


def _table(text: str, grid: Grid, path: Path) -> _Labelled:
    table = find_table(text, lambda names: bool(_axis_columns(names)), path)
    names, rows = table or (["x", "y", "z"], _headless_rows(text, path))
    columns = _axis_columns(names)
    rows = [row for row in rows if not row[1][0].startswith("#") or any(row[1][c] for c in columns[1:])]
    points = _coordinates(
        [(line, [cells[c] for c in columns if c < len(cells)]) for line, cells in rows], path
    )
    points = _as_points(points, grid, str(path))
    if "defined" in names:
        points[[cells[names.index("defined")] == "0" for _, cells in rows]] = np.nan
    label = next((names.index(name) for name in _LABELS if name in names), None)
    ras = re.search(r"ras|(^|_)r(_|mm|$)", names[columns[0]])
    return [cells[label] for _, cells in rows if label is not None], points * (RAS_TO_LPS if ras else 1)


def _headless_rows(text: str, path: Path) -> list[Row]:
    """Two or three numbers in each row, and nothing else."""
    for delimiter in ";\t, ":
        rows = [(line, [cell for cell in cells if cell]) for line, cells in split_rows(text, delimiter, path)]
        rows = [row for row in rows if not row[1][0].startswith("#")]
        numeric = all(re.fullmatch(r"[-+−\d.,eE]+", cell) for _, cells in rows for cell in cells)
        if numeric and {len(cells) for _, cells in rows} in ({2}, {3}):
            if all(cell.isdigit() for _, cells in rows for cell in cells):
                raise InputError(
                    f"{path} may hold mm or voxel indices; put the line x,y,z above mm, or the lines "
                    '"index" and the number of points above indices that count from 0.'
                )
            return rows
    raise InputError(
        f"{path} has no columns x, y, z (LPS mm) or r, a, s (RAS mm); name them in a header row."
    )
