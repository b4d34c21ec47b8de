"""Folders that appear whole or not at all, and private scratch folders."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An owner-only temporary folder that is removed however the block ends."""
    with tempfile.TemporaryDirectory(prefix="registration-uncertainty-") as name:
        yield Path(name)


@contextmanager
def staged_folder(output: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield an empty folder that becomes ``output`` when the block succeeds."""
    if output.exists() and any(output.iterdir()) and not overwrite:
        raise InputError(f"{output} already exists; choose another folder, or ask to overwrite it.")
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{output.name}-", dir=output.parent) as name:
        staged = Path(name) / "new"
        staged.mkdir()
        yield staged
        if output.exists():
            shutil.move(output, Path(name) / "old")
        staged.rename(output)
