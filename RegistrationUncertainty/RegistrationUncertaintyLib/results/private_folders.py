"""Owner-only folders that do not outlive their process, since they hold patient data.

The process removes one when its block ends. A janitor process does so if that process is killed, and a
later sweep if both were, as by a power cut.
"""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from . import janitor
from .errors import InputError, UncertaintyError

# Locks on a shared disk may not be seen from other computers, so each sweeps only its own folders.
PREFIX = f".registration-uncertainty-{zlib.crc32(platform.node().encode()):08x}-"
_LOCK = "in-use"
_NEARLY_FULL = 2**20


@contextmanager
def private_folder(parent: Path) -> Iterator[Path]:
    """A new folder within ``parent``."""
    sweep_stale_folders(parent)
    with ExitStack() as stack:
        try:
            folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
            stack.enter_context(_watched(folder))
            lock = stack.enter_context((folder / _LOCK).open("wb", buffering=0))
            _take(lock)
            lock.write(b"locked")
            yield folder
        except InputError:
            raise
        except Exception as error:
            # The error itself cannot be asked: ITK and elastix do not tell why they failed to write.
            if parent.is_dir() and shutil.disk_usage(parent).free < _NEARLY_FULL:
                raise UncertaintyError(
                    f"The disk that holds {parent} is full; free some space there, and try again."
                ) from error
            raise


def sweep_stale_folders(parent: Path | None = None) -> None:
    """Remove what dead processes left in ``parent``, by default the temporary folder."""
    for folder in (parent or Path(tempfile.gettempdir())).glob(f"{PREFIX}*"):
        with suppress(OSError):
            if not folder.is_symlink() and _abandoned(folder / _LOCK):
                janitor.clear_away(str(folder))


@contextmanager
def _watched(folder: Path) -> Iterator[None]:
    with ExitStack() as stack:
        # A session of its own keeps the janitor out of reach of signals to the process group.
        process = subprocess.Popen(
            [sys.executable, "-S", "-P", janitor.__file__, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        # If anything is left, as after a second Ctrl-C, the janitor takes over.
        stack.callback(lambda: process.communicate(b"" if folder.exists() else b"done"))
        stack.callback(janitor.clear_away, str(folder))
        yield


def _take(lock: BinaryIO) -> bool:
    """The system frees the lock when its process dies. Windows needs none: it deletes no open file."""
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
    return False


def _abandoned(path: Path) -> bool:
    if sys.platform == "win32":
        path.unlink()
        return True
    with path.open("r+b") as lock:
        # An empty file is about to be locked.
        return bool(os.fstat(lock.fileno()).st_size) and _take(lock)
