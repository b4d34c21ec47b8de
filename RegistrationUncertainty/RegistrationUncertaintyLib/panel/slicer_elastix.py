"""The elastix executable and the registration presets of the SlicerElastix extension."""

from pathlib import Path
from typing import Any

import slicer


def _logic() -> Any:
    from Elastix import ElastixLogic

    return ElastixLogic()


def findExecutable() -> str | None:
    """None if the extension is not installed, or has no executable."""
    if not hasattr(slicer.modules, "elastix"):
        return None
    logic = _logic()
    try:
        path = Path(logic.getElastixBinDir()) / logic.elastixFilename
    except ValueError:
        return None
    return str(path) if path.is_file() else None


def presets() -> list[tuple[str, str]]:
    """(id, name) of the built-in presets, the user's and the scene's. The extension's default is first."""
    return [(preset.getID(), preset.getName()) for preset in _logic().getRegistrationPresets()]


def parameterFiles(presetId: str) -> list[str]:
    """One file for each stage of the registration."""
    return _logic().getPresetByID(presetId).getParameterFiles()
