"""What every reader shares: size limits, text files, and calling ITK safely."""

import codecs
import locale
import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from math import prod
from pathlib import Path

import numpy as np

from ..results.errors import InputError, UncertaintyError

MOST_VALUES = 2**30
"""Voxels times components of one image: 1024³, or 4096 CT slices."""

LONGEST_AXIS = 2**14

_MOST_PACKING = 1100
"""No format here holds more values in a byte: deflate packs by at most 1032 to 1."""

_lock = threading.Lock()
_threads: list[int] = []
_undo = ExitStack()


def check_size(shape: Sequence[int], name: str, file: Path | None = None) -> None:
    """Refuse from the header, before memory is taken. ``file`` is the one that should hold the values."""
    if min(shape, default=0) < 1:
        raise InputError(f"{name} holds no voxels, or is damaged; export it again.")
    count = prod(map(int, shape))
    if count > MOST_VALUES or max(shape) > LONGEST_AXIS:
        raise InputError(
            f"{name} has {' × '.join(map(str, shape))} values, over the limit of {MOST_VALUES:,} in all or "
            f"{LONGEST_AXIS:,} along an axis; crop it, or resample it to larger voxels."
        )
    if file and count > _MOST_PACKING * file.stat().st_size:
        raise InputError(f"{name} is cut off, far short of what its header announces; export it again.")


def existing_file(source: str | os.PathLike[str], most_bytes: float = float("inf")) -> Path:
    """The path of a readable file that is neither empty nor larger than ``most_bytes``."""
    path = Path(source)
    try:
        if not path.is_file():
            raise InputError(
                f"{path} {'is not a file' if path.exists() else 'does not exist'}; check the path."
            )
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"{path} cannot be opened ({error.strerror}); check its path and rights.") from error
    if not (size := path.stat().st_size):
        raise InputError(f"{path} is empty; copy or export it again.")
    if size > most_bytes:
        raise InputError(
            f"{path} is over the limit of {most_bytes / 1e6:g} MB; check that it is the right file."
        )
    return path


def read_text(path: Path, most_bytes: float) -> str:
    """UTF-8, or marked UTF-16. Other bytes become U+FFFD, which does no harm in a comment or a label."""
    with existing_file(path, most_bytes).open("rb") as file:
        wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    text = path.read_text(encoding="utf-16" if wide else "utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f'{path} is not UTF-8 text; save it as such (in a spreadsheet, as "CSV UTF-8").')
    return text


def itk_path(path: Path) -> str:
    """The text from which SimpleITK, which always encodes in UTF-8, gets the path's real bytes."""
    try:
        return os.fsencode(path).decode()
    except UnicodeError as error:
        raise InputError(f"The path {path} is not UTF-8 text; rename it in plain letters.") from error


@contextmanager
def itk_reading(name: str, refusal: str, *damage: type[Exception]) -> Iterator[None]:
    """ITK's failure to read, or any further kind of ``damage``, is ``InputError(f"{name} {refusal}")``."""
    failures: tuple[type[Exception], ...] = (RuntimeError, MemoryError, ValueError, OverflowError, *damage)
    try:
        with _tamed_itk(), np.errstate(all="ignore"):
            yield
    except InputError:
        raise
    except failures as error:
        if isinstance(error, MemoryError) or re.search("bad.alloc|Failed to allocate", str(error)):
            refusal = "needs more memory than is free, or is damaged; close other programs, or crop it."
        raise InputError(f"{name} {refusal}") from error


@contextmanager
def itk_writing(path: Path) -> Iterator[str]:
    """Yield ``path`` as ITK needs it, and give ITK's failure to write it, which names no cause, one line."""
    try:
        with _tamed_itk():
            yield itk_path(path)
    except RuntimeError as error:
        raise UncertaintyError(f"{path} cannot be written; free some space on its disk.") from error


@contextmanager
def _tamed_itk() -> Iterator[None]:
    """Run ITK with a decimal point, and silently.

    Its NRRD code follows the locale, and takes 4.5 for 4 under a decimal comma. Its libraries print
    pages of diagnostics. Both settings belong to the process, so threads share one change.
    """
    with _lock:
        if not _threads:
            _undo.callback(locale.setlocale, locale.LC_NUMERIC, locale.setlocale(locale.LC_NUMERIC))
            locale.setlocale(locale.LC_NUMERIC, "C")
            with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
                _undo.callback(os.close, stderr := os.dup(2))
                _undo.callback(os.dup2, stderr, 2)
                os.dup2(nowhere.fileno(), 2)
        _threads.append(threading.get_ident())
    try:
        yield
    finally:
        with _lock:
            _threads.pop()
            if not _threads:
                _undo.close()
