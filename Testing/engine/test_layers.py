"""Imports go one way, as ``docs/architecture.md`` draws them."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import RegistrationUncertaintyLib as ru

PACKAGE = Path(ru.__file__).parent
ENGINE = [
    "working",
    "inputs",
    "elastix",
    "posteriors",
    "features",
    "forest",
    "fields",
    "training",
    "validation",
]
ORDER = ["results", *ENGINE, "report", "jobs", "cohort", "cli"]
"""Each may import those before it."""

OURS = {name: set(ORDER[: n + 1]) for n, name in enumerate(ORDER)}
OURS |= {"scene": {"results", "scene"}, "panel": {"results", "scene", "panel"}}
APPLICATION = {"slicer", "vtk", "vtkmodules", "qt", "ctk", "SampleData", "Elastix", "ElastixLib"}
LIBRARIES = {
    "results": {"numpy"},
    "inputs": {"numpy", "SimpleITK", "vtkmodules"},
    "scene": {"numpy", "slicer", "vtk", "vtkmodules"},
    "panel": {"numpy", *APPLICATION},
}


def imports_of(path):
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from ([*module.split("."), alias.name] for alias in node.names)


def test_every_folder_has_its_place():
    assert {path.parent.name for path in PACKAGE.glob("*/*.py")} == set(OURS)


@pytest.mark.parametrize("layer", OURS)
def test_a_layer_imports_only_what_lies_below_it(layer):
    found = [names for path in (PACKAGE / layer).glob("*.py") for names in imports_of(path)]
    assert {names[1] for names in found if names[0] == PACKAGE.name and names[1:]} & set(OURS) <= OURS[layer]
    libraries = {names[0] for names in found} - set(sys.stdlib_module_names) - {PACKAGE.name}
    assert libraries <= LIBRARIES.get(layer, libraries - APPLICATION)


def test_an_assessment_loads_none_of_the_slow_libraries(phantom_files):
    script = (
        "import sys, RegistrationUncertaintyLib as ru; ru.assess(*sys.argv[1:], preset='quick');"
        "print(*{'matplotlib', 'sklearn', 'scipy.ndimage', 'scipy.stats', 'nibabel'} & set(sys.modules))"
    )
    files = [phantom_files[name] for name in ("fixed", "moving", "registration")]
    assert subprocess.check_output([sys.executable, "-c", script, *files], text=True).strip() == ""
