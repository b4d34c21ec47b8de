"""What training and evaluation do with a case list before they measure it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache as once
from pathlib import Path
from typing import TypeAlias

from scipy.cluster.hierarchy import DisjointSet

from .. import __version__
from ..features.cache import Cache
from ..inputs.cases import Case, read_cases
from ..inputs.checksums import checksum
from ..results.errors import InputError
from ..results.staging import scratch_folder
from ..training.cases import KnownCase, listed_cases

CaseSource: TypeAlias = "str | os.PathLike[str] | Sequence[Case]"

_RELEASE = f".release-{__version__}"
_USED_FILES = ("fixed", "moving", "transform", "fixed_landmarks", "moving_landmarks", "true_transform")


@contextmanager
def feature_cache(folder: str | os.PathLike[str] | None) -> Iterator[Cache]:
    """Without a folder, a temporary one: cases share ensembles through it."""
    if folder is None:
        with scratch_folder() as scratch:
            yield Cache(scratch)
        return
    path = Path(folder)
    if path.is_file():
        raise InputError(f"{path} is a file; name a folder for the cache.")
    # It holds what was computed from patients' images.
    path.mkdir(0o700, parents=True, exist_ok=True)
    if any(other.name != _RELEASE for other in path.glob(".release-*")):
        raise InputError(
            f"Another release filled the cache {path}, and its features may differ; use a new folder."
        )
    (path / _RELEASE).touch()
    yield Cache(path)


def known_cases(source: CaseSource, cache: Cache) -> tuple[list[KnownCase], list[str]]:
    """The cases, and each one's fixed scan's checksum.

    A case that names no patient belongs to the patient of any case with which it shares a scan.
    """
    cases = read_cases(source) if isinstance(source, str | os.PathLike) else list(source)
    if not cases:
        raise InputError("The list holds no cases; give at least one.")
    for case in cases:
        for path in filter(None, (getattr(case, name) for name in _USED_FILES)):
            if not path.exists():
                raise InputError(f"{path}, of case {case.id!r}, does not exist; correct its row.")
    digest = once(checksum)
    scans = [(digest(case.fixed), digest(case.moving)) for case in cases]
    people = DisjointSet(scan for pair in scans for scan in pair)
    for pair in scans:
        people.merge(*pair)
    names: dict[str, str] = {}
    for case, (fixed, _) in sorted(zip(cases, scans, strict=True), key=lambda found: not found[0].patient):
        names.setdefault(people[fixed], case.patient or f"of case {case.id}")
    named = [
        replace(case, patient=case.patient or names[people[fixed]])
        for case, (fixed, _) in zip(cases, scans, strict=True)
    ]
    return listed_cases(named, cache), [fixed for fixed, _ in scans]
