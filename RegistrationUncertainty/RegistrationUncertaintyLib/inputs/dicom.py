"""DICOM series. Slices are placed by their own positions, so a gantry tilt is kept and a gap is seen."""

import re
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..results.errors import InputError
from ..results.grid import Array, Grid, Volume
from .guards import check_size, itk_path, itk_reading
from .itk_images import StoredImage, from_sitk, grid_of

_KIND, _SERIES, _FRAME_OFFSETS = "0008|0016", "0020|000e", "3004|000c"


def read_dicom_folder(folder: Path, name: str) -> StoredImage:
    """The folder's only series, with each slice's rescaling applied."""
    with itk_reading(name, "has a DICOM file that is cut off or damaged; export the series again.", OSError):
        series = sitk.ImageSeriesReader.GetGDCMSeriesIDs(itk_path(folder))
        if not series:
            raise InputError(f"{name} is a folder without DICOM images; name a file, or one series' folder.")
        if len(series) > 1:
            raise InputError(f"{name} holds {len(series)} DICOM series; put each in a folder of its own.")
        headers = [_header(file) for file in sitk.ImageSeriesReader.GetGDCMSeriesFileNames(itk_path(folder))]
        _require_all_read(folder, headers, name)
        return _stack(headers, name) if len(headers) > 1 else _single(headers[0], name)


def read_dicom_file(path: Path, name: str) -> StoredImage:
    """An image that is whole in one file, such as an RT dose."""
    with itk_reading(
        name, "is not an image that can be read; give NRRD, NIfTI, MetaImage, PNG or undamaged DICOM."
    ):
        header = _header(itk_path(path))
        if header.GetSize()[2] == 1 and header.HasMetaDataKey(_SERIES):
            series = header.GetMetaData(_SERIES).strip(" \0")
            if (
                len(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(itk_path(path.absolute().parent), series))
                > 1
            ):
                raise InputError(f"{name} is one slice of a DICOM series; name its folder instead.")
        return _single(header, name)


def _header(file: str) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(file)
    reader.SetImageIO("GDCMImageIO")
    reader.ReadImageInformation()
    return reader


def _require_all_read(folder: Path, headers: list[sitk.ImageFileReader], name: str) -> None:
    """GDCM passes over a file that is cut off, which at the end of a series would leave no gap."""
    kind = re.escape(headers[0].GetMetaData(_KIND).strip(" \0").encode("ascii", "ignore")) + rb"(?![\d.])"
    read = {Path(header.GetFileName()).name for header in headers}
    for path in folder.iterdir():
        if path.name not in read and path.is_file():
            with path.open("rb") as file:
                start = file.read(256)
            # The file's own kind comes first; later ones are those of images that it refers to.
            if re.search(kind, start) or (start[128:132] == b"DICM" and len(start) < 256):
                raise InputError(f"{name} has a slice that is cut off, {path.name}; export it again.")


def _pixels(header: sitk.ImageFileReader) -> Array:
    return from_sitk(header.Execute()).volume.array


def _single(header: sitk.ImageFileReader, name: str) -> StoredImage:
    check_size(header.GetSize(), name)
    grid = grid_of(header)
    if grid.shape[0] > 1 and header.HasMetaDataKey(_FRAME_OFFSETS):
        offsets = np.fromstring(header.GetMetaData(_FRAME_OFFSETS), sep="\\")
        normal = np.cross(grid.axes[:, 2], grid.axes[:, 1]) / grid.spacing[1:].prod()
        grid = _stacked_grid(grid, grid.origin + np.outer(offsets - offsets[0], normal), name)
    return StoredImage(Volume(_pixels(header), grid))


def _stack(headers: list[sitk.ImageFileReader], name: str) -> StoredImage:
    first = grid_of(headers[0])
    check_size((*first.shape[:0:-1], len(headers)), name)
    for header in headers:
        grid = grid_of(header)
        alike = grid.shape == (1, *first.shape[1:]) and np.allclose(
            grid.axes[:, 1:], first.axes[:, 1:], atol=1e-3
        )
        if not alike or header.GetNumberOfComponents() > 1:
            raise InputError(
                f"{name} holds colour images, several volumes, or slices of different size or direction; "
                "keep only one grey volume's files in the folder."
            )
    headers.sort(key=lambda header: np.dot(header.GetOrigin(), first.axes[:, 0]))
    grid = _stacked_grid(first, np.array([header.GetOrigin() for header in headers]), name)
    # Slices may differ in their rescaling, and so in their pixel type.
    array = np.empty(grid.shape, np.float32)
    for index, header in enumerate(headers):
        array[index] = _pixels(header)[0]
    return StoredImage(Volume(array, grid))


def _stacked_grid(plane: Grid, positions: Array, name: str) -> Grid:
    gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    if gaps.min() <= 1e-3 * gaps.max():
        raise InputError(f"{name} has several slices at one position; keep only one phase or echo of it.")
    even = np.linspace(positions[0], positions[-1], len(positions))
    if np.linalg.norm(positions - even, axis=1).max() > 0.1 * gaps.min():
        raise InputError(
            f"{name} has missing or unevenly spaced slices (gaps of {gaps.min():.3g} to "
            f"{gaps.max():.3g} mm); export the whole series, or load it in Slicer and assess it there."
        )
    axes = np.column_stack([even[1] - even[0], plane.axes[:, 1:]])
    return Grid.from_axes((len(positions), *plane.shape[1:]), axes, positions[0])
