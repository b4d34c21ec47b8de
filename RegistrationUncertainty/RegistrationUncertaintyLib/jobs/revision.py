"""Changing a finished result all at once, or not at all."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..results import folder
from ..results.folder import Result
from ..results.private_folders import PREFIX
from ..results.staging import WRITTEN, staged_folder

_ALWAYS_OURS = (folder.SUMMARY, folder.PREDICTED_ERROR, folder.ERROR_P90, folder.QUALITY, "state")


@contextmanager
def revised(result: str | os.PathLike[str], inputs: Iterable[object] = ()) -> Iterator[Result]:
    """A copy that replaces the result when the block succeeds. A given :class:`Result` then follows.

    Its volumes are hard links where possible, so remove one before writing it again. It is refused
    if one of the paths among ``inputs`` is a file that could be replaced.
    """
    path = Path(result).absolute()
    if not (path / WRITTEN).exists():
        from ..fields.propagation import OUTPUTS

        # Copying by wildcard loses the hidden list. Claim only what a revision may replace.
        ours = {*_ALWAYS_OURS, *(name for names in OUTPUTS.values() for name in names)}
        found = (file.relative_to(path) for file in path.rglob("*"))
        (path / WRITTEN).write_text(json.dumps([name.as_posix() for name in found if name.parts[0] in ours]))
    with staged_folder(path, overwrite=True, inputs=inputs) as staged:
        skipped = shutil.ignore_patterns(f"{PREFIX}*", WRITTEN)
        shutil.copytree(path, staged, True, skipped, _link, dirs_exist_ok=True)
        yield Result(staged)
    if isinstance(result, Result):
        result.summary = Result(path).summary


def _link(source: str, target: str) -> None:
    if Path(source).suffix == ".nrrd":
        with suppress(OSError):
            return os.link(source, target)
    shutil.copy2(source, target)
    return None
