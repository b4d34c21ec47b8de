"""The 2016 paper's evaluation, and the scores of finished models, on any case list."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from ..elastix.driver import find_elastix
from ..forest.model import Model, choose_model
from ..results.grid import Array
from ..results.settings import CLASS_LIMITS, Progress, Settings, silent, within
from ..results.staging import staged_folder
from ..results.tables import write_table
from ..training.table import Table, tabulate
from ..validation import evaluation, figures
from ..validation.case_lists import CaseSource, feature_cache, known_cases
from ..validation.ensemble_sizes import size_sweep
from ..validation.scores import score
from ..working.parallel import using_threads

Row = dict[str, Any]
Predictions = dict[str, tuple[Array, Array | None]]
"""By predictor: the error and, if it has one, its 90th percentile, in mm at the measured points."""

_ONE_PATIENT = (
    "All cases are one patient's, or share a scan, so nothing was cross-validated; "
    "list more patients, and name them in a column patient."
)


def evaluate(
    cases: CaseSource,
    output: str | os.PathLike[str],
    *,
    preset: str | None = None,
    model: str | os.PathLike[str] | None = None,
    class_limits: Sequence[float] = CLASS_LIMITS,
    cache: str | os.PathLike[str] | None = None,
    elastix: str | os.PathLike[str] | None = None,
    seed: int = 0,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Row:
    """Write tables and figures into ``output``, and return what its ``evaluation.json`` holds.

    ``cases`` lists registrations with landmark pairs or a true transform, both from fixed to moving
    points. The paper's forests are cross-validated on them by patient, with the features of ``preset``.
    The bundled model, and ``model`` if given, are scored at the same points. Errors are in mm.
    """
    limits: Any = tuple(map(float, class_limits))
    Settings(preset or Settings.preset, seed, limits)
    models = _models(preset, model)
    first = next(iter(models.values()))
    if first.design.ensembles:
        find_elastix(elastix)
    with (
        using_threads(threads),
        staged_folder(Path(output), overwrite, (cases, model)) as path,
        feature_cache(cache) as kept,
    ):
        progress("Reading the inputs", 0.0)
        known, scans = known_cases(cases, kept)
        table = tabulate(known, len(known), first.design, seed, elastix, within(progress, 0.02, 0.6))
        points = table.rows(table.measured)
        true, patients = points.errors * points.scale, np.unique(points.patient).tolist()
        sizes = size_sweep(known, true, first.design, seed, elastix, within(progress, 0.6, 0.65))
        predictions: Predictions = {}
        depths: list[Row] = []
        importance: list[Row] = []
        if len(patients) > 1:
            predictions, depths, importance = _cross_validated(
                table, first, seed, within(progress, 0.65, 0.98)
            )
        predictions |= {name: _predicted(one, points) for name, one in models.items()}

        def scores(chosen: Array | slice) -> Row:
            return {
                name: score(true[chosen], error[chosen], None if bound is None else bound[chosen], limits)
                for name, (error, bound) in predictions.items()
            }

        found = {
            "warnings": [_ONE_PATIENT] * (len(patients) == 1) + _seen(first, scans),
            "settings": {
                "preset": first.preset,
                "seed": seed,
                "class_limits": [*limits],
                "version": __version__,
            },
            "cases": len(known),
            "folds": len(table.folds(evaluation.FOLDS)) if depths else 0,
            "scores": scores(slice(None)),
            "patients": {patient: scores(points.patient == patient) for patient in patients},
            "ensemble_size": sizes,
            "tree_depth": depths,
            "importance": importance,
        }
        _write_tables(path, found, points, true, predictions)
        shown = evaluation.ALL_POOLED if depths else next(iter(models))
        figures.draw_predictions(path / "predictions.png", true, predictions[shown][0], limits, shown)
        if sizes or depths:
            figures.draw_sweeps(path / "sweeps.png", sizes, depths)
        if importance:
            figures.draw_importance(path / "importance.png", importance)
    progress("Done", 1.0)
    return found


def _models(preset: str | None, path: str | os.PathLike[str] | None) -> dict[str, Model]:
    """The given model first. An older release's model may measure other features than today's bundled one."""
    if path is None:
        return {"bundled model": choose_model(preset, None)}
    given = choose_model(preset, path)
    models = {"given model": given, "bundled model": choose_model(given.preset, None)}
    return {name: model for name, model in models.items() if model.design == given.design}


def _predicted(model: Model, points: Table) -> tuple[Array, Array]:
    _, error, bound = model.quantiles(points.columns(model.features).features).T * points.scale
    return error, bound


def _seen(model: Model, scans: Sequence[str]) -> list[str]:
    count = sum(scan in model.training.get("fixed_scans", ()) for scan in scans)
    warning = f"The given model was trained on the fixed scan of {count} of these {len(scans)} cases"
    return [f"{warning}, so its scores are too good; score it on other patients."] * (count > 0)


def _cross_validated(
    table: Table, model: Model, seed: int, progress: Progress
) -> tuple[Predictions, list[Row], list[Row]]:
    """Table 1's predictions, and the rows of Figures 3b and 4."""
    pools, true = evaluation.pools(model.design, table.names), (table.errors * table.scale)[table.measured]
    predictions: Predictions = {"constant": (evaluation.constant(table), None)}
    for number, pool in enumerate(pools):
        progress(f"Cross-validating {pool.name}", 0.7 * number / len(pools))
        predictions[pool.name] = evaluation.cross_validate(table, pool, seed), None
    progress("Sweeping the tree depth", 0.7)
    swept = zip(evaluation.DEPTHS, evaluation.depth_sweep(table, pools[-1], seed), strict=True)
    depths = [{"depth": depth, "mae": score(true, predicted)["mae"]} for depth, predicted in swept]
    progress("Permuting the features", 0.9)
    rises = evaluation.importance(table, pools[-1], seed).tolist()
    importance = [
        {"mother": mother, "pooling": pooling, "box_mm": int(box), "importance_mm2": rise}
        for (mother, pooling, box), rise in zip((name.split(":") for name in table.names), rises, strict=True)
    ]
    return predictions, depths, importance


def _write_tables(path: Path, found: Row, points: Table, true: Array, predictions: Predictions) -> None:
    (path / "evaluation.json").write_text(json.dumps(found, indent=2, allow_nan=False), encoding="utf-8")
    columns = {"case": points.case, "patient": points.patient, "true_mm": true.round(4)}
    for name, (error, bound) in predictions.items():
        for unit, values in (("mm", error), ("p90_mm", bound)):
            if values is not None:
                columns[f"{name.replace(' ', '_')}_{unit}"] = values.astype(float).round(4)
    cells = zip(*(column.tolist() for column in columns.values()), strict=True)
    tables = {
        "scores": _flat(found["scores"]),
        "patients": [
            {"patient": p} | row for p, scores in found["patients"].items() for row in _flat(scores)
        ],
        "predictions": [dict(zip(columns, row, strict=True)) for row in cells],
        **{name: found[name] for name in ("ensemble_size", "tree_depth", "importance")},
    }
    for name, rows in tables.items():
        if rows:
            write_table(path / f"{name}.csv", rows)


def _flat(scores: Row) -> list[Row]:
    return [
        {"predictor": name}
        | {key: value for key, value in one.items() if key != "classes"}
        | {f"{key}_{kind}": value for kind, own in one["classes"].items() for key, value in own.items()}
        for name, one in scores.items()
    ]
