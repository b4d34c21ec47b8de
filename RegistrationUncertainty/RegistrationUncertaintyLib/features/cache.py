"""Arrays kept between runs, so that training and evaluation resume where they stopped."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..results.grid import Array


@dataclass(frozen=True)
class Cache:
    """A folder of ``.npz`` files. Without a folder, nothing is kept."""

    folder: Path | None = None

    def within(self, name: str, *identity: object) -> Cache:
        """The cache for whatever ``identity`` describes."""
        return Cache(self.folder and self.folder / f"{name}-{_digest(identity)}")

    def get(self, name: str, identity: object, compute: Callable[[], dict[str, Array]]) -> dict[str, Array]:
        """What ``compute`` returns. ``identity``'s repr must change whenever that would."""
        if self.folder is None:
            return compute()
        path = self.folder / f"{name}-{_digest(identity)}.npz"
        if path.exists():
            with np.load(path) as stored:
                return dict(stored)
        arrays = compute()
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.partial")
        with partial.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
        partial.replace(path)
        return arrays


def _digest(identity: object) -> str:
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
