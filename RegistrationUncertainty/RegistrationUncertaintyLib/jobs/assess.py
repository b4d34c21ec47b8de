"""The main job: from two scans and a registration to a result folder."""

from __future__ import annotations

import os
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..elastix.driver import find_elastix
from ..features.evidence import Evidence
from ..forest.estimate import estimate
from ..forest.maps import assessed_voxels, write_maps
from ..forest.model import choose_model
from ..inputs.elastix_files import read_parameters
from ..inputs.images import ImageSource
from ..inputs.itk_files import write_itk_transform
from ..inputs.landmarks import LandmarkSource
from ..inputs.transforms import TransformSource
from ..report.page import write_page
from ..results import folder
from ..results.errors import InputError
from ..results.folder import Result
from ..results.grid import Grid, Volume
from ..results.nrrd import write_nrrd
from ..results.settings import CLASS_LIMITS, Progress, Settings, silent, within
from ..results.staging import scratch_folder, staged_folder
from ..working.pair import Pair
from ..working.parallel import announcing_compilation, using_threads
from .given import Given, read_given
from .record import summary_of, write_state
from .register import register_scans

PathLike = str | os.PathLike[str]


def assess(
    fixed: ImageSource,
    moving: ImageSource,
    transform: TransformSource | None = None,
    *,
    output: PathLike | None = None,
    register: bool = False,
    parameters: Sequence[PathLike] | None = None,
    preset: str | None = None,
    field_convention: str | None = None,
    fixed_mask: ImageSource | None = None,
    moving_labels: ImageSource | None = None,
    moving_dose: ImageSource | None = None,
    check_landmarks: Sequence[LandmarkSource] | None = None,
    save_features: bool = False,
    class_limits: Sequence[float] | None = None,
    model: PathLike | None = None,
    elastix: PathLike | None = None,
    seed: int = 0,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Result:
    """Predict a registration's error in mm at every voxel of the fixed scan.

    Inputs are paths or SimpleITK objects, in LPS mm and on any grids. ``transform`` maps fixed to moving
    points; with ``register``, elastix makes it, by the ``parameters`` files if given; with neither, the
    scans are assessed as they lie. ``preset`` defaults to the ``model``'s, or "standard". ``fixed_mask``
    only limits what is reported. ``check_landmarks`` is the fixed and the moving list.

    The folder ``output`` appears whole or not at all. Without one, the result lives in a private
    temporary folder for as long as the returned object does.
    """
    if register and transform is not None:
        raise InputError("A transform and a new registration cannot both be assessed; ask for one of them.")
    if parameters and not register:
        raise InputError("Parameter files are for a new registration; ask for one, or leave them out.")
    limits: Any = None if class_limits is None else tuple(map(float, class_limits))
    Settings(preset or "standard", seed, limits)
    forest = choose_model(preset, model)
    if register or forest.design.ensembles:
        find_elastix(elastix)
    files = [parameters] if isinstance(parameters, str | os.PathLike) else list(parameters or ())
    stages = [read_parameters(file) for file in files]
    sources = {"fixed": fixed, "moving": moving, "transform": transform, "fixed_mask": fixed_mask}
    sources |= {"moving_labels": moving_labels, "moving_dose": moving_dose, "model": model}
    sources |= {f"parameters_{number}": file for number, file in enumerate(files, 1)}

    with using_threads(threads), announcing_compilation(progress) as progress, ExitStack() as temporary:
        target = temporary.enter_context(scratch_folder()) / "result" if output is None else Path(output)
        with staged_folder(target, overwrite, [*sources.values(), *(check_landmarks or ())]) as path:
            progress("Reading the inputs", 0.0)
            given, start = read_given(sources, field_convention, check_landmarks), 0.4 if register else 0.05
            if register:
                made = register_scans(
                    given.fixed, given.moving, stages, elastix, seed, within(progress, 0.05, start)
                )
                given = replace(given, transform=made)
                write_itk_transform(made, path / folder.TRANSFORM)
            pair, assessed = _on_working_grid(given, path)
            evidence = Evidence(pair, forest.design, seed, elastix, progress=within(progress, start, 0.85))
            limits = limits or _default_limits(assessed.grid, pair.scale)
            settings = {
                "preset": forest.preset,
                "model": "bundled" if model is None else "custom",
                "registered": register,
                "class_limits": limits,
                "error_floor_mm": forest.calibration.floor_mm * pair.scale,
            }
            found = estimate(evidence, forest, limits)
            progress("Writing the maps", 0.85)
            write_state(path, evidence, found, save_features)
            folder.write_summary(path, summary_of(evidence, found, settings, given.provenance))
            _finish(Result(path, finished=False), assessed, given, within(progress, 0.88, 1))
        result = Result(target)
        weakref.finalize(result, temporary.pop_all().close)
        progress("Done", 1.0)
    return result


def _on_working_grid(given: Given, path: Path) -> tuple[Pair, Volume]:
    """The pair, and which fixed voxels can be assessed. The moving scan is stored for later propagation."""
    pair = Pair.of(given.fixed, given.moving, given.transform)
    pair.require_overlap()
    displacement = Volume(pair.displacement, pair.grid)
    assessed = assessed_voxels(given.fixed.grid, given.moving.grid, displacement, given.mask)
    if not assessed.array.any():
        raise InputError("The mask covers nothing that both scans show; check the mask and the transform.")
    write_nrrd(path / folder.MOVING, given.moving)
    return pair, assessed


def _default_limits(fixed: Grid, scale: float) -> tuple[float, float]:
    """Scaled for small animals, which have both fine voxels and a small field of view."""
    factor = scale if np.median(fixed.spacing) < 0.25 and scale < 0.3 else 1
    return CLASS_LIMITS[0] * factor, CLASS_LIMITS[1] * factor


def _finish(result: Result, assessed: Volume, given: Given, progress: Progress) -> None:
    """The maps, whatever else was asked for, and the report. Code that is not needed is not loaded."""
    write_maps(result, assessed)
    if given.landmarks:
        from ..validation.landmarks import check_into

        check_into(result, *given.landmarks)
    if given.labels or given.dose:
        from ..fields.propagation import propagate_into

        seed = result.summary["seed"]
        propagate_into(
            result, labels=given.labels, dose=given.dose, seed=seed, progress=within(progress, 0, 0.9)
        )
    result.write_summary()
    progress("Writing the report", 0.9)
    write_page(result)
