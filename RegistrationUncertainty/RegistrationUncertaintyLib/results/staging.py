"""Folders that appear whole or not at all, and private scratch folders."""

import filecmp
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError, UncertaintyError
from .field_files import DVH_PLOT
from .folder import AUDIT_POINTS, LANDMARK_TABLE, MODEL_QUANTILES, REPORT
from .janitor import NEW, OLD, READY
from .private_folders import PREFIX, private_folder, sweep_stale_folders

__all__ = ["WRITTEN", "scratch_folder", "staged_folder", "sweep_stale_folders"]

WRITTEN = ".written.json"
"""Lists the files that the product wrote into a folder. Only those are ever replaced."""

_ADDED_LATER = {WRITTEN, REPORT, LANDMARK_TABLE, AUDIT_POINTS, MODEL_QUANTILES, DVH_PLOT}


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty, owner-only temporary folder that is removed however the block or the process ends."""
    with private_folder(Path(tempfile.gettempdir())) as holder:
        (holder / NEW).mkdir()
        yield holder / NEW


@contextmanager
def staged_folder(output: Path, overwrite: bool = False, inputs: Iterable[object] = ()) -> Iterator[Path]:
    """Yield an empty folder that becomes ``output`` when the block succeeds.

    ``overwrite`` replaces only a folder that this function made, and keeps the files that the user has
    added to it. It is refused if it would delete one of the paths among ``inputs``.
    """
    try:
        output = output.resolve()
        # Neither a mount point nor the shell's folder can be exchanged, so their contents are.
        in_place = os.path.ismount(output) or output == Path.cwd()
        parent = output if in_place else output.parent
        sweep_stale_folders(parent)
        _spare_inputs(output, _replaceable(output, overwrite), inputs)
        parent.mkdir(parents=True, exist_ok=True)
        if not os.access(parent, os.W_OK):
            raise PermissionError(f"no right to write in {parent}")
    except (OSError, RuntimeError) as error:
        raise InputError(f"{output} cannot be made ({error}); choose another folder.") from error
    with private_folder(parent) as holder:
        staged = holder / NEW / ("" if in_place else output.name)
        staged.mkdir(parents=True)
        yield staged
        # Asked again, because the folder may have appeared or changed meanwhile.
        _complete(staged, output, _replaceable(output, overwrite))
        _exchange(holder, _entries(output) if in_place else [output] * output.exists())


def _entries(folder: Path) -> list[Path]:
    return [entry for entry in folder.iterdir() if not entry.name.startswith(PREFIX)]


def _files(folder: Path) -> set[str]:
    """Relative paths of all files and links."""
    found = set()
    for entry in _entries(folder) if folder.exists() else []:
        if entry.is_dir() and not entry.is_symlink():
            found |= {f"{entry.name}/{name}" for name in _files(entry)}
        else:
            found.add(entry.name)
    return found


def _replaceable(output: Path, overwrite: bool) -> set[str]:
    """The product's own files in ``output``, or the reason why nothing may be written there."""
    if output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file; name a folder.")
    if not output.exists() or not _entries(output):
        return set()
    try:
        written = set(json.loads((output / WRITTEN).read_bytes())) | _ADDED_LATER
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise InputError(
            f"{output} already exists, and is never overwritten because this program did not write it; "
            "choose a new or empty folder."
        ) from error
    if not overwrite:
        raise InputError(f"{output} already exists; choose another folder, or ask to overwrite it.")
    return written


def _spare_inputs(output: Path, replaced: set[str], inputs: Iterable[object]) -> None:
    for source in inputs:
        if isinstance(source, str | os.PathLike):
            path = Path(source).resolve()
            if path.is_relative_to(output) and path.relative_to(output).as_posix() in replaced:
                raise InputError(
                    f"Overwriting {output} would delete the input {source}; choose another folder."
                )


def _complete(staged: Path, output: Path, replaced: set[str]) -> None:
    """Carry the user's files over, and list the product's."""
    written = _files(staged) - {WRITTEN}
    for name in sorted(_files(output) - replaced):
        source, target = output / name, staged / name
        if name in written and source.is_file() and filecmp.cmp(source, target, shallow=False):
            written.remove(name)
            continue
        while os.path.lexists(target) or any(folder.is_file() for folder in target.parents):
            target = staged / f"kept-{target.relative_to(staged)}"
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target, follow_symlinks=False)
    (staged / WRITTEN).write_text(json.dumps(sorted(written), indent=0), encoding="utf-8")


def _exchange(holder: Path, replaced: list[Path]) -> None:
    """Renaming NEW is the decisive step: before it the janitor puts OLD back, after it READY in place."""
    (holder / OLD).mkdir()
    for entry in replaced:
        try:
            entry.rename(holder / OLD / entry.name)
        except OSError as error:
            raise UncertaintyError(
                f"{entry} cannot be replaced ({error.strerror}); close the programs that use it."
            ) from error
    (holder / NEW).rename(holder / READY)
    for entry in list((holder / READY).iterdir()):
        entry.rename(holder.parent / entry.name)
