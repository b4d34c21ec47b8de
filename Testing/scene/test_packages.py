"""The private package folder: its list, and real pip on a wheel made here."""

import ast
import sys
import tomllib
import zipfile
from importlib import metadata, util
from pathlib import Path

import pytest

import RegistrationUncertaintyLib as ru
from RegistrationUncertaintyLib.scene import AssessmentLogic, packages

SOURCE = Path(ru.__file__).parent


def imported_by(module, seen):
    """Every module that ``module`` may import, inside functions too."""
    path = SOURCE.parent.joinpath(*module.split(".")).with_suffix(".py")
    if module not in seen:
        seen.add(module)
        for node in ast.walk(ast.parse(path.read_bytes())) if path.is_file() else ():
            if isinstance(node, ast.ImportFrom):
                base = util.resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
                for name in (base, *(f"{base}.{alias.name}" for alias in node.names)):
                    imported_by(name, seen)
            elif isinstance(node, ast.Import):
                seen.update(alias.name for alias in node.names)
    return seen


def test_the_list_is_what_the_workers_jobs_import():
    modules = set()
    for job in ("worker", "assess", "propagate", "check", "report", "train"):
        imported_by(f"{ru.__name__}.jobs.{job}", modules)
    # Slicer brings VTK.
    foreign = {name.split(".")[0] for name in modules} - sys.stdlib_module_names - {ru.__name__, "vtkmodules"}
    owners = metadata.packages_distributions()
    assert {owners[name][0].lower() for name in foreign} == {name.lower() for name in packages.REQUIREMENTS}


def test_the_oldest_releases_are_those_of_the_wheel():
    declared = tomllib.loads((SOURCE.parents[1] / "pyproject.toml").read_text())["project"]["dependencies"]
    for name, oldest in packages.REQUIREMENTS.items():
        assert any(line.startswith(f"{name}>={oldest}") for line in declared), name


@pytest.fixture
def index(tmp_path, monkeypatch):
    """An empty folder as pip's only source, and a requirement that this Python lacks."""
    (tmp_path / "index").mkdir()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "index"))
    monkeypatch.setattr(packages, "REQUIREMENTS", {"numpy": "2.0", "lacking": "1.0"})
    return tmp_path / "index"


def test_only_what_is_lacking_is_installed_and_the_worker_prefers_it(index, scene, nodes, tmp_path):
    with zipfile.ZipFile(index / "lacking-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("numba.py", "raise OSError('This is the private numba.')")
        wheel.writestr(
            "lacking-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: lacking\nVersion: 1.0\n"
        )
        wheel.writestr("lacking-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("lacking-1.0.dist-info/RECORD", "")
    logic = AssessmentLogic(scene, tmp_path / "private å")
    assert logic.missingPackages() == ["lacking"]
    with pytest.raises(ru.UncertaintyError, match="Jobs need lacking"):
        logic.assess(nodes.fixed, nodes.moving)

    logic.installPackages()
    assert logic.missingPackages() == []
    assert [path.name for path in logic.packageFolder.glob("*/*.dist-info")] == ["lacking-1.0.dist-info"]
    assert not list(metadata.distributions(name="lacking"))
    with pytest.raises(ru.UncertaintyError, match="private numba"):
        logic.assess(nodes.fixed, nodes.moving)


def test_a_failed_installation_gives_pips_reason_and_leaves_nothing(index, scene, tmp_path):
    logic = AssessmentLogic(scene, tmp_path / "private")
    with pytest.raises(ru.UncertaintyError, match=r"could not be installed.*lacking"):
        logic.installPackages()
    assert logic.missingPackages() == ["lacking"] and not list(tmp_path.glob("private/*"))
