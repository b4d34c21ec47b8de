"""NIfTI files. ITK alone would fill a cut-off file with zeros, turn NaN into 0 and drop a gantry tilt."""

import logging
import warnings
import zlib
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import SimpleITK as sitk
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from ..results.errors import InputError
from ..results.grid import RAS_TO_LPS, Grid
from .guards import check_size, itk_reading
from .itk_images import StoredImage, grid_of, with_components

_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_DAMAGE = (
    OSError,
    EOFError,
    zlib.error,
    ImageFileError,
    HeaderDataError,
    ValueError,
    OverflowError,
    KeyError,
)


def read_nifti(path: Path, name: str) -> StoredImage:
    """Values with the header's scaling. Vectors stay as stored; ``keys`` has the header's intent."""
    refusal = f"{name} is cut off or damaged; copy or export it again."
    logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)
    try:
        with itk_reading(refusal), warnings.catch_warnings(action="ignore"):
            image: Any = nibabel.load(path, mmap=False)
            if not isinstance(image, nibabel.Nifti1Pair):
                raise InputError(f"{name} is Analyze, which does not tell left from right; save it as NIfTI.")
            check_size(image.shape, name)
            array = np.asanyarray(image.dataobj)
            array = array.reshape(array.shape + (1,) * (3 - array.ndim)).swapaxes(0, 2)
            volume = with_components(array, _grid(path, image.header, array.shape[:3]))
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(refusal) from error
    keys = {key: str(image.header[key].item()) for key in ("intent_code", "intent_p1")}
    keys["intent_name"] = image.header["intent_name"].item().split(b"\0")[0].decode("latin-1")
    return StoredImage(volume, keys, series=array.shape[3:4] > (1,))


def _grid(path: Path, header: Any, shape: tuple[int, ...]) -> Grid:
    """ITK's choice between qform and sform, as Slicer and elastix see the file, but with the shear."""
    affine = header.get_best_affine()
    edges = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    sheared = not np.allclose(edges.T @ edges, np.eye(3), atol=1e-4)
    # A sform with another origin is an alignment to an atlas, not a tilted gantry.
    tilted = sheared and (not header["qform_code"] or np.allclose(header.get_qform()[:, 3], affine[:, 3]))
    if tilted or isinstance(header, nibabel.Nifti2Header):
        lps = RAS_TO_LPS[:, None] * affine[:3] * _MM_PER_UNIT.get(int(header["xyzt_units"]) % 8, 1.0)
        return Grid.from_axes(shape, lps[:, 2::-1], lps[:, 3])
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO("NiftiImageIO")
    reader.ReadImageInformation()
    return Grid(shape, grid_of(reader).affine)
