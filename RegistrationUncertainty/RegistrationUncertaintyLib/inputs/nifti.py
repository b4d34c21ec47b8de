"""NIfTI files.

ITK alone would fill a cut-off file with zeros, turn NaN into 0 and drop a gantry tilt, and importing
nibabel takes longer than reading a scan. So the voxels and a few fields of the header are read here.
"""

import gzip
import re
import zlib
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..results.errors import InputError
from ..results.grid import RAS_TO_LPS, Array, Grid
from .guards import check_size, existing_file, itk_path, itk_reading
from .itk_images import StoredImage, grid_of, with_components

_NIFTI_1, _NIFTI_2 = 348, 540
"""The header's length, which is also its first number."""

# Each field's offset and type in NIfTI-1, and in NIfTI-2.
_FIELDS = {
    "magic": ((344, "S3"), (4, "S3")),
    "dim": ((40, "8i2"), (16, "8i8")),
    "datatype": ((70, "i2"), (12, "i2")),
    "pixdim": ((76, "8f4"), (104, "8f8")),
    "vox_offset": ((108, "f4"), (168, "i8")),
    "scaling": ((112, "2f4"), (176, "2f8")),
    "xyzt_units": ((123, "u1"), (500, "i4")),
    "qform_code": ((252, "i2"), (344, "i4")),
    "sform_code": ((254, "i2"), (348, "i4")),
    "quatern": ((256, "3f4"), (352, "3f8")),
    "qoffset": ((268, "3f4"), (376, "3f8")),
    "srow": ((280, "(3,4)f4"), (400, "(3,4)f8")),
    "intent_code": ((68, "i2"), (504, "i4")),
    "intent_p1": ((56, "f4"), (80, "f8")),
    "intent_name": ((328, "S16"), (508, "S16")),
}
_TYPES = {
    2: "u1",
    4: "i2",
    8: "i4",
    16: "f4",
    64: "f8",
    256: "i1",
    512: "u2",
    768: "u4",
    1024: "i8",
    1280: "u8",
}
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_CHUNK = 2**22


def read_nifti(path: Path, name: str) -> StoredImage:
    """Values with the header's scaling. Vectors stay as stored; ``keys`` has the header's intent."""
    with itk_reading(name, "is cut off or damaged; copy or export it again.", OSError, EOFError, zlib.error):
        with _opened(_part(path, "hdr")) as file:
            header, order = _header(file.read(_NIFTI_2))
        if header["magic"] not in (b"n+1", b"ni1", b"n+2", b"ni2"):
            raise InputError(f"{name} is Analyze, which does not tell left from right; save it as NIfTI.")
        if header["datatype"] not in _TYPES:
            raise InputError(f"{name} has colour or complex voxels; convert it to one real value per voxel.")
        size = header["dim"][1:][: max(header["dim"][0], 0)].tolist()
        check_size(size, name, data := _part(path, "img"))
        array = _voxels(data, header, np.dtype(order + _TYPES[header["datatype"]]), prod(size))
        array = array.reshape((*size, 1, 1), order="F").swapaxes(0, 2)
        volume = with_components(array, _grid(path, header, array.shape[:3]))
    keys = {key: str(header[key]) for key in ("intent_code", "intent_p1")}
    keys["intent_name"] = header["intent_name"].split(b"\0")[0].decode("latin-1")
    return StoredImage(volume, keys, series=array.shape[3:4] > (1,))


def _part(path: Path, kind: str) -> Path:
    """The "hdr" or the "img" file of a pair. A .nii file is both."""
    if not (found := re.fullmatch(r"(?is)(.*\.)(hdr|img)(\.gz)?", path.name)) or found[2].lower() == kind:
        return path
    plain = path.with_name(found[1] + (kind.upper() if found[2].isupper() else kind))
    packed = plain.with_name(f"{plain.name}.gz")
    return existing_file(packed if packed.exists() and not plain.exists() else plain)


def _opened(path: Path) -> Any:
    """By content, because browsers unpack downloads and keep their names."""
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if packed else path.open("rb")


def _header(start: bytes) -> tuple[dict[str, Any], str]:
    """The fields, and numpy's sign for the file's byte order."""
    for order in "<>":
        length = int(np.frombuffer(start, f"{order}i4", 1)[0])
        if length in (_NIFTI_1, _NIFTI_2):
            places = {key: both[length == _NIFTI_2] for key, both in _FIELDS.items()}
            return {
                key: np.frombuffer(start, order + kind, 1, at)[0] for key, (at, kind) in places.items()
            }, order
    raise ValueError("no NIfTI header")


def _voxels(path: Path, header: dict[str, Any], dtype: np.dtype, count: int) -> Array:
    content = np.empty(count * dtype.itemsize, np.uint8)
    # Some writers leave the offset at 0 for voxels that follow the header.
    after_header = {b"n+1": _NIFTI_1 + 4, b"n+2": _NIFTI_2 + 4}.get(header["magic"], 0)
    with _opened(path) as file:
        file.seek(max(int(header["vox_offset"]), after_header))
        chunks = (content[start : start + _CHUNK] for start in range(0, len(content), _CHUNK))
        if any(file.readinto(chunk) < len(chunk) for chunk in chunks):
            raise EOFError
        # gzip compares its checksum on reaching the end.
        file.read(1)
    array = content.view(dtype).astype(dtype.newbyteorder("="), copy=False)
    slope, intercept = np.nan_to_num(header["scaling"].astype(float), posinf=0, neginf=0).tolist()
    if slope and (slope, intercept) != (1, 0):
        array = array.astype(np.result_type(array, np.float32), copy=False)
        array *= slope
        array += intercept
    return array


def _grid(path: Path, header: dict[str, Any], shape: tuple[int, ...]) -> Grid:
    """ITK's choice between qform and sform, as Slicer and elastix see the file, but with the shear."""
    affine = header["srow"].astype(float) if header["sform_code"] > 0 else _qform(header)
    # ITK never returns from a matrix with Inf in it.
    also_read = _qform(header) if header["qform_code"] > 0 else header["pixdim"][1:4]
    if not (np.all(abs(affine) < 1e9) and np.all(abs(also_read) < 1e9)):
        raise ValueError("an impossible geometry")
    edges = affine[:, :3] / np.linalg.norm(affine[:, :3], axis=0)
    sheared = np.abs(edges.T @ edges - np.eye(3)).max() > 1e-4
    # A sform with another origin is an alignment to an atlas, not a tilted gantry.
    tilted = sheared and (not header["qform_code"] or np.allclose(header["qoffset"], affine[:, 3]))
    if tilted or header["magic"].endswith(b"2"):
        lps = RAS_TO_LPS[:, None] * affine * _MM_PER_UNIT.get(header["xyzt_units"] % 8, 1.0)
        return Grid.from_axes(shape, lps[:, 2::-1], lps[:, 3])
    reader = sitk.ImageFileReader()
    reader.SetFileName(itk_path(path))
    reader.SetImageIO("NiftiImageIO")
    reader.ReadImageInformation()
    return Grid(shape, grid_of(reader).affine)


def _qform(header: dict[str, Any]) -> Array:
    """3 × 4, from (column, row, slice) to RAS."""
    vector, pixdim = header["quatern"].astype(float), header["pixdim"]
    cross = np.cross(np.eye(3), vector)
    rotation = np.eye(3) + 2 * np.sqrt(max(1 - vector @ vector, 0)) * cross + 2 * cross @ cross
    return np.column_stack([rotation * pixdim[1:4] * [1, 1, -1 if pixdim[0] < 0 else 1], header["qoffset"]])
