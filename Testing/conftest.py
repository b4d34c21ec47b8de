"""Fixtures that every test may use. Results are shared, so copy one before changing it."""

import os
import shutil
from pathlib import Path

import pytest

import RegistrationUncertaintyLib as ru
from RegistrationUncertaintyLib.results.nrrd import write_nrrd
from RegistrationUncertaintyLib.results.phantom import make_phantom

ROOT = Path(__file__).parents[1]


def _needed(found, reason):
    if not found:
        (pytest.fail if os.environ.get("CI") and (ROOT.parent / "shared").is_dir() else pytest.skip)(reason)
    return found


@pytest.fixture(scope="session")
def public_data():
    folder = ROOT.parent / "shared" / "data"
    _needed(folder.is_dir(), "the public data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def elastix_executable():
    return _needed(shutil.which("elastix"), "no elastix executable is on the PATH")


@pytest.fixture(scope="session")
def phantom():
    return make_phantom()


@pytest.fixture(scope="session")
def phantom_files(phantom, tmp_path_factory):
    """Paths by the phantom's field names: fixed, moving, registration, moving_labels and so on."""
    folder = tmp_path_factory.mktemp("phantom")
    names = ("fixed", "moving", "truth", "registration", "fixed_labels", "moving_labels", "moving_dose")
    for name in names:
        write_nrrd(folder / f"{name}.nrrd", getattr(phantom, name))
    return {name: folder / f"{name}.nrrd" for name in names}


def _assessed(files, folder, preset):
    return ru.assess(files["fixed"], files["moving"], files["registration"], output=folder, preset=preset)


@pytest.fixture(scope="session")
def quick_result(phantom_files, tmp_path_factory):
    return _assessed(phantom_files, tmp_path_factory.mktemp("quick") / "result", "quick")


@pytest.fixture(scope="session")
def standard_result(phantom_files, tmp_path_factory):
    return _assessed(phantom_files, tmp_path_factory.mktemp("standard") / "result", "standard")
