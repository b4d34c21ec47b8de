import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import unquote

import psutil
import pytest

import RegistrationUncertaintyLib as ru
from RegistrationUncertaintyLib.cli import main
from workflow_examples import HOSTILE, Page, contents, read_rows, without, write_case, write_list

BROKEN = "p07"


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """Twenty cases whose failure grows with their number. One's moving image is cut off."""
    folder = tmp_path_factory.mktemp("cases")
    found = [{"id": f"p{n:02}", **write_case(folder / str(n), n, n / 2)} for n in range(20)]
    found[7]["moving"].write_bytes(found[7]["moving"].read_bytes()[:2000])
    return [without(row, "_landmarks", "true_transform") for row in found]


@pytest.fixture(scope="module")
def cases(rows):
    """As a spreadsheet saves it, with paths relative to the list."""
    folder = rows[0]["fixed"].parents[1]
    saved = [{k.title(): v if k == "id" else v.relative_to(folder) for k, v in row.items()} for row in rows]
    return write_list(folder / "cases.csv", [*saved[:9], {}, *saved[9:], {}], "utf-8-sig", delimiter=";")


@pytest.fixture(scope="module")
def reference(cases, tmp_path_factory):
    output = tmp_path_factory.mktemp("reference") / "cohort"
    return main(["cohort", str(cases), "-o", str(output), "--preset", "quick", "--jobs", "2"]), output


@contextmanager
def started(*arguments):
    """A Python module in a process that does not outlive the block."""
    process = subprocess.Popen([sys.executable, "-m", *map(str, arguments)])
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def finished(output):
    """Each finished case's summary as the disk knows it, which changes if the case is redone."""
    return {
        p.parent.name: (p.stat().st_ino, p.stat().st_mtime_ns) for p in output.glob("[!.~]*/summary.json")
    }


def gone(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                return False
    return True


def test_one_broken_case_of_twenty_gives_status_3_and_19_results_worst_first(reference):
    status, output = reference
    table = read_rows(output / "cohort.csv")
    assert status == 3 and len(finished(output)) == 19 and not (output / BROKEN).exists()
    assert (table[0]["id"], table[0]["status"]) == (BROKEN, "failed") and "moving.nrrd" in table[0]["error"]
    figures = [ru.Result(output / row["id"]).summary["statistics"]["p95_mm"] for row in table[1:]]
    assert figures == sorted(figures, reverse=True) == [float(row["p95_mm"]) for row in table[1:]]
    links = [link["href"] for link in Page(output / "index.html").find("a")]
    assert links == [f"{row['id']}/report.html" for row in table[1:]]
    assert all((output / link).is_file() for link in links)


def test_killed_halfway_a_rerun_gives_the_same_results_and_redoes_nothing(cases, reference, tmp_path):
    output = tmp_path / "cohort"
    with started(
        "RegistrationUncertaintyLib", "cohort", cases, "-o", output, "--preset=quick", "--jobs=1"
    ) as run:
        wait_for(lambda: len(finished(output)) >= 9)
        children = psutil.Process(run.pid).children(recursive=True)
    wait_for(lambda: gone(children))
    before = finished(output)
    assert len(before) < 19

    shares = []
    cohort = ru.run_cohort(
        cases, output, preset="quick", jobs=1, progress=lambda _, done: shares.append(done)
    )
    assert set(cohort.skipped) == set(before) and before.items() <= finished(output).items()
    assert contents(output) == contents(reference[1])
    assert shares == [n / 20 for n in range(21)]


def test_a_dask_cluster_that_loses_one_of_two_workers_gives_the_same_results(cases, reference, tmp_path):
    distributed = pytest.importorskip("distributed")
    output, alone = tmp_path / "cohort", {"host": "127.0.0.1", "dashboard_address": None}
    with ExitStack() as stack:
        cluster = stack.enter_context(distributed.LocalCluster(n_workers=0, protocol="tcp", **alone))
        address = cluster.scheduler_address
        options = [
            "--nthreads=1",
            "--no-nanny",
            "--no-dashboard",
            "--host=127.0.0.1",
            f"--local-directory={tmp_path}",
        ]
        workers = [
            stack.enter_context(started("distributed.cli.dask_worker", address, *options)) for _ in "ab"
        ]
        wait_for(lambda: len(cluster.scheduler.workers) == 2)
        seen = {}

        def kill_one(stage, done):
            if done >= 0.4 and not seen:
                seen["children"] = psutil.Process(workers[0].pid).children(recursive=True)
                workers[0].kill()
                seen["finished"] = finished(output)

        cohort = ru.run_cohort(cases, output, preset="quick", scheduler=address, threads=1, progress=kill_one)
        assert seen["children"] and workers[0].poll() is not None and workers[1].poll() is None
        wait_for(lambda: gone(seen["children"]))
        assert list(cohort.failed) == [BROKEN] and seen["finished"].items() < finished(output).items()
        assert contents(output) == contents(reference[1])
        assert len(ru.run_cohort(cases, output, preset="quick", scheduler=address).skipped) == 19


def test_a_rerun_redoes_what_changed_and_keeps_what_a_user_added(rows, tmp_path):
    own = [{"id": name, **without(write_case(tmp_path / name), "true_transform")} for name in "abcd"]
    cases, output = write_list(tmp_path / "cases.csv", own), tmp_path / "cohort"
    first = ru.run_cohort(cases, output, preset="quick", jobs=1)
    assert all(row["measured_mean_mm"] > 0 for row in first.rows)
    os.utime(own[0]["fixed"], (0, 0))
    own[1]["transform"].write_bytes(rows[1]["transform"].read_bytes())
    (output / "b" / "notes.txt").write_text("mine")
    (output / "c" / "quality.nrrd").unlink()
    write_list(cases, [*own[:3], own[3] | {"moving": "gone.nrrd"}, {"id": "e", "fixed": own[0]["fixed"]}])

    second = ru.run_cohort(cases, output, preset="quick", jobs=1)
    assert second.skipped == ["a"] and (output / "c" / "quality.nrrd").is_file()
    assert "gone.nrrd does not exist" in second.failed["d"] and "has no moving" in second.failed["e"]
    kept, redone = (ru.Result(output / name).summary["check"] for name in ("~replaced/b-1", "b"))
    assert redone["measured"]["max_mm"] < 1 < kept["measured"]["max_mm"]
    assert (output / "b" / "notes.txt").read_text() == "mine"

    write_list(cases, own[:1])
    assert not ru.run_cohort(cases, output, preset="quick", seed=1).skipped
    assert json.loads((output / "a" / "summary.json").read_bytes())["seed"] == 1


def test_hostile_ids_stay_text_and_write_nothing_outside_the_folder(rows, tmp_path):
    ids, output = [*HOSTILE, "..", str(tmp_path / "absolute"), "cohort.csv"], tmp_path / "deep" / "cohort"
    listed = [rows[0] | {"id": name} for name in ids] + [rows[7] | {"id": "<img src=x>"}]
    cohort = ru.run_cohort(write_list(tmp_path / "cases.csv", listed), output, preset="quick", jobs=1)

    assert list(cohort.failed) == ["<img src=x>"]
    assert {name for name in contents(tmp_path) if not name.startswith("deep/cohort/")} == {"cases.csv"}
    page = Page(cohort.index)
    assert not page.find("script") and not page.find("img") and {row[0] for row in page.rows} > set(ids)
    reports = {(output / unquote(link["href"])).resolve(strict=True) for link in page.find("a")}
    assert len(reports) == len(ids) and {report.parents[1] for report in reports} == {output}
    cells = [cell for row in read_rows(cohort.table) for cell in row.values()]
    assert "'=SUM(A1)" in cells and not any(cell.startswith("=") for cell in cells)


def test_a_crashed_process_fails_only_its_own_case(rows, tmp_path):
    def crash_the_child(stage, done):
        if done == 1 / 6:
            wait_for(lambda: list(output.glob(".registration*")))
            alive = (p for p in psutil.Process().children() if p.status() != psutil.STATUS_ZOMBIE)
            [child] = [p for p in alive if "cohort.worker" in " ".join(p.cmdline())]
            child.kill()

    cases, output = write_list(tmp_path / "cases.csv", rows[:6]), tmp_path / "cohort"
    cohort = ru.run_cohort(cases, output, preset="quick", jobs=1, progress=crash_the_child)
    [reason] = cohort.failed.values()
    assert "crashed or was killed" in reason and len(cohort.rows) == 6


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("1 or more", {"jobs": 0}),
        ("does not exist", {"model": "gone.npz"}),
        ("not an executable", {"elastix": "gone"}),
        ("No case uses", {"parameters": ["bspline.txt"]}),
        ("class limits", {"class_limits": (6, 3)}),
    ],
)
def test_a_mistake_that_would_fail_every_case_is_refused_at_once(cases, tmp_path, message, options):
    with pytest.raises(ru.InputError, match=message):
        ru.run_cohort(cases, tmp_path / "cohort", **{"preset": "quick"} | options)
    assert not any(tmp_path.iterdir())


def test_the_table_never_replaces_the_list_or_a_strangers_file(rows, cases, tmp_path):
    own = write_list(tmp_path / "cohort.csv", rows)
    before = contents(tmp_path)
    with pytest.raises(ru.InputError, match="would replace the case list"):
        ru.run_cohort(own, tmp_path, preset="quick", overwrite=True)
    with pytest.raises(ru.InputError, match="already exists"):
        ru.run_cohort(cases, tmp_path, preset="quick")
    assert contents(tmp_path) == before
