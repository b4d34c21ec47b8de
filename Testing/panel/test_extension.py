"""The module as Slicer finds, loads, packages and self-tests it."""

import re
import subprocess
import sys
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest
import slicer

from cmake_lists import CMAKE_FILE, MODULE, files_in_tree, list_pattern

WIDGETS = list(ElementTree.parse(MODULE / "Resources/UI/RegistrationUncertainty.ui").iter("widget"))
PASSIVE = {
    "QLabel",
    "QWidget",
    "QGroupBox",
    "QTabWidget",
    "QProgressBar",
    "qMRMLWidget",
    "ctkCollapsibleButton",
}
CONTROLS = [widget for widget in WIDGETS if widget.get("class") not in PASSIVE]


def test_the_self_test_passes_as_it_is(app):
    """From the console, while another module is on show."""
    app.widget.exit()
    slicer.selfTests["RegistrationUncertainty"]()
    assert len(app.widget.logic.results()) == 1


@pytest.mark.usefixtures("app")
def test_the_module_loads_with_nothing_but_numpy_and_slicer(tmp_path):
    script = """
import sys
from pathlib import Path
sys.path[:0] = sys.argv[2:]
lacking = "numba scipy SimpleITK sklearn matplotlib nibabel PIL polyxios psutil tqdm distributed"
sys.modules.update(dict.fromkeys(lacking.split()))
from host.application import running
with running(Path(sys.argv[1])) as app:
    module = app.load_module("RegistrationUncertainty")
    app.app.startupCompleted.emit()
    app.enter(module)
    print(module.title, app.user.can_use("fixedSelector"))
"""
    command = [sys.executable, "-c", script, tmp_path, MODULE, Path(__file__).parents[1]]
    assert subprocess.check_output(command, text=True).strip() == "Registration Uncertainty True"


def test_the_lung_pair_is_registered_as_sample_data_with_checksums(app):
    sources = app.add_sample_data()
    app.app.startupCompleted.emit()
    (source,) = sources
    assert Path(source.thumbnail).is_file() and len(source.files) == 2
    for address, name, _, checksum in source.files:
        assert re.fullmatch(rf"https://.*/[0-9a-f]{{40}}/.*/{name}", address)
        assert re.fullmatch("SHA256:[0-9a-f]{64}", checksum)


def test_cmake_packages_every_file_of_the_module():
    text = CMAKE_FILE.read_text(encoding="utf-8")
    listed = {variable: list_pattern(variable).search(text)[0].split() for variable in files_in_tree()}
    assert listed == files_in_tree(), "Run: python Testing/cmake_lists.py"


def test_slicer_finds_one_module_in_the_folder():
    """It takes every Python file there for a module, and logs an error if it is none."""
    assert [path.name for path in MODULE.glob("*.py")] == ["RegistrationUncertainty.py"]


def test_every_control_has_a_tooltip():
    assert not [
        each.get("name") for each in CONTROLS if not each.findtext("property[@name='toolTip']/string")
    ]


def test_the_tests_use_every_control():
    tests = " ".join(path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("*.py"))
    names = [each.get("name") for each in CONTROLS]
    used = r'user\.(click|click_row|choose|run)\("{0}"|\b{0}='
    assert not [name for name in names if not re.search(used.format(name), tests)]


def test_labels_that_quote_the_users_names_show_them_as_text():
    filled_later = [
        each for each in WIDGETS if each.get("class") == "QLabel" and each.find("*[@name='text']") is None
    ]
    assert {each.findtext("property[@name='textFormat']/enum") for each in filled_later} == {"Qt::PlainText"}
