"""Run this after adding, moving or deleting a file of the module. It rewrites CMake's lists."""

import re
from pathlib import Path

MODULE = Path(__file__).parents[1] / "RegistrationUncertainty"
CMAKE_FILE = MODULE / "CMakeLists.txt"


def files_in_tree():
    """The content that each of the two CMake variables should have."""
    folders = (MODULE / "RegistrationUncertaintyLib", MODULE / "Resources")
    paths = [*MODULE.glob("*.py"), *(path for folder in folders for path in folder.rglob("[!.]*"))]
    files = (path for path in paths if path.is_file() and "__pycache__" not in path.parts)
    names = sorted(path.relative_to(MODULE).as_posix() for path in files)
    return {
        "MODULE_PYTHON_SCRIPTS": [name for name in names if name.endswith(".py")],
        "MODULE_PYTHON_RESOURCES": [name for name in names if not name.endswith(".py")],
    }


def list_pattern(variable):
    return re.compile(rf"(?<=set\({variable}\n)[^)]*")


if __name__ == "__main__":
    text = CMAKE_FILE.read_text(encoding="utf-8")
    for variable, names in files_in_tree().items():
        text = list_pattern(variable).sub("".join(f"  {name}\n" for name in names) + "  ", text)
    CMAKE_FILE.write_text(text, encoding="utf-8")
