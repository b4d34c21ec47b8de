"""The NRRD files that the product itself writes. Users' images are read in ``inputs``.

Written here rather than by SimpleITK because the scene layer and the probe need them without it, raw
files can be memory-mapped, and ITK's NRRD code follows the locale's decimal comma.
"""

import gzip
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from .errors import InputError
from .grid import Array, Grid, Volume

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_TYPES = {"float32": "float", "float64": "double"} | {name: name for name in _INTEGERS}


def write_nrrd(
    path: Path, volume: Volume, *, compress: bool = False, keys: Mapping[str, str] | None = None
) -> None:
    """Write in LPS. Three float components become a vector, any other number of them a list."""
    array = volume.array.view(np.uint8) if volume.array.dtype == bool else volume.array
    vector = array.ndim == 4
    kind = "vector" if array.shape[-1] == 3 and array.dtype.kind == "f" else "list"
    header = [
        "NRRD0004",
        f"type: {_TYPES[array.dtype.name]}",
        f"dimension: {array.ndim}",
        "space: left-posterior-superior",
        f"sizes: {' '.join(map(str, array.shape[::-1]))}",
        f"space directions: {'none ' * vector}{' '.join(map(_tuple, volume.grid.axes.T[::-1]))}",
        f"kinds: {f'{kind} ' * vector}domain domain domain",
        "endian: little",
        f"encoding: {'gzip' if compress else 'raw'}",
        f"space origin: {_tuple(volume.grid.origin)}",
        *(f"{key}:={_escaped(value)}" for key, value in (keys or {}).items()),
    ]
    # A comment pads the header, so that memory-mapped values are aligned.
    text = "\n".join(header).encode() + b"\n#"
    data = np.ascontiguousarray(array).data.cast("B")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(text + b" " * (-(len(text) + 2) % 16) + b"\n\n")
        file.write(gzip.compress(data, compresslevel=1, mtime=0) if compress else data)


def read_nrrd(path: Path) -> Volume:
    """Read a file of :func:`write_nrrd`. Raw values are memory-mapped; changing them changes no file."""
    with _reading(path):
        content = np.asarray(np.memmap(path, np.uint8, "c"))
    return decode_nrrd(content, path)


def decode_nrrd(content: Array, name: Path | str) -> Volume:
    """The same from a file's bytes, as uint8. Raw values are a view of them. ``name`` is for the message."""
    with _reading(name):
        blank_line = re.search(rb"\n\n", content.data)
        end = blank_line.end() if blank_line else 0
        lines = content[:end].tobytes().decode().split("\n")
        header = dict(line.split(": ", 1) for line in lines if re.match(r"[a-z ]+: ", line))
        shape = tuple(int(n) for n in header["sizes"].split()[::-1])
        dtype = np.dtype({stored: own for own, stored in _TYPES.items()}[header["type"]])
        data = content[end:].data
        array = np.frombuffer(
            bytearray(gzip.decompress(data)) if header["encoding"] == "gzip" else data, dtype
        )
        axes = _tuples(header["space directions"])[::-1].T
        grid = Grid.from_axes(shape[:3], axes, _tuples(header["space origin"])[0])
        if (
            len(shape) not in (3, 4)
            or min(shape) < 1
            or not np.all(abs(grid.affine) < 1e9)
            or not grid.voxel_volume
        ):
            raise ValueError("its grid is impossible")
        return Volume(array.reshape(shape), grid)


@contextmanager
def _reading(name: Path | str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, ValueError, LookupError, TypeError, OverflowError) as error:
        raise InputError(f"{name} is missing or damaged ({error}); run the assessment again.") from error


def _tuple(values: Array) -> str:
    return f"({','.join(repr(float(v)) for v in values)})"


def _tuples(text: str) -> Array:
    return np.array([[float(v) for v in found.split(",")] for found in re.findall(r"\((.*?)\)", text)])


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace("\r", "").replace("\n", "\\n")
