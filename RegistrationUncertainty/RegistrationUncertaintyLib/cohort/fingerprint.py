"""What a case's result depends on, as one checksum: contents and settings, not names or dates."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from .. import __version__
from ..inputs.elastix_chains import read_elastix_transform
from ..inputs.image_files import load_image
from ..results.errors import InputError

# The voxels or the geometry of such an image are in other files.
_SPLIT_IMAGES = (".mhd", ".nhdr", ".hdr", ".img", ".img.gz")


def fingerprint(files: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    """``files`` maps each role to a path, or to a list of them. Any but a missing file can be hashed."""
    contents = {
        role: [sorted(_checksums(Path(path), role)) for path in ([paths] if isinstance(paths, str) else paths)]
        for role, paths in files.items()
    }
    return hashlib.sha256(json.dumps([__version__, settings, contents], sort_keys=True).encode()).hexdigest()


def _checksums(path: Path, role: str) -> Iterator[str]:
    for file in path.iterdir() if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as stream:
                yield hashlib.file_digest(stream, "sha256").hexdigest()
    if path.name.lower().endswith(_SPLIT_IMAGES):
        volume = load_image(path, role).volume
        yield hashlib.sha256(np.ascontiguousarray(volume.array).data).hexdigest()
        yield str(volume.grid.affine.tolist())
    elif role == "transform" and path.suffix.lower() in (".txt", ".toml"):
        yield _chain_checksum(path)


def _chain_checksum(path: Path) -> str:
    """Of every stage that an elastix result links to. Empty for another tool's text file."""
    try:
        chain = sitk.CompositeTransform(read_elastix_transform(path))
    except InputError:
        return ""
    chain.FlattenTransform()
    stages = [chain.GetNthTransform(n) for n in range(chain.GetNumberOfTransforms())]
    numbers = np.concatenate([stage.GetFixedParameters() + stage.GetParameters() for stage in stages])
    return hashlib.sha256(numbers.data).hexdigest()
