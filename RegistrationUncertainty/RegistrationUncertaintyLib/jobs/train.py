"""Fit a model to the user's own cases."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from ..elastix.driver import find_elastix
from ..features.design import DESIGNS
from ..forest.model import load_model
from ..inputs.checksums import checksum
from ..inputs.images import ImageSource, read_scan
from ..report.wording import counted
from ..results.errors import InputError
from ..results.settings import Progress, Settings, silent, within
from ..training.anatomy import Anatomy
from ..training.cases import REGISTRATIONS_PER_PAIR, Source, generated_cases
from ..training.fit import fit_model
from ..training.table import tabulate
from ..validation.case_lists import CaseSource, feature_cache, known_cases
from ..working.parallel import using_threads

_DEFORMATIONS_IN_ALL = 12
_FEWEST_POINTS = 30


def train(
    cases: CaseSource | None,
    output: str | os.PathLike[str],
    *,
    volumes: Sequence[ImageSource] = (),
    deformations: int | None = None,
    preset: str = Settings.preset,
    cache: str | os.PathLike[str] | None = None,
    elastix: str | os.PathLike[str] | None = None,
    seed: int = 0,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Path:
    """Fit and calibrate a forest, and return the path of its file, which ``assess`` takes as ``model``.

    ``cases`` lists registrations with landmark pairs or a true transform, both from fixed to moving
    points. Each of ``volumes`` is deformed synthetically ``deformations`` times, by default enough for
    twelve in all, and each deformation is registered four ways. Either kind, or both, may be given.
    With a ``cache`` folder, a stopped run resumes.
    """
    Settings(preset, seed)
    path, design = Path(output).absolute(), DESIGNS[preset]
    volumes = [volumes] if isinstance(volumes, str | os.PathLike) else volumes
    if cases is None and not volumes:
        raise InputError("There is nothing to train on; give a case list, volumes to deform, or both.")
    if deformations is not None and (deformations < 1 or not volumes):
        raise InputError("Deformations are made of volumes; give volumes, and ask for 1 or more of each.")
    _check_output(path, overwrite)
    if volumes or design.ensembles:
        find_elastix(elastix)
    with using_threads(threads), feature_cache(cache) as kept:
        progress("Reading the inputs", 0.0)
        listed, scans = ([], []) if cases is None else known_cases(cases, kept)
        sources = [_source(volume) for volume in volumes]
        sources *= deformations or math.ceil(_DEFORMATIONS_IN_ALL / max(len(volumes), 1))
        count = len(listed) + REGISTRATIONS_PER_PAIR * len(sources)
        known = chain(listed, generated_cases(sources, seed, kept, elastix))
        table = tabulate(known, count, design, seed, elastix, within(progress, 0.02, 0.9))
        if (points := int(table.measured.sum())) < _FEWEST_POINTS:
            raise InputError(
                f"The error is known at only {points} points; add cases, to reach {_FEWEST_POINTS} or more."
            )
        progress("Fitting the forest", 0.9)
        # Counts only: a model is passed on, and file names often name the patient.
        described = [counted(len(listed), "listed case"), counted(len(volumes), "deformed volume")]
        model = fit_model(table, preset, seed, described)
    _check_output(path, overwrite)
    replace(model, training=model.training | {"fixed_scans": sorted(set(scans))}).save(path)
    progress("Done", 1.0)
    return path


def _check_output(path: Path, overwrite: bool) -> None:
    """Asked before the work too, which can take hours."""
    if path.exists():
        try:
            load_model(path)
        except InputError as error:
            raise InputError(f"{path} exists and is not a model; name a new file.") from error
        if not overwrite:
            raise InputError(f"{path} already exists; name another file, or ask to overwrite it.")
    parent = next(folder for folder in path.parents if folder.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise InputError(f"{path} cannot be written; choose another folder.")


def _source(volume: ImageSource) -> Source:
    read_scan(volume, "training")  # A bad file is refused now, not when its turn comes.
    name = checksum(volume)
    return Source(name, name, partial(_anatomy, volume))


def _anatomy(volume: ImageSource, rng: np.random.Generator) -> Anatomy:
    scan = read_scan(volume, "training")
    return Anatomy(scan, scan)
