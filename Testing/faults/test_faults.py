"""Real jobs and real elastix processes, interrupted by real signals and limits."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from RegistrationUncertaintyLib.elastix import process
from RegistrationUncertaintyLib.elastix.driver import Run, start_elastix
from RegistrationUncertaintyLib.elastix.parameters import format_parameters, parameter_map
from RegistrationUncertaintyLib.inputs.images import to_sitk
from RegistrationUncertaintyLib.results.nrrd import write_nrrd
from RegistrationUncertaintyLib.results.phantom import make_phantom
from RegistrationUncertaintyLib.results.staging import staged_folder

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sends Linux's signals")

SCAN = make_phantom(16).fixed
BRIEF = parameter_map("AffineTransform", (16,), levels=1, iterations=2, seed=0)
# Steps too small to matter, so that it never diverges.
ENDLESS = BRIEF | {"MaximumNumberOfIterations": 10**6, "AutomaticParameterEstimation": "false", "SP_a": 1e-12}


def eventually(condition):
    for _ in range(1200):
        if found := condition():
            return found
        time.sleep(0.1)
    pytest.fail("it did not happen")


def working_in(folder):
    """The processes that a driver has started for a scratch folder within ``folder``."""
    return [one for one in psutil.process_iter(["cwd"]) if (one.info["cwd"] or "").startswith(f"{folder}/")]


def elastix_in(folder):
    def found():
        with suppress(psutil.Error):
            return [one for one in working_in(folder) if one.name() == "elastix" and one.cpu_times().user]

    return eventually(found)[0]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The temporary folder. No process and no file may remain in it."""
    (folder := tmp_path / "scratch é 100%s").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    eventually(lambda: not working_in(folder) and not list(folder.iterdir()))


@pytest.fixture
def wrapped(tmp_path, elastix_executable):
    """elastix behind a script that sets it up, as many installations have it."""
    (script := tmp_path / "élastix 5%.sh").write_text(f'#!/bin/sh\n"{elastix_executable}" "$@"\nexit $?\n')
    script.chmod(0o755)
    return script


@pytest.fixture
def rerun(tmp_path, monkeypatch):
    """The arguments of an assessment that would replace an earlier result, which must survive."""
    write_nrrd(tmp_path / "scan.nrrd", SCAN)
    (tmp_path / "brief.txt").write_text(format_parameters(BRIEF))
    (tmp_path / "endless.txt").write_text(format_parameters(ENDLESS))
    with staged_folder(tmp_path / "results" / "one") as staged:
        (staged / "map").write_text("earlier")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    yield [
        "assess",
        "scan.nrrd",
        "scan.nrrd",
        "-o",
        "results/one",
        "--overwrite",
        "--preset",
        "quick",
        "--register",
    ]
    eventually(lambda: [path.name for path in (tmp_path / "results").iterdir()] == ["one"])
    assert [path.read_text() for path in (tmp_path / "results" / "one").glob("[!.]*")] == ["earlier"]


@pytest.mark.parametrize(
    ("target", "number", "status", "message"),
    [
        ("group", signal.SIGINT, 1, "Stopped on request"),
        ("job", signal.SIGTERM, 1, "Stopped on request"),
        ("group", signal.SIGKILL, -signal.SIGKILL, ""),
        ("elastix", signal.SIGSEGV, 1, "The registration failed"),
    ],
)
def test_a_signal_ends_the_job_and_leaves_only_the_earlier_result(
    scratch, rerun, wrapped, target, number, status, message
):
    command = [sys.executable, "-m", "RegistrationUncertaintyLib", *rerun, "--parameters", "endless.txt"]
    with subprocess.Popen(
        [*command, "--elastix", wrapped, "--threads", "1"],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell starts its background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        try:
            elastix = elastix_in(scratch)
            assert list(scratch.rglob("*.mha"))
            os.kill({"group": -job.pid, "job": job.pid, "elastix": elastix.pid}[target], number)
            lines = job.communicate(timeout=60)[1].splitlines()
        finally:
            job.kill()
    assert job.returncode == status
    assert [message in line for line in lines] == [True] * bool(message)


FULL_DISK = """
import resource, sys
from contextlib import nullcontext
from RegistrationUncertaintyLib.cli import main, program

def limit(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

def fill_disk_at(stage, arguments):
    program._progress_bar = lambda: nullcontext(lambda now, done: now.startswith(stage) and limit(999))
    print(main(arguments))
    limit(resource.RLIM_INFINITY)

fill_disk_at("Registering", sys.argv[1:])
for stage in ("Reading", "Writing the maps", "Writing the report"):
    fill_disk_at(stage, sys.argv[1:-1])
# Once elastix has been ended, the transform is the next file to be written.
sys.addaudithook(lambda event, details: event == "os.killpg" and limit(999))
fill_disk_at("never", [*sys.argv[1:], "--parameters", "brief.txt"])
"""


def test_a_disk_that_takes_no_more_ends_the_job_with_one_line_at_any_stage(scratch, rerun):
    job = subprocess.run(
        [sys.executable, "-c", FULL_DISK, *rerun], capture_output=True, text=True, check=True
    )
    assert job.stdout.split() == ["1"] * 5
    assert ["free some" in line for line in job.stderr.splitlines()] == [True] * 5, job.stderr


@pytest.mark.parametrize(("number", "reason"), [(signal.SIGKILL, "it crashed"), (signal.SIGSTOP, "it hung")])
def test_a_crashed_or_frozen_child_costs_one_run(scratch, wrapped, monkeypatch, number, reason):
    monkeypatch.setattr(process, "IDLE_SECONDS", 2.0)
    with start_elastix(wrapped) as elastix, ThreadPoolExecutor(1) as pool:
        image = elastix.add_image(to_sitk(SCAN))
        outcomes = pool.submit(elastix.run, [Run(image, image, [ENDLESS])])
        running = elastix_in(scratch)
        (running if number == signal.SIGSTOP else running.parent().parent()).send_signal(number)
        assert reason in str(outcomes.result(60)[0])
        eventually(lambda: not working_in(scratch))
        monkeypatch.setattr(process, "IDLE_SECONDS", 15.0)
        assert isinstance(elastix.run([Run(image, image, [BRIEF])])[0], Path)


def test_runs_that_never_end_are_given_up_and_the_rest_are_not_tried(scratch, monkeypatch):
    monkeypatch.setattr(process, "IDLE_SECONDS", 5.0)
    with start_elastix() as elastix:
        image = elastix.add_image(to_sitk(SCAN))
        outcomes = elastix.run([Run(image, image, [ENDLESS], seconds=1)] * 40)
        assert all("no answer within 1 s" in str(outcome) for outcome in outcomes)
        assert len([path for path in elastix.folder.iterdir() if path.is_dir()]) < 10
