"""The main job: from two scans and a registration to a result folder."""

from __future__ import annotations

import os
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numba
import numpy as np
import SimpleITK as sitk

from .. import __version__
from ..elastix.driver import find_elastix
from ..features.evidence import Evidence
from ..forest.estimate import Estimate, estimate
from ..forest.maps import assessed_voxels, write_maps
from ..forest.model import Model, choose_model
from ..inputs.checksums import checksum
from ..inputs.elastix_files import read_parameters
from ..inputs.images import ImageSource, read_dose, read_mask, read_scan, require_same_unit
from ..inputs.landmarks import LandmarkSource, read_landmark_pairs
from ..inputs.structures import read_structures
from ..inputs.transforms import TransformSource, read_transform
from ..report.page import write_page
from ..results import folder
from ..results.errors import InputError, writing
from ..results.folder import Result
from ..results.grid import Grid, Volume
from ..results.nrrd import write_nrrd
from ..results.settings import CLASS_LIMITS, Progress, Settings, silent, within
from ..results.staging import scratch_folder, staged_folder
from ..working.pair import Pair
from ..working.parallel import using_threads

PathLike = str | os.PathLike[str]

_SMALL_ANIMAL_MM = 30.0
"""No scan of a person's organ is shorter along all its axes."""

_SMALL_ANIMAL_VOXEL_MM = 0.12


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
    if check_landmarks is not None and len(check_landmarks) != 2:
        raise InputError("Landmarks come in two lists; give the fixed and then the moving one.")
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

    with ExitStack() as temporary:
        target = temporary.enter_context(scratch_folder()) / "result" if output is None else Path(output)
        inputs = [*sources.values(), *(check_landmarks or ())]
        with using_threads(threads), staged_folder(target, overwrite, inputs) as path:
            progress("Reading the inputs", 0.0)
            scans = {"fixed": read_scan(fixed, "fixed"), "moving": read_scan(moving, "moving")}
            grids = scans["fixed"].grid, scans["moving"].grid
            require_same_unit(*grids)
            mapping = None if transform is None else read_transform(transform, *grids, field_convention)
            mask = None if fixed_mask is None else read_mask(fixed_mask)
            labels = None if moving_labels is None else read_structures(moving_labels, "moving label map")
            dose = None if moving_dose is None else read_dose(moving_dose)
            landmarks = check_landmarks and read_landmark_pairs(
                check_landmarks[0], check_landmarks[1], *grids
            )
            if labels or dose:
                from ..fields.propagation import Request

                Request(labels=labels, dose=dose).check(*grids)
            described = _described(sources, scans)
            write_nrrd(path / folder.MOVING, scans["moving"])

            start = 0.4 if register else 0.05
            if register:
                from ..elastix.register import register as run_registration

                if mask:
                    still = Volume(np.zeros((1, 1, 1, 3), np.float32), grids[0].resized((1, 1, 1)))
                    _assessed(grids[0], grids[0], still, mask)
                mapping = run_registration(
                    *scans.values(), stages, elastix, seed, within(progress, 0.05, start)
                )  # type: ignore[call-arg]
                with writing(path / folder.TRANSFORM):
                    sitk.WriteTransform(mapping, path / folder.TRANSFORM)
            pair = Pair.of(scans.pop("fixed"), scans.pop("moving"), mapping)
            pair.require_overlap()
            assessed = _assessed(*grids, Volume(pair.displacement, pair.grid), mask)

            evidence = Evidence(pair, forest.design, seed, elastix, progress=within(progress, start, 0.85))
            limits = limits or _default_limits(pair, grids[0])
            found = estimate(evidence, forest, limits)
            progress("Writing the maps", 0.85)
            _write_state(path, evidence, found, save_features)
            summary = _summary(evidence, forest, found, limits, described)
            summary["settings"] |= {"registered": register, "model": "bundled" if model is None else "custom"}
            folder.write_summary(path, summary)
            del evidence, pair
            result = Result(path, finished=False)
            write_maps(result, assessed)
            if landmarks:
                from ..validation.landmarks import check_into

                check_into(result, *landmarks)
            if labels or dose:
                from ..fields.propagation import propagate_into

                propagate_into(
                    result, labels=labels, dose=dose, seed=seed, progress=within(progress, 0.88, 0.98)
                )
            result.write_summary()
            progress("Writing the report", 0.98)
            write_page(result)
        result = Result(target)
        weakref.finalize(result, temporary.pop_all().close)
    progress("Done", 1.0)
    return result


def _assessed(fixed: Grid, moving: Grid, displacement: Volume, mask: Volume | None) -> Volume:
    assessed = assessed_voxels(fixed, moving, displacement, mask)
    if not assessed.array.any():
        raise InputError("The mask covers nothing that both scans show; draw it on the fixed image.")
    return assessed


def _default_limits(pair: Pair, fixed: Grid) -> tuple[float, float]:
    small = max(pair.grid.spacing * pair.grid.shape) < _SMALL_ANIMAL_MM or pair.scale < 0.2
    # A whole mouse is longer than that, and so gets a coarser working grid; its voxels give it away.
    small |= min(fixed.shape) > 1 and max(fixed.spacing) < _SMALL_ANIMAL_VOXEL_MM
    factor = pair.scale if small else 1
    return CLASS_LIMITS[0] * factor, CLASS_LIMITS[1] * factor


def _described(sources: dict[str, Any], scans: dict[str, Volume]) -> dict[str, dict[str, Any]]:
    """Checksums and sizes. Names and paths stay out, because they often name the patient."""
    found = {role: {"sha256": checksum(source)} for role, source in sources.items() if source is not None}
    return found | {
        role: found[role] | {"shape": scan.grid.shape[::-1], "spacing_mm": scan.grid.spacing[::-1].tolist()}
        for role, scan in scans.items()
    }


def _write_state(path: Path, evidence: Evidence, found: Estimate, with_features: bool) -> None:
    pair = evidence.pair
    members = [member for ensemble in evidence.ensembles.values() for member in ensemble.deviations]
    arrays = {
        folder.DISPLACEMENT: pair.displacement,
        folder.REFINED_TRANSFORM: evidence.opinion.displacement,
        folder.FIXED: pair.fixed,
        folder.WARPED: pair.warped,
        folder.JACOBIAN: pair.jacobian,
        folder.RESIDUAL: evidence.residual,
        folder.ERROR_QUANTILES: found.quantiles,
        folder.FLAGGED: found.flagged,
        folder.ANATOMY: evidence.anatomy,
    }
    arrays |= {folder.member_name(number): member for number, member in enumerate(members)}
    if with_features:
        arrays |= {f"{folder.FEATURES}/{name}.nrrd": values for name, values in evidence.in_mm().items()}
    for name, array in arrays.items():
        write_nrrd(
            path / name, Volume(array, pair.grid if array.shape[:3] == pair.grid.shape else pair.lattice)
        )


def _summary(
    evidence: Evidence, model: Model, found: Estimate, limits: tuple[float, float], inputs: dict[str, Any]
) -> dict[str, Any]:
    members = sum(ensemble.members for ensemble in model.design.ensembles)
    failed = members - sum(map(len, evidence.ensembles.values()))
    failures = [f"{failed} of {members} elastix runs failed; the prediction rests on the others."] * (
        failed > 0
    )
    libraries = {"numpy": np.__version__, "numba": numba.__version__, "SimpleITK": sitk.__version__}
    return {
        "format_version": folder.FORMAT_VERSION,
        "warnings": found.warnings + failures,
        "wrong_everywhere": found.wrong_everywhere,
        "seed": evidence.seed,
        "settings": {
            "preset": model.preset,
            "class_limits": limits,
            "working_spacing_mm": round(float(evidence.pair.grid.spacing[0]), 6),
            "error_floor_mm": model.calibration.floor_mm * evidence.pair.scale,
        },
        "elastix": {"members": members, "failed": failed},
        "inputs": inputs,
        "versions": {"RegistrationUncertainty": __version__, **libraries},
    }
