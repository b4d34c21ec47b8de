"""SHA-256 checksums of inputs. They follow contents, never names or dates."""

import hashlib
import os
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..results.errors import InputError
from ..results.grid import Array, Volume
from ..working.displacement import parts_of
from .elastix_chains import read_elastix_transform
from .image_files import SPLIT_SUFFIXES, load_image


def checksum(source: str | os.PathLike[str] | sitk.Image | sitk.Transform | Volume) -> str:
    """For a file that stands alone, what ``sha256sum`` prints.

    A folder, a header with its data file, or an elastix result with its earlier stages is hashed whole.
    """
    if isinstance(source, sitk.Image):
        geometry = source.GetOrigin() + source.GetSpacing() + source.GetDirection()
        return _joined([_of_array(sitk.GetArrayViewFromImage(source)), str(geometry)])
    if isinstance(source, Volume):
        return _joined([_of_array(source.array), str(source.grid.affine.tolist())])
    if isinstance(source, sitk.Transform):
        return _of_transform(source)
    path = Path(source)
    if path.is_dir():
        return _joined(sorted(_of_file(file) for file in path.iterdir() if file.is_file()))
    parts = [_of_file(path)]
    if path.name.lower().endswith(SPLIT_SUFFIXES):
        parts.append(checksum(load_image(path, "input").volume))
    elif path.suffix.lower() in (".txt", ".toml"):
        try:
            parts.append(_of_transform(read_elastix_transform(path)))
        except InputError:
            return parts[0]  # Another tool's text file.
    return parts[0] if len(parts) == 1 else _joined(parts)


def _of_file(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _of_array(array: Array) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()


def _of_transform(transform: sitk.Transform) -> str:
    parts = []
    for stage in reversed(parts_of(transform)):
        if isinstance(stage, sitk.DisplacementFieldTransform):
            parts.append(checksum(stage.GetDisplacementField()))
        else:
            parts.append(_of_array(np.array(stage.GetFixedParameters() + stage.GetParameters())))
    return _joined(parts)


def _joined(parts: list[str]) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()
