"""ITK's transform files.

ITK takes what is missing from a .tfm or .mat file for the identity, and can crash on a wrong number of
values. So those files are counted through before ITK sees them.
"""

import os
import re
import struct
from math import prod
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..results.errors import InputError
from ..results.grid import Array
from ..working.displacement import parts_of
from .guards import itk_path, itk_reading, itk_writing

_Listed = tuple[str, Array, Array]
"""A transform as its file lists it: its type, its parameters and its fixed parameters."""

# The number of parameters in 2D and in 3D.
_LINEAR = {
    "Identity": (0, 0),
    "Translation": (2, 3),
    "Scale": (2, 3),
    "Rigid": (3, 12),
    "Euler": (3, 6),
    "CenteredRigid": (5, None),
    "CenteredEuler": (None, 9),
    "Versor": (None, 3),
    "VersorRigid": (None, 6),
    "QuaternionRigid": (None, 7),
    "Similarity": (4, 7),
    "CenteredSimilarity": (6, None),
    "ScaleVersor": (None, 9),
    "ScaleSkewVersor": (None, 15),
    "Affine": (6, 12),
    "FixedCenterOfRotationAffine": (6, 12),
    "MatrixOffset": (6, 12),
    "CenteredAffine": (8, 15),
}
_TYPE = re.compile(r"([A-Za-z]+?)(?:[23]D)?Transform(?:Base)?_(?:double|float)_([23])_\2(?:_[0-3])?")
_REFUSAL = (
    "is cut off, damaged, or not a transform that ITK can read (Slicer's inverted and thin-plate ones "
    "are not); export it again, as a displacement field if need be."
)


def read_itk_transform(path: Path, name: str) -> sitk.Transform:
    """A .tfm, .txt, .mat or .h5 file, 2D or 3D. It maps fixed to moving points, in LPS mm."""
    with itk_reading(name, _REFUSAL, struct.error, LookupError, OSError):
        if path.suffix.lower() not in (".tfm", ".txt", ".mat"):
            return sitk.ReadTransform(itk_path(path))
        listed = _in_matlab(path) if path.suffix.lower() == ".mat" else _in_text(path, name)
        if not listed or not all(_is_whole(*entry) for entry in listed):
            raise ValueError("a transform has a wrong number of values")
        transform = sitk.ReadTransform(itk_path(path))
        if len(parts_of(transform)) != len(listed):
            raise ValueError("ITK has read only the first of several transforms")
        return transform


def write_itk_transform(transform: sitk.Transform, path: Path) -> None:
    """Write a .h5 file. The space is tried first, because HDF5 crashes at exit once a disk was full."""
    path.write_bytes(bytes(sum(2**16 + 9 * part.GetNumberOfParameters() for part in parts_of(transform))))
    with itk_writing(path) as file:
        sitk.WriteTransform(transform, file)


def _is_whole(kind: str, parameters: Array, fixed: Array) -> bool:
    if not (found := _TYPE.fullmatch(kind)):
        return False
    n = int(found[2])
    if found[1] in _LINEAR:
        return len(parameters) == _LINEAR[found[1]][n - 2] and len(fixed) in (0, n, n + 1)
    # The fixed parameters of the others are a grid's size, origin, spacing and direction.
    size = fixed[:n]
    sized = len(fixed) == n * (n + 3) and np.all((size >= 1) & (size % 1 == 0))
    return found[1] in ("BSpline", "DisplacementField") and bool(sized and len(parameters) == n * prod(size))


def _in_text(path: Path, name: str) -> list[_Listed]:
    entries: list[dict[str, str]] = []
    with path.open(encoding="utf-8", errors="replace") as file:
        for line in file:
            key, _, value = map(str.strip, line.partition(":"))
            if not key or key.startswith("#"):
                continue
            if key == "Transform":
                entries.append({})
            if key in entries[-1]:
                raise ValueError("a line is repeated")
            entries[-1][key] = value
            if key.endswith("Parameters") and not line.endswith("\n") and _numbers(value).any():
                raise InputError(f"{name} may be cut off in its last number; if not, add a line break to it.")
    if len(entries[0]) == 1 and entries[0]["Transform"].startswith("CompositeTransform_"):
        del entries[0]
    return [(e["Transform"], _numbers(e["Parameters"]), _numbers(e["FixedParameters"])) for e in entries]


def _numbers(text: str) -> Array:
    """ITK would stop without a word at a decimal comma, or at anything else but a plain number."""
    if re.search(r"[^-+0-9.eE \t]", text) or not np.isfinite(values := np.array(text.split(), float)).all():
        raise ValueError("not a number")
    return values


def _in_matlab(path: Path) -> list[_Listed]:
    """MATLAB's version 4: for each transform, a vector of parameters and one of fixed parameters."""
    records = []
    with path.open("rb") as file:
        while head := file.read(20):
            kind, rows, columns, imaginary, length = struct.unpack("<5I", head)
            dtype = np.dtype({0: "<f8", 10: "<f4"}[kind])
            left = os.fstat(file.fileno()).st_size - file.tell()
            if imaginary or columns != 1 or length + rows * dtype.itemsize > left:
                raise ValueError("not a whole, real vector")
            label = file.read(length).rstrip(b"\0").decode()
            records.append((label, np.frombuffer(file.read(rows * dtype.itemsize), dtype)))
    pairs = zip(records[::2], records[1::2], strict=True)
    return [(label, parameters, fixed) for (label, parameters), (_, fixed) in pairs]
