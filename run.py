"""Sets the project up in ``.venv`` and runs it. It needs nothing but Python 3.11 or later.

python run.py demo        or any other command of registration-uncertainty
python run.py test        the test suite; further arguments go to pytest
python run.py lint        ruff on all code, and mypy on the source
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = str(ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))

DEVELOPMENT = {
    "test": [["pytest"]],
    "lint": [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]],
}


def install(requirement: str) -> None:
    """Install once for each state of ``pyproject.toml`` and each place of the checkout."""
    state = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT) + requirement.encode())
    marker = ENVIRONMENT / f"installed-{state.hexdigest()[:16]}"
    if marker.exists():
        return
    print(f"Installing into {ENVIRONMENT}; this happens once.", file=sys.stderr, flush=True)
    venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "--editable", requirement], cwd=ROOT, check=True)
    marker.touch()


def main(arguments: list[str]) -> int:
    if sys.version_info[:2] < (3, 11):  # noqa: UP036, since this file meets whichever Python the user has
        sys.exit("RegistrationUncertainty needs Python 3.11 or later.")
    tools = DEVELOPMENT.get(arguments[0]) if arguments else None
    try:
        install(".[test]" if tools else ".")
    except subprocess.CalledProcessError:
        sys.exit("The installation failed; see pip's message above.")
    if tools:
        return max(subprocess.call([PYTHON, "-m", *tool, *arguments[1:]], cwd=ROOT) for tool in tools)
    command = [PYTHON, "-m", "RegistrationUncertaintyLib", *arguments]
    if os.name != "nt":
        # The job takes this process's place, so that Ctrl-C and kill reach it.
        os.execv(PYTHON, command)
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
