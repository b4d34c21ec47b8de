"""Any image source as it is stored, with its true geometry, or a refusal."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TypeAlias

import numpy as np
import SimpleITK as sitk

from ..results.errors import InputError
from ..results.grid import Volume
from .dicom import read_dicom_file, read_dicom_folder
from .guards import check_size, existing_file, itk_path, itk_reading
from .itk_images import StoredImage, from_sitk
from .nifti import read_nifti

ImageSource: TypeAlias = "str | os.PathLike[str] | sitk.Image | Volume"

_NIFTI_PAIRS = (".hdr", ".img", ".hdr.gz", ".img.gz")
_NIFTI = (".nii", ".nii.gz", *_NIFTI_PAIRS)
# ITK's other readers return a cut-off file as if it were whole.
_READERS = {
    ".nrrd": "NrrdImageIO",
    ".nhdr": "NrrdImageIO",
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
    ".png": "PNGImageIO",
}
IMAGE_SUFFIXES = (*_NIFTI, *_READERS)
SPLIT_SUFFIXES = (".mhd", ".nhdr", *_NIFTI_PAIRS)
"""The voxels or the geometry of such an image are in other files."""

_VOXEL_EDGES = (1e-4, 1e3)
_OTHER_UNITS = re.compile(r'"(um|µm|μm|microns?|micromet\w+|nm|cm|m)"')


def name_of(source: object, role: str) -> str:
    """What a message calls an input, such as "The fixed image ct.nrrd"."""
    role = f"{role} image" if role in ("fixed", "moving") else role
    return f"The {role} {os.fspath(source)}" if isinstance(source, str | os.PathLike) else f"The {role}"


def load_image(source: ImageSource, role: str) -> StoredImage:
    """A file, a DICOM folder or an image in memory, in LPS mm. The array may be read-only."""
    name = name_of(source, role)
    if isinstance(source, Volume):
        stored = StoredImage(source)
    elif isinstance(source, sitk.Image):
        if not source.GetNumberOfPixels() or "label" in source.GetPixelIDTypeAsString():
            raise InputError(f"{name} holds no voxels; give an image with an ordinary pixel type.")
        stored = from_sitk(source)
    elif isinstance(source, str | os.PathLike):
        stored = _read(Path(source), name)
    else:
        raise InputError(f"{name} is a {type(source).__name__}; give a path or a SimpleITK image.")
    _check(stored.volume, name)
    return stored


def _read(path: Path, name: str) -> StoredImage:
    if os.path.isdir(path):  # noqa: PTH112 (unlike Path's, it never raises)
        return read_dicom_folder(path, name)
    existing_file(path)
    if path.name.lower().endswith(_NIFTI):
        return read_nifti(path, name)
    if path.suffix.lower() not in _READERS:
        return read_dicom_file(path, name)
    header = _text_header(path, name)
    reader = sitk.ImageFileReader()
    reader.SetFileName(itk_path(path))
    reader.SetImageIO(_READERS[path.suffix.lower()])
    with itk_reading(name, "is cut off or damaged, or its data file is missing; copy or export it again."):
        reader.ReadImageInformation()
        components = reader.GetNumberOfComponents()
        whole = path if path.suffix.lower() in (".nrrd", ".mha") and "data file" not in header else None
        check_size(reader.GetSize() + (components,) * (components > 1), name, whole)
        stored = from_sitk(reader.Execute())
    return StoredImage(stored.volume, stored.keys | header, stored.series)


def _text_header(path: Path, name: str) -> dict[str, str]:
    """The fields of NRRD that ITK hides, after a check for those of NRRD and MetaImage that it mistakes."""
    with path.open("rb") as file:
        text = re.split(rb"\r?\n\r?\n", file.read(2**20), maxsplit=1)[0].decode(errors="replace")
    fields = dict(re.findall(r"(?m)^(space|space units|measurement frame|data file): *(.*?)\r?$", text))
    # NRRD's library copies a field that it cannot parse into a short buffer, and crashes.
    if text.startswith("NRRD") and re.search(rb"(?m)^(?!#|content: |[^:\n]*:=).{800}", text.encode()):
        raise InputError(
            f"{name} is cut off or damaged, with an endless line in its header; export it again."
        )
    if unit := _OTHER_UNITS.search(fields.get("space units", "")):
        raise InputError(f"{name} is measured in {unit[1]}; save it with its spacing and origin in mm.")
    # MetaIO hands such a name to printf, which can crash.
    data_file = re.search(r"^ElementDataFile *=(.*)", text, re.MULTILINE)
    if data_file and "%" in data_file[1] and not re.fullmatch(r"[^%]*%\d*d[^%]*( +\d+){3}\s*", data_file[1]):
        raise InputError(f"{name} has a % in its data file's name, which MetaImage forbids; save it as .mha.")
    if data_file and data_file[1].strip().upper() != "LOCAL":
        fields["data file"] = data_file[1]
    return fields


def _check(volume: Volume, name: str) -> None:
    array, grid = volume.array, volume.grid
    check_size(array.shape, name)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} has colour or complex voxels; convert it to one real value per voxel.")
    if array.shape[:3] != grid.shape or not array.size:
        raise InputError(f"{name} has the shape {array.shape}, but its grid {grid.shape}; make them equal.")
    with np.errstate(all="ignore"):
        edges_fit = np.all((grid.spacing >= _VOXEL_EDGES[0]) & (grid.spacing <= _VOXEL_EDGES[1]))
    if not (edges_fit and np.all(abs(grid.origin) < 1e7) and grid.voxel_volume > 0.1 * grid.spacing.prod()):
        raise InputError(
            f"{name} has an impossible origin, parallel axes, or voxel edges outside "
            f"{_VOXEL_EDGES[0]:g} to {_VOXEL_EDGES[1]:g} mm; correct its header."
        )
