import os
import stat
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from RegistrationUncertaintyLib.results.errors import InputError
from RegistrationUncertaintyLib.results.folder import LANDMARK_TABLE
from RegistrationUncertaintyLib.results.staging import (
    WRITTEN,
    scratch_folder,
    staged_folder,
    sweep_stale_folders,
)


def write(output, files, **options):
    with staged_folder(output, **options) as staged:
        for name, text in files.items():
            (staged / name).parent.mkdir(exist_ok=True)
            (staged / name).write_text(text)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != WRITTEN)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def eventually(condition):
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.05)
    return False


def test_a_folder_is_absent_until_it_is_whole(tmp_path):
    output = tmp_path / "a" / "ré sult [100%]"
    with staged_folder(output) as staged:
        (staged / "map").write_text("1")
        assert not output.exists()
    assert contents(tmp_path) == {"a/ré sult [100%]/map": "1"}
    assert list(output.parent.iterdir()) == [output]


@pytest.mark.parametrize("fault", [ZeroDivisionError, KeyboardInterrupt])
def test_an_earlier_result_survives_a_failed_rerun(tmp_path, fault):
    write(tmp_path / "result", {"map": "old"})
    with pytest.raises(fault), staged_folder(tmp_path / "result", overwrite=True) as staged:
        (staged / "map").write_text("new")
        raise fault
    assert contents(tmp_path) == {"result/map": "old"}


def test_a_result_is_not_overwritten_unasked(tmp_path):
    write(tmp_path / "result", {"map": "old"})
    with pytest.raises(InputError, match="ask to overwrite"):
        write(tmp_path / "result", {"map": "new"})
    assert contents(tmp_path) == {"result/map": "old"}


def test_a_result_that_appears_meanwhile_is_not_overwritten(tmp_path):
    with pytest.raises(InputError, match="already exists"), staged_folder(tmp_path / "result"):
        write(tmp_path / "result", {"map": "first"})
    assert contents(tmp_path) == {"result/map": "first"}


def test_a_folder_of_the_user_is_never_overwritten(tmp_path):
    (tmp_path / "summary.json").write_text("mine")
    with pytest.raises(InputError, match="did not write it"):
        write(tmp_path, {"map": "new"}, overwrite=True)
    with pytest.raises(InputError, match="is a file"):
        write(tmp_path / "summary.json", {"map": "new"}, overwrite=True)
    with pytest.raises(InputError, match="cannot be made"):
        write(tmp_path / "summary.json" / "result", {"map": "new"})
    assert contents(tmp_path) == {"summary.json": "mine"}


def test_overwriting_drops_stale_results_and_keeps_the_users_files_every_time(tmp_path):
    output = tmp_path / "result"
    write(output, {"map": "old", "labels/1": "old"})
    for name in ("notes", "labels/edited", "table", "dose"):
        (output / name).write_text("mine")
    (output / LANDMARK_TABLE).write_text("a check of the old result")
    new = {"map": "new", "table": "new", "dose/mean": "new"}
    for _ in range(2):
        write(output, new, overwrite=True)
        assert contents(output) == new | dict.fromkeys(
            ("notes", "labels/edited", "kept-table", "kept-dose"), "mine"
        )


def test_overwriting_is_refused_if_it_would_delete_an_input(tmp_path):
    output = tmp_path / "result"
    write(output, {"transform.h5": "old"})
    with pytest.raises(InputError, match="would delete the input"):
        write(output, {}, overwrite=True, inputs=[None, str(output / ".." / "result" / "transform.h5")])
    assert contents(output) == {"transform.h5": "old"}


def test_the_current_folder_is_filled_and_stays_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(Path(), {"map": "old", "stale": "old"})
    write(Path(), {"map": "new"}, overwrite=True)
    assert contents(Path.cwd()) == {"map": "new"}


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX rights and links")
def test_scratch_is_private_and_a_linked_output_stays_a_link(tmp_path):
    with scratch_folder() as folder:
        assert stat.S_IMODE(folder.parent.stat().st_mode) == 0o700
    assert not folder.parent.exists()
    (tmp_path / "disk").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "disk")
    write(tmp_path / "link", {"map": "1"})
    assert (tmp_path / "link").is_symlink()
    assert contents(tmp_path / "disk") == {"map": "1"}


RERUN = """
import os, sys
from pathlib import Path
from RegistrationUncertaintyLib.results.staging import scratch_folder, staged_folder

def wait():
    print(flush=True)
    sys.stdin.read()

renames = iter(range(1, 9))
sys.addaudithook(lambda event, _: event == "os.rename" and next(renames) == int(sys.argv[2]) and wait())
with scratch_folder() as scratch, staged_folder(Path(sys.argv[1]), overwrite=True) as staged:
    (scratch / "scan").write_text("patient")
    (staged / "map").write_text("new")
    if sys.argv[2] == "0":
        wait()
"""


def paused_rerun(tmp_path, step):
    """Waits at its work (step 0), or before one of the three renames that exchange the folders."""
    write(tmp_path / "result", {"map": "old"})
    process = subprocess.Popen(
        [sys.executable, "-c", RERUN, tmp_path / "result", str(step)],
        env=os.environ | {"TMPDIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    assert process.stdout.readline()
    return process


@pytest.mark.parametrize(("step", "survivor"), [(0, "old"), (1, "old"), (2, "old"), (3, "new")])
def test_a_kill_at_any_step_leaves_one_whole_result_and_nothing_else(tmp_path, step, survivor):
    with paused_rerun(tmp_path, step) as process:
        process.kill()
    assert eventually(lambda: [path.name for path in tmp_path.iterdir()] == ["result"])
    assert contents(tmp_path) == {"result/map": survivor}


@pytest.mark.parametrize("step", [0, 2])
def test_a_sweep_spares_live_folders_and_clears_up_after_a_power_cut(tmp_path, step):
    with paused_rerun(tmp_path, step) as process:
        before = contents(tmp_path)
        sweep_stale_folders(tmp_path)
        assert contents(tmp_path) == before
        for janitor in psutil.Process(process.pid).children(recursive=True):
            janitor.kill()
        process.kill()
    assert "patient" in contents(tmp_path).values()
    sweep_stale_folders(tmp_path)
    assert contents(tmp_path) == {"result/map": "old"}
