"""ITK's transform files. ITK takes what is missing from a cut-off .tfm or .mat file for the identity."""

import os
import re
import struct
from math import prod
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..results.errors import InputError
from ..results.grid import Array
from .guards import itk_path, itk_reading
from .itk_transforms import parts_of

_Listed = tuple[str, int, list[float]]
"""A transform as its file lists it: its kind, the number of its parameters, and its fixed parameters."""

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
        for kind, count, fixed in listed:
            # ITK allocates the grid that the fixed parameters announce before it counts the values.
            n = int(kind[-1])
            if re.search("BSpline|Field", kind) and not (min(fixed[:n]) > 0 and count == n * prod(fixed[:n])):
                raise ValueError("the grid and its values differ in size")
        transform = sitk.ReadTransform(itk_path(path))
        counts = [part.GetNumberOfParameters() for part in parts_of(transform)]
        if not listed or counts[::-1] != [count for _, count, _ in listed]:
            raise ValueError("ITK did not read what the file lists")
        return transform


def _in_text(path: Path, name: str) -> list[_Listed]:
    entries: list[dict[str, str]] = []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line in file:
            key, _, value = map(str.strip, line.partition(":"))
            if key == "Transform":
                entries.append({})
            if key and not key.startswith("#"):
                entries[-1][key] = value
            if key.endswith("Parameters") and not line.endswith("\n") and _numbers(value).any():
                raise InputError(
                    f"{name} may be cut off in its last number; if not, end it with a line break."
                )
    return [
        (entry["Transform"], len(_numbers(entry["Parameters"])), _numbers(entry["FixedParameters"]).tolist())
        for entry in entries
        if not entry["Transform"].startswith("CompositeTransform")
    ]


def _numbers(text: str) -> Array:
    """ITK would stop without a word at a decimal comma."""
    return np.array(text.split(), float)


def _in_matlab(path: Path) -> list[_Listed]:
    """MATLAB's version 4: for each transform, a vector of parameters and one of fixed parameters."""
    records = []
    with path.open("rb") as file:
        while head := file.read(20):
            kind, rows, columns, _, length = struct.unpack("<5I", head)
            dtype = np.dtype({0: "<f8", 10: "<f4"}[kind])
            if file.tell() + length + rows * columns * dtype.itemsize > os.fstat(file.fileno()).st_size:
                raise ValueError("the file ends within a vector")
            label = file.read(length).rstrip(b"\0").decode()
            records.append((label, np.frombuffer(file.read(rows * columns * dtype.itemsize), dtype)))
    pairs = zip(records[::2], records[1::2], strict=True)
    return [(label, len(values), fixed.tolist()) for (label, values), (_, fixed) in pairs]
