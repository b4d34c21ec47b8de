"""Cancels, crashes and closed scenes end the whole process tree and leave no patient data."""

import os
import stat
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import psutil
import pytest

from RegistrationUncertaintyLib import UncertaintyError
from RegistrationUncertaintyLib.scene import AssessmentLogic
from scene.examples import job_folders

APPLICATION = """
import time
from mrml_scene import new_scene
from RegistrationUncertaintyLib.results.phantom import make_phantom
from RegistrationUncertaintyLib.scene import AssessmentLogic, nodes

scene, phantom = new_scene(slice_views=False), make_phantom(24, 5)
scans = [nodes.add_volume(scene, scan, "Scan") for scan in (phantom.fixed, phantom.moving)]
job = AssessmentLogic(scene).startAssess(*scans)
print(job.pid, flush=True)
time.sleep(600)
"""


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def tree_with_elastix(job):
    assert not job.poll(), job.error
    with suppress(psutil.NoSuchProcess):
        tree = [psutil.Process(job.pid), *psutil.Process(job.pid).children(recursive=True)]
        return tree if any(process.name() == "elastix" for process in tree) else None
    return None


@pytest.fixture
def application():
    """A stand-alone process in the middle of a job, and that job's worker."""
    environment = os.environ | {"TMPDIR": tempfile.gettempdir(), "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(
        [sys.executable, "-c", APPLICATION], stdout=subprocess.PIPE, env=environment
    ) as app:
        try:
            yield psutil.Process(app.pid), psutil.Process(int(app.stdout.readline()))
        finally:
            app.kill()


def test_cancel_ends_the_worker_and_elastix_within_two_seconds(scene, logic, nodes, elastix_executable):
    count = scene.GetNumberOfNodes()
    job = logic.startAssess(nodes.fixed, nodes.moving, register=True, elastix=elastix_executable)
    tree = eventually(lambda: tree_with_elastix(job))
    (folder,) = job_folders()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    start = time.monotonic()
    job.cancel()
    eventually(lambda: not any(map(alive, tree)))
    assert time.monotonic() - start < 2
    assert job.poll() and job.cancelled and job.result is None and job.error is None
    assert scene.GetNumberOfNodes() == count


def test_a_crashed_worker_is_reported_and_takes_elastix_along(logic, nodes, elastix_executable):
    job = logic.startAssess(nodes.fixed, nodes.moving, register=True, elastix=elastix_executable)
    tree = eventually(lambda: tree_with_elastix(job))
    tree[0].kill()
    with pytest.raises(UncertaintyError, match="worker stopped unexpectedly"):
        job.wait()
    eventually(lambda: not any(map(alive, tree)), seconds=10)


@pytest.mark.parametrize("whole_scene", [False, True])
def test_a_job_stops_when_an_input_leaves_the_scene(whole_scene, scene, logic, nodes):
    job = logic.startAssess(nodes.fixed, nodes.moving, nodes.transform)
    worker = psutil.Process(job.pid)
    scene.Clear(0) if whole_scene else scene.RemoveNode(nodes.transform)
    assert job.poll() and "left the scene" in str(job.error)
    assert not alive(worker) and logic.results() == []


def test_an_interrupt_while_waiting_cancels_the_job(logic, nodes):
    def interrupt(stage, done):
        raise KeyboardInterrupt

    job = logic.startAssess(nodes.fixed, nodes.moving)
    worker = psutil.Process(job.pid)
    with pytest.raises(KeyboardInterrupt):
        job.wait(interrupt)
    assert job.cancelled and not alive(worker)


def test_the_worker_and_its_files_go_when_the_application_is_killed(application):
    app, worker = application
    assert job_folders()
    app.kill()
    eventually(lambda: not alive(worker) and not job_folders(), seconds=20)


def test_the_next_start_sweeps_what_a_power_cut_left_but_no_running_job(application, scene):
    app, _ = application
    AssessmentLogic(scene)
    processes = [app, *app.children(recursive=True)]
    for end in (psutil.Process.suspend, psutil.Process.kill):
        for process in processes:
            end(process)
    # A process reads as dead before its last thread has let go of the folder's lock.
    app.wait()
    assert list(job_folders()[0].glob("*/fixed.nrrd"))
    AssessmentLogic(scene)
    assert not job_folders()
