"""The worker's private packages: what this Python lacks, kept where it cannot change Slicer's own."""

import hashlib
import json
import re
import sys
from importlib import metadata
from pathlib import Path

from ..results.errors import UncertaintyError
from ..results.staging import scratch_folder, staged_folder
from .job import Status, Steps
from .process import log_lines, running_python

REQUIREMENTS = {
    "numba": "0.62",
    "numpy": "2.0",
    "pillow": "10.1",
    "psutil": "5.9",
    "scikit-learn": "1.6",
    "scipy": "1.13",
    "SimpleITK": "2.5",
}
"""What jobs import, with the oldest release that will do."""

_PIP = ["-m", "pip", "install", "--only-binary=:all:", "--no-input", "--disable-pip-version-check"]


def missing(parent: Path | None) -> list[str]:
    """The packages that jobs lack, given the folder that holds the private ones."""
    if installed_folder(parent):
        return []
    return [name for name, oldest in REQUIREMENTS.items() if _release(_version(name)) < _release(oldest)]


def installed_folder(parent: Path | None) -> Path | None:
    return _folder(parent) if parent and _folder(parent).is_dir() else None


def install(parent: Path) -> Steps[None]:
    """Install wheels into a fresh folder, which gets its real name only when it is complete.

    pip's ``--target`` ignores what is installed, so a dry run first finds what is really needed. That
    includes another numpy where no numba fits Slicer's.
    """
    with scratch_folder() as scratch:
        wanted = [f"{name}>={oldest}" for name, oldest in REQUIREMENTS.items()]
        plan = scratch / "plan.json"
        yield from _pip(["--dry-run", "--report", str(plan), *wanted], scratch, 0.0)
        chosen = [item["metadata"] for item in json.loads(plan.read_bytes())["install"]]
        if chosen and not installed_folder(parent):
            with staged_folder(_folder(parent)) as staged:
                pins = [f"{package['name']}=={package['version']}" for package in chosen]
                yield from _pip(["--no-deps", "--target", str(staged), *pins], scratch, 0.5)


def _pip(arguments: list[str], scratch: Path, start: float) -> Steps[None]:
    """One half of the installation. pip tells no share, so each line that it prints advances the bar."""
    before = len(log_lines(scratch)) if start else 0
    with running_python([*_PIP, "--progress-bar=off", *arguments], scratch) as process:
        status = Status("Looking for packages", start, process.pid)
        yield status
        while process.poll() is None:
            lines = log_lines(scratch)[before:]
            if stages := [
                line for line in lines if line.startswith(("Collecting", "Downloading", "Install"))
            ]:
                status = Status(stages[-1][:80], start + 0.5 * len(stages) / (len(stages) + 4), process.pid)
            yield status
    if process.returncode:
        reason = "".join(log_lines(scratch)[-1:])
        raise UncertaintyError(
            f"The packages could not be installed ({reason}); check the network and retry."
        )


def _folder(parent: Path) -> Path:
    """Named after all that the choice of packages depends on, so an update of either side starts afresh."""
    host = [sys.version, REQUIREMENTS, _version("numpy"), _version("scipy"), _version("SimpleITK")]
    return parent / f"packages-{hashlib.sha256(repr(host).encode()).hexdigest()[:12]}"


def _version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return ""


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
