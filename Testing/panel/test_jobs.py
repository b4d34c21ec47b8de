"""However a job ends, no process and no patient data stay behind, and the panel is ready again."""

import os
import time
import zipfile
from contextlib import suppress

import psutil
import pytest

from RegistrationUncertaintyLib.results.private_folders import PREFIX
from RegistrationUncertaintyLib.scene import packages


def descendants():
    return psutil.Process().children(recursive=True)


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def is_elastix(process):
    with suppress(psutil.NoSuchProcess):
        return process.name() == "elastix"
    return False


@pytest.fixture
def apply(app, user, nodes, jobs_folder):
    """Presses Apply. Gives a function that asserts that the job has left nothing."""

    def start(until=lambda: list(jobs_folder.rglob("fixed.nrrd"))):
        others = set(descendants())
        user.click("applyButton")
        user.wait_until(lambda: until() or app.widget.panel.jobs.idle)
        processes, (folder,) = set(descendants()) - others, jobs_folder.glob(f"{PREFIX}*")
        assert processes and not app.widget.panel.jobs.idle
        assert os.name == "nt" or folder.stat().st_mode & 0o077 == 0

        def assert_nothing_is_left():
            deadline = time.monotonic() + 2
            while any(map(alive, processes)) and time.monotonic() < deadline:
                time.sleep(0.02)
            assert not list(filter(alive, processes)) and not list(jobs_folder.glob(f"{PREFIX}*"))
            assert not app.widget.logic.results() and not user.can_use("cancelButton")

        return assert_nothing_is_left

    return start


def test_cancel_ends_the_worker_and_elastix(with_elastix, user, apply):
    assert_nothing_is_left = apply(until=lambda: any(map(is_elastix, descendants())))
    user.click("cancelButton")
    assert_nothing_is_left()
    assert user.read("statusLabel") == "Cancelled." and user.can_use("applyButton")


def test_a_crash_of_the_worker_is_reported(app, user, apply):
    assert_nothing_is_left = apply()
    psutil.Process(app.widget.panel.jobs.job.pid).kill()
    user.wait_for_job()
    assert "stopped unexpectedly" in user.errors.pop()
    assert_nothing_is_left()
    assert user.can_use("applyButton")


def test_closing_the_scene_ends_the_job_quietly(app, user, apply):
    assert_nothing_is_left = apply()
    app.scene.Clear(0)
    assert_nothing_is_left()
    assert not user.read("statusLabel") and not user.can_use("applyButton")


def test_removing_an_input_ends_the_job_and_names_it(app, user, nodes, apply):
    assert_nothing_is_left = apply()
    app.scene.RemoveNode(nodes.moving)
    user.wait_for_job()
    assert "'Moving Doe' left the scene" in user.errors.pop()
    assert_nothing_is_left()


def test_a_job_goes_on_in_another_module_and_ends_with_the_application(app, user, apply):
    assert_nothing_is_left = apply()
    app.widget.exit()
    assert not app.widget.panel.jobs.job.poll()
    app.widget.cleanup()
    assert_nothing_is_left()


def test_start_up_sweeps_the_folder_that_a_power_cut_left(app, jobs_folder):
    left = jobs_folder / f"{PREFIX}crashed"
    left.mkdir()
    (left / "in-use").write_text("locked")
    (left / "fixed.nrrd").write_text("voxels")
    app.app.startupCompleted.emit()
    assert not left.exists()


def test_missing_packages_are_installed_privately_and_only_with_consent(
    app, user, nodes, monkeypatch, tmp_path
):
    """Real pip, with a folder that holds one tiny wheel as its only source."""
    with zipfile.ZipFile(tmp_path / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr(
            "tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setattr(packages, "REQUIREMENTS", {"tiny": "1"})
    logic, jobs = app.widget.logic, app.widget.panel.jobs

    user.click("applyButton", False)
    assert "tiny" in user.questions.pop() and jobs.idle and logic.missingPackages() == ["tiny"]

    user.click("applyButton", True)
    installing = jobs.job
    user.wait_until(lambda: jobs.job is not installing)
    assert list(logic.packageFolder.glob("*/tiny.py")) and logic.packageFolder.is_relative_to(app.home)
    # The assessment that was asked for follows by itself, and the question is not put again.
    user.click("cancelButton")
    user.click("applyButton")
    assert len(user.questions) == 1 and not jobs.idle
