"""What every reader shares: size limits, text files, and calling ITK safely."""

import locale
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from math import prod
from pathlib import Path

from ..results.errors import InputError

MOST_VALUES = 2**30
"""Voxels times components of one image: 1024³, or 4096 CT slices."""

_lock = threading.Lock()
_readers: list[int] = []
_undo = ExitStack()


def check_size(shape: Sequence[int], name: str) -> None:
    if prod(map(int, shape)) > MOST_VALUES:
        raise InputError(
            f"{name} has {' × '.join(map(str, shape))} values, over the limit of {MOST_VALUES:,}; "
            "crop it, or resample it to larger voxels."
        )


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
    """UTF-8 text. Other bytes become U+FFFD, which does no harm in a comment or a label."""
    text = existing_file(path, most_bytes).read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f'{path} is not UTF-8 text; save it as such (in a spreadsheet, as "CSV UTF-8").')
    return text


@contextmanager
def itk_reading(refusal: str) -> Iterator[None]:
    """Run ITK's readers with a decimal point and silently. Their failure is ``InputError(refusal)``.

    Their NRRD code follows the locale, and takes 4.5 for 4 under a decimal comma. Their libraries print
    pages of diagnostics. Both settings belong to the process, so threads that read share one change.
    """
    with _lock:
        if not _readers:
            _undo.callback(locale.setlocale, locale.LC_NUMERIC, locale.setlocale(locale.LC_NUMERIC))
            locale.setlocale(locale.LC_NUMERIC, "C")
            with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
                _undo.callback(os.close, stderr := os.dup(2))
                _undo.callback(os.dup2, stderr, 2)
                os.dup2(nowhere.fileno(), 2)
        _readers.append(threading.get_ident())
    try:
        yield
    except InputError:
        raise
    except (RuntimeError, MemoryError, ValueError) as error:
        raise InputError(refusal) from error
    finally:
        with _lock:
            _readers.pop()
            if not _readers:
                _undo.close()
