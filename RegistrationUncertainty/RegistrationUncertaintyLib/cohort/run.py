"""Assess every case of a list."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..elastix.driver import find_elastix
from ..forest.model import choose_model
from ..inputs.cases import Case, read_cases
from ..inputs.guards import existing_file
from ..results.errors import InputError
from ..results.folder import Result
from ..results.settings import Progress, Settings, silent
from ..results.tables import safe_names, write_table
from ..working.parallel import thread_count, using_threads
from .case import Job
from .executors import Answers, cases_that_fit, run_locally, run_on_cluster
from .overview import Row, failed_row, result_row, worst_first, write_index
from .worker import Answer

TABLE, INDEX = "cohort.csv", "index.html"

_MARKER = ".cohort"
_FILE_COLUMNS = ("fixed", "moving", "transform", "fixed_mask", "moving_labels", "moving_dose")


@dataclass(frozen=True)
class Cohort:
    """The files ``table`` and ``index``, the table's ``rows``, and the ids that were finished already."""

    table: Path
    index: Path
    rows: list[Row]
    skipped: list[str]

    @property
    def failed(self) -> dict[str, str]:
        """Why each failed case failed, by its id."""
        return {row["id"]: row["error"] for row in self.rows if row["status"] == "failed"}


def run_cohort(
    cases: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    preset: str | None = None,
    parameters: Sequence[str | os.PathLike[str]] = (),
    class_limits: tuple[float, float] | None = None,
    model: str | os.PathLike[str] | None = None,
    elastix: str | os.PathLike[str] | None = None,
    seed: int = 0,
    jobs: int | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Cohort:
    """Assess each row of the case list into ``output``/<id>. A case that fails raises nothing.

    The options are those of ``assess``. ``jobs`` cases run at a time and share ``threads`` cores; with a
    Dask ``scheduler``'s address, the cluster runs them, each on ``threads`` cores. A case whose files'
    contents and settings are unchanged is skipped. ``overwrite`` also replaces what no cohort wrote.
    """
    Settings(seed=seed, class_limits=class_limits, preset=preset or Settings.preset)
    forest = choose_model(preset, model)
    settings = {
        "preset": forest.preset,
        "seed": seed,
        "class_limits": class_limits and [*map(float, class_limits)],
    }
    listed, folder = read_cases(cases, keep_bad_rows=True), Path(output).absolute()
    shared = _shared_files(listed, model, parameters)
    runnable = [case for case in listed if not case.problem]
    at_once, cores = _share_machine(runnable, jobs, threads)
    if not scheduler and (forest.design.ensembles or any(case.register for case in runnable)):
        find_elastix(elastix)
    resources = {"threads": threads if scheduler else cores, "elastix": elastix and find_elastix(elastix)}
    _claim(folder, Path(cases), overwrite)
    names = _folder_names(listed)
    work = {
        case.id: Job(str(folder / names[case.id]), *_arguments(case, shared, settings), resources, overwrite)
        for case in runnable
    }
    answers = {case.id: Answer(reason=case.problem) for case in listed if case.problem}
    running = run_on_cluster(work, scheduler) if scheduler else run_locally(work, at_once)
    _collect(running, answers, len(listed), progress)
    rows = worst_first([_row(case.id, folder / names[case.id], answers[case.id]) for case in listed])
    write_table(folder / TABLE, rows)
    skipped = [case.id for case in listed if answers[case.id] == Answer()]
    return Cohort(folder / TABLE, write_index(folder / INDEX, rows), rows, skipped)


def _shared_files(
    cases: Sequence[Case], model: str | os.PathLike[str] | None, parameters: Sequence[str | os.PathLike[str]]
) -> dict[str, Any]:
    """A mistake here would fail every case, so it is refused before the first."""
    if parameters and not any(case.register for case in cases):
        raise InputError("No case uses the parameter files; write yes in the list's column register.")
    files: dict[str, Any] = {"parameters": [str(existing_file(path).absolute()) for path in parameters]}
    return files | ({"model": str(existing_file(model).absolute())} if model else {})


def _share_machine(cases: Sequence[Case], jobs: int | None, threads: int | None) -> tuple[int, int]:
    """How many cases run at once, and on how many cores each."""
    if jobs is not None and jobs < 1:
        raise InputError(f"Cannot run {jobs} cases at a time; ask for 1 or more.")
    with using_threads(threads):
        cores = thread_count()
    images = {image for case in cases for image in (case.fixed, case.moving)}
    at_once = max(1, min(len(cases), jobs or min(cores, cases_that_fit(images))))
    return at_once, max(1, cores // at_once)


def _claim(folder: Path, case_list: Path, overwrite: bool) -> None:
    """Make sure that writing the table and the index destroys nothing."""
    if (folder / TABLE).resolve() == case_list.resolve():
        raise InputError(
            f"The cohort's table would replace the case list {case_list}; choose another folder."
        )
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder for the cohort.")
    for path in (folder / TABLE, folder / INDEX):
        if path.exists() and not (overwrite or (folder / _MARKER).exists()):
            raise InputError(f"{path} already exists; choose another folder, or ask to overwrite it.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()


def _folder_names(cases: Sequence[Case]) -> dict[str, str]:
    """An id that is the name of the table or the index gets another folder."""
    names = safe_names(case.id for case in cases)
    return {case_id: name + "~" * (name.casefold() in (TABLE, INDEX)) for case_id, name in names.items()}


def _arguments(
    case: Case, shared: Mapping[str, Any], settings: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The files and the settings that ``assess`` gets for this case."""
    files = {**shared, **{name: str(getattr(case, name)) for name in _FILE_COLUMNS if getattr(case, name)}}
    if not case.register:
        del files["parameters"]
    if case.fixed_landmarks:
        files["check_landmarks"] = [str(case.fixed_landmarks), str(case.moving_landmarks)]
    return files, {**settings, "register": case.register, "field_convention": case.field_convention}


def _collect(running: Answers, answers: dict[str, Answer], total: int, progress: Progress) -> None:
    def tell() -> None:
        failed = sum(answer.reason is not None for answer in answers.values())
        progress(f"{len(answers)} of {total} cases done, {failed} failed", len(answers) / total)

    with closing(running):
        tell()
        for case_id, answer in running:
            answers[case_id] = answer
            tell()


def _row(case_id: str, folder: Path, answer: Answer) -> Row:
    if answer.reason is not None:
        return failed_row(case_id, answer.reason)
    try:
        return result_row(case_id, folder.name, Result(folder).summary)
    except InputError:
        return failed_row(
            case_id, "Its result is not in the cohort's folder; use a disk that all workers share."
        )
