"""One case: skip it if it is finished, or else assess it, and lose nothing that a user added."""

from __future__ import annotations

import hashlib
import json
import shutil
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import RegistrationUncertaintyLib as ru

from ..results import folder
from ..results.errors import InputError
from ..results.folder import Result
from ..results.staging import staged_folder
from .fingerprint import fingerprint

REPLACED = "~replaced"
"""Holds outdated results that someone had worked on. No id gets a folder name with a ``~`` like this."""


@dataclass(frozen=True)
class Job:
    """Arguments of ``assess`` that survive JSON, with absolute paths.

    ``files`` and ``settings`` decide the result; ``resources`` only how it is computed.
    """

    output: str
    files: dict[str, Any]
    settings: dict[str, Any]
    resources: dict[str, Any]
    overwrite: bool


def run_case(job: Job) -> bool:
    """Bring the case's result folder up to date. Returns False if it already was."""
    output, wanted = Path(job.output), fingerprint(job.files, job.settings)
    earlier = _earlier(output)
    if earlier and earlier.summary["cohort"]["fingerprint"] == wanted and _is_whole(earlier):
        return False
    # The fingerprint goes in before the folder appears, so no kill leaves a result without it.
    with staged_folder(output, job.overwrite or earlier is not None, job.files.values()) as staged:
        result = ru.assess(**job.files, **job.settings, **job.resources, output=staged)
        result.summary["cohort"] = {"fingerprint": wanted, "state": _state(result)}
        result.write_summary()
        if earlier and earlier.summary["cohort"]["state"] != _state(earlier):
            copies = (output.parent / REPLACED / f"{output.name}-{n}" for n in count(1))
            shutil.copytree(output, next(copy for copy in copies if not copy.exists()), symlinks=True)
    return True


def _earlier(output: Path) -> Result | None:
    """The result that a cohort wrote here, if any."""
    try:
        result = Result(output)
    except InputError:
        return None
    return result if "cohort" in result.summary else None


def _is_whole(result: Result) -> bool:
    try:
        for name in (folder.PREDICTED_ERROR, folder.ERROR_P90, folder.QUALITY):
            result.volume(name)
    except InputError:
        return False
    return (result.path / folder.REPORT).is_file()


def _state(result: Result) -> str:
    """Changes when the result is checked or propagated, or when a file is saved into its folder."""
    summary = {key: value for key, value in result.summary.items() if key != "cohort"}
    names = sorted(path.relative_to(result.path).as_posix() for path in result.path.rglob("[!.]*"))
    return hashlib.sha256(json.dumps([summary, names], sort_keys=True).encode()).hexdigest()
