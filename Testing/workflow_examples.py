"""Small cases with a known error, and lists of them, for the tests of the workflows."""

import csv
import hashlib
import shutil
from html.parser import HTMLParser

import numpy as np
from scipy.ndimage import map_coordinates

from RegistrationUncertaintyLib.results.folder import Result
from RegistrationUncertaintyLib.results.nrrd import write_nrrd
from RegistrationUncertaintyLib.results.phantom import make_phantom

HOSTILE = ("<script>alert(1)</script>", "=SUM(A1)", "../x")


def value_at(volume, points):
    """scipy's trilinear interpolation, which shares no code with the product's."""
    indices, array = volume.grid.to_index(points).T, volume.array.reshape(*volume.grid.shape, -1)
    parts = [map_coordinates(part, indices, order=1, mode="nearest") for part in np.moveaxis(array, -1, 0)]
    return np.column_stack(parts).squeeze()


def landmarks(phantom, count=40, seed=0):
    """Fixed points and their true matches; half of them lie around the registration's failure."""
    side = phantom.fixed.grid.shape[0] * phantom.fixed.grid.spacing[0]
    points = np.random.default_rng(seed).uniform(-0.33, 0.33, (count, 3)) * side
    points[::2] = phantom.failure + 0.45 * points[::2]
    return points, points + value_at(phantom.truth, points)


def write_points(path, points):
    np.savetxt(path, points, delimiter=",", header="x,y,z", comments="")
    return path


def write_case(folder, seed=0, failure_mm=8.0, size=24):
    """A phantom's files, by the columns of a case list."""
    phantom = make_phantom(size, 2.5, failure_mm, seed)
    volumes = {"fixed": phantom.fixed, "moving": phantom.moving, "transform": phantom.registration}
    files = {}
    for name, volume in (volumes | {"true_transform": phantom.truth}).items():
        write_nrrd(files.setdefault(name, folder / f"{name}.nrrd"), volume)
    for name, points in zip(("fixed_landmarks", "moving_landmarks"), landmarks(phantom), strict=True):
        files[name] = write_points(folder / f"{name}.csv", points)
    return files


def without(row, *columns):
    return {name: cell for name, cell in row.items() if not name.endswith(columns)}


def write_list(path, rows, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_rows(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def contents(folder):
    """Every file's checksum, by its relative path."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {p.relative_to(folder).as_posix(): hashlib.sha256(p.read_bytes()).hexdigest() for p in files}


def copied(result, folder):
    return Result(shutil.copytree(result.path, folder / "result"))


class Page(HTMLParser):
    """A page's ``text``, its ``elements`` as (tag, attributes), and its tables' ``rows`` of text."""

    def __init__(self, path):
        super().__init__()
        self.text, self.elements, self.rows, self._in_cell = "", [], [], False
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self.text += data
        if self._in_cell:
            self.rows[-1][-1] += data

    def find(self, name):
        return [attributes for tag, attributes in self.elements if tag == name]
