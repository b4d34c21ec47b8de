"""What a case's result depends on, as one checksum: contents and settings, not names or dates."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import __version__
from ..forest.model import BUNDLED
from ..inputs.checksums import checksum
from ..inputs.guards import existing_file


def fingerprint(files: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    """``files`` maps each role to a path, or to a list of them."""
    contents = {
        role: [_checksum(Path(path)) for path in ([paths] if isinstance(paths, str) else paths)]
        for role, paths in {"model": [BUNDLED / f"{settings['preset']}.npz"], **files}.items()
    }
    return hashlib.sha256(json.dumps([__version__, settings, contents], sort_keys=True).encode()).hexdigest()


def _checksum(path: Path) -> str:
    return checksum(path if path.is_dir() else existing_file(path))
