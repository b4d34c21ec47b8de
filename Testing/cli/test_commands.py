import argparse
import inspect
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import RegistrationUncertaintyLib as ru
from RegistrationUncertaintyLib.cli import main
from RegistrationUncertaintyLib.cli.program import build_parser
from workflow_examples import Page, contents, copied, landmarks, write_case, write_list, write_points

PROGRAM = [sys.executable, "-m", "RegistrationUncertaintyLib"]
[COMMANDS] = (a.choices for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (main([str(argument) for argument in arguments]), *capsys.readouterr())


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return write_case(tmp_path_factory.mktemp("case"))


def options_of(command):
    return [action for action in COMMANDS[command]._actions if action.dest != "help"]


def test_help_loads_no_numerical_library():
    done = subprocess.run(
        [PROGRAM[0], "-X", "importtime", *PROGRAM[1:], "--help"], capture_output=True, text=True
    )
    assert done.returncode == 0 and all(name in done.stdout for name in COMMANDS)
    assert "argparse" in done.stderr and "numpy" not in done.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_an_argument_of_its_function_and_is_in_the_manual(command):
    function = getattr(ru, {"cohort": "run_cohort", "report": "write_report"}.get(command, command))
    names = {action.dest for action in options_of(command)} - {"undo_recalibration"}
    assert names <= set(inspect.signature(function).parameters)
    manual = (Path(__file__).parents[2] / "docs" / "commands.md").read_text(encoding="utf-8")
    section = manual.partition(f"## {command}\n")[2].partition("\n## ")[0]
    flags = [action.option_strings[0] for action in options_of(command) if action.option_strings]
    assert [flag for flag in flags if flag not in section] == []
    assert command in COMMANDS[command].format_help()


def test_assess_writes_what_python_does_and_prints_the_verdict(run, phantom_files, quick_result):
    files = [phantom_files[name] for name in ("fixed", "moving", "registration")]
    status, out, _ = run("assess", *files[:2], "--transform", files[2], "-o", "out", "--preset", "quick")
    assert status == 0 and "wrong in places" in out and str(Path("out", "report.html")) in out
    assert contents(Path("out")) == contents(quick_result.path)


def test_an_audit_is_checked_recalibrated_undone_and_reported(run, quick_result, phantom, tmp_path):
    result = copied(quick_result, tmp_path)
    files = [write_points(tmp_path / f"{n}.csv", points) for n, points in enumerate(landmarks(phantom))]
    assert "Proposed 7 points" in run("audit", "result", "--count", 7)[1]
    assert "Measured at 40 landmarks" in run("check", "result", *files)[1]
    for arguments, same in (([*files, "--recalibrate"], False), (["--undo-recalibration"], True)):
        assert run("check", "result", *arguments)[0] == 0
        assert np.array_equal(result.error_p90.array, quick_result.error_p90.array, equal_nan=True) == same
    assert run("report", "result", "--name", "Case", "P07")[0] == 0
    assert ["Case", "P07"] in Page(result.path / "report.html").rows


def test_a_trained_model_is_evaluated_and_assessed_with(run, case, tmp_path):
    write_list(tmp_path / "cases.csv", [{"id": "a", **case}])
    assert run("train", "cases.csv", "-o", "own.npz", "--preset", "quick")[:2] == (
        0,
        f"Model: {tmp_path / 'own.npz'}\n",
    )
    status, out, err = run("evaluate", "cases.csv", "-o", "scores", "--model", "own.npz")
    assert status == 0 and "given model" in out and "bundled model" in out and "too good" in err
    assert run("assess", case["fixed"], case["moving"], "-o", "out", "--model", "own.npz")[0] == 0
    assert ru.Result("out").summary["settings"]["model"] == "custom"


@pytest.mark.parametrize(
    ("cause", "line"),
    [
        ("required", ""),
        ("invalid choice", "asses"),
        ("--output", "assess FIXED MOVING"),
        ("gone.nrrd", "assess gone.nrrd MOVING -o out --preset quick"),
        ("not allowed", "assess FIXED MOVING -o out --register --transform t.h5"),
        ("threads", "assess FIXED MOVING -o out --preset quick --threads 0"),
        ("class limits", "assess FIXED MOVING -o out --class-limits nan 3"),
        ("not a result folder", "check . a.csv b.csv"),
        ("not a result folder", "propagate out"),
        ("gone.csv", "cohort gone.csv -o out --preset quick"),
        ("gone.csv", "evaluate gone.csv -o out --preset quick"),
        ("nothing to train on", "train -o model.npz"),
        ("does not exist", "assess \x1b[2Jgone.nrrd MOVING -o out --preset quick"),
    ],
)
def test_bad_input_gets_one_line_and_status_2_and_writes_nothing(run, case, cause, line):
    status, out, err = run(*(case.get(word.lower(), word) for word in line.split()))
    assert (status, out) == (2, "") and err.startswith("Error: ") and cause in err
    assert err.removesuffix("\n").isprintable() and not any(Path().iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has neither terminals like these nor SIGTERM")
def test_a_terminal_shows_progress_and_a_termination_leaves_nothing(case, tmp_path):
    import termios

    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command = [*PROGRAM, "assess", case["fixed"], case["moving"], "-o", tmp_path / "out"]
    with subprocess.Popen(command, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        while b"Reading the inputs" not in shown:
            shown += os.read(ours, 1000)
        time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        while b"Stopped on request" not in shown:
            shown += os.read(ours, 1000)
    os.close(ours)
    assert process.returncode == 1 and b"0% |" in shown and not any(tmp_path.iterdir())
