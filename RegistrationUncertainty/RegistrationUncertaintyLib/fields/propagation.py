"""Filling a result folder with ensemble fields.

The folder keeps each kind of input. A new input replaces its own kind and what was made from it; new
hypotheses redo everything, so the files of one folder always come from one posterior.
"""

from __future__ import annotations

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..inputs.shapes import Shape
from ..inputs.structures import Structure, Structures
from ..results import field_files as files
from ..results import folder
from ..results.errors import InputError
from ..results.folder import Result
from ..results.grid import Array, Grid, Volume
from ..results.nrrd import write_nrrd
from ..results.posterior import Posterior
from ..results.sampling import Calibration, Sampling, calibrated_posterior
from ..results.settings import Progress, silent, within
from ..working.displacement import bounding_box
from ..working.parallel import parallel_map
from ..working.resample import covered
from .dose_volume import DoseVolume, DoseVolumes
from .point_files import read_points, write_points
from .push import Pusher
from .scalars import dose_maps, intensity_maps, thinned
from .structure_files import entry_of, measure_fixed, measure_moving, write_dose_volumes, write_labels
from .structures import Assessment, Row, rounded
from .vectors import push_points

OUTPUTS = {
    "labels": (
        files.LABELS,
        files.MOST_LIKELY_LABEL,
        files.LABEL_ENTROPY,
        files.CONTOURS,
        files.STRUCTURE_TABLE,
    ),
    "dose": (files.DOSE,),
    "dose_volume": (files.DOSE_TABLE, files.DVH_TABLE, files.DVH_PLOT),
    "intensity": (files.INTENSITY,),
    "points": (files.POINTS,),
}
_STORED_LABELS = {"labels": files.MOVING_LABELS, "fixed_labels": files.FIXED_LABELS}


@dataclass(frozen=True)
class Request:
    """New inputs: ``fixed_labels`` on the fixed image, the rest on the moving one."""

    labels: Structures | None = None
    fixed_labels: Structures | None = None
    dose: Volume | None = None
    intensity: bool = False
    threshold: float | None = None
    points: Shape | None = None

    @property
    def parts(self) -> set[str]:
        """The keys under the summary's ``fields`` that these inputs replace."""
        return {
            part for part in ("labels", "fixed_labels", "dose", "intensity", "points") if getattr(self, part)
        }

    def check(self, fixed: Grid, moving: Grid) -> None:
        """Refuse inputs that lie in another frame than their image."""
        for part, structures, image, role in (
            ("moving labels", self.labels, moving, "moving"),
            ("fixed labels", self.fixed_labels, fixed, "fixed"),
        ):
            if structures and not _overlap(_cropped(structures).grid, image):
                raise InputError(f"The {part} lie outside the {role} image; give labels drawn on that image.")
        if self.dose and not _overlap(self.dose.grid, moving):
            raise InputError("The dose lies outside the moving image; give a dose planned on that image.")


def propagate_into(
    result: Result,
    *,
    labels: Structures | None = None,
    dose: Volume | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> None:
    """The default fields of a new assessment, written into its folder and its summary."""
    write_fields(result, Request(labels=labels, dose=dose), Sampling(seed=seed), progress)


def refresh(result: Result, progress: Progress = silent) -> None:
    """Redo, in place, whatever has been propagated, because the predicted error has changed."""
    if "fields" in result.summary:
        write_fields(
            result, Request(), replace(Sampling.of(result.summary), calibration=Calibration()), progress
        )


def write_fields(result: Result, request: Request, sampling: Sampling, progress: Progress = silent) -> None:
    """Update the folder and its summary in place. An empty request redoes everything.

    Files are removed before they are written again, so the folder may be hard links to another.
    """
    assessment, fields = Assessment(result), dict(result.summary.get("fields", {}))
    request.check(assessment.grid, result.volume(folder.MOVING).grid)
    everything = not request.parts or sampling != Sampling.of(result.summary)
    stale = request.parts | (set(fields) if everything else set())
    progress("Drawing hypotheses", 0.0)
    pusher = Pusher(_posterior(result, sampling), result.volume(folder.DISPLACEMENT))
    fields["sampling"] = sampling.record(pusher.posterior)
    if "points" in stale and not request.points:
        request = replace(request, points=read_points(result.path))
    if "intensity" in stale and not request.intensity:
        request = replace(request, intensity=True, threshold=fields["intensity"]["threshold"])
    _keep_inputs(result.path, request, pusher, sampling, fields)
    present = stale | set(fields)
    if "dose" in present and present & set(_STORED_LABELS) and stale & {"dose", *_STORED_LABELS}:
        stale.add("dose_volume")
    _remove(result.path, *(name for part in stale for name in OUTPUTS.get(part, ())))

    fields |= _structure_fields(result, pusher, assessment, fields, stale, within(progress, 0.1, 0.6))
    if "dose" in stale:
        progress("Propagating the dose", 0.6)
        assessed = thinned(assessment.assessed)
        maps = dose_maps(pusher, result.volume(files.MOVING_DOSE), assessed)
        fields["dose"] = _write_maps(result.path, files.DOSE, maps, assessed.grid)
    if request.intensity:
        progress("Propagating intensities", 0.75)
        fields["intensity"] = _intensity_fields(
            result, pusher, thinned(assessment.assessed), request.threshold
        )
    if request.points:
        progress("Propagating points", 0.9)
        ensemble = push_points(pusher, request.points.points, assessment.assessed)
        fields["points"] = write_points(result.path, request.points, ensemble)
    result.summary["fields"] = fields
    result.write_summary()


def _posterior(result: Result, sampling: Sampling) -> Posterior:
    if sampling.source == "calibrated":
        return calibrated_posterior(result, sampling)
    from ..posteriors.stored import ensemble_of, walker_of  # The default needs none of the search's code.

    return (ensemble_of if sampling.source == "ensemble" else walker_of)(result)


def _keep_inputs(path: Path, request: Request, pusher: Pusher, sampling: Sampling, fields: Row) -> None:
    kept = {files.MOVING_DOSE: request.dose} if request.dose else {}
    for part, name in _STORED_LABELS.items():
        if structures := getattr(request, part):
            kept[name] = _cropped(structures)
            fields[part] = {"structures": [entry_of(structure) for structure in structures.items]}
    if sampling.source != "calibrated":
        lattice = pusher.posterior.grid
        kept[files.RAW_POSTERIOR] = Volume(pusher.table.reshape(*lattice.shape, -1), lattice)
    _remove(path, files.RAW_POSTERIOR, *kept)
    for name, volume in kept.items():
        write_nrrd(path / name, volume)


def _structure_fields(
    result: Result, pusher: Pusher, assessment: Assessment, fields: Row, stale: set[str], progress: Progress
) -> Row:
    def stored(part: str) -> Structures:
        entries = fields[part]["structures"]
        items = (Structure(e["id"], e["name"], tuple(e["color"]), e["value"], e["layer"]) for e in entries)
        return Structures(tuple(items), result.volume(_STORED_LABELS[part]))

    doses = DoseVolumes(pusher, result.volume(files.MOVING_DOSE)) if "dose_volume" in stale else None
    new: Row = {}
    measured: list[DoseVolume] = []
    if "labels" in stale:
        progress("Propagating labels", 0.0)
        new["labels"], measured = write_labels(
            result.path, stored("labels"), pusher, assessment, doses, progress
        )
    if doses:
        progress("Measuring dose-volume histograms", 0.9)
        if "labels" in fields and "labels" not in stale:
            measured = measure_moving(stored("labels"), pusher, assessment, doses)
        if "fixed_labels" in fields:
            measured += measure_fixed(stored("fixed_labels"), pusher, assessment, doses)
        new["dose_volume"] = write_dose_volumes(result.path, measured)
    return new


def _intensity_fields(result: Result, pusher: Pusher, assessed: Volume, threshold: float | None) -> Row:
    maps = intensity_maps(pusher, result.volume(folder.MOVING), assessed, threshold)
    difference = maps["mode_difference"]
    differing = np.count_nonzero(np.abs(difference) > 0) / (np.count_nonzero(~np.isnan(difference)) or 1)
    entry = _write_maps(result.path, files.INTENSITY, maps, assessed.grid)
    return entry | {"threshold": threshold} | rounded({"mode_differs_share": float(differing)})


def _write_maps(path: Path, part: str, maps: dict[str, Array], grid: Grid) -> Row:
    names = {name: f"{part}/{name}.nrrd" for name in maps}
    parallel_map(lambda name: write_nrrd(path / names[name], Volume(maps[name], grid)), maps)
    return {"maps": names}


def _cropped(structures: Structures) -> Volume:
    array, grid = structures.layers.array, structures.layers.grid
    *box, columns = bounding_box(array.reshape(*grid.shape[:2], -1))
    box.append(slice(columns.start // array.shape[3], (columns.stop - 1) // array.shape[3] + 1))
    return Volume(array[tuple(box)], grid.crop(box))


def _overlap(one: Grid, other: Grid) -> bool:
    """Either field of view may be far smaller or thinner than the other, so each is looked for in both."""
    return any(
        covered(a, b.resized([min(n, 64) for n in b.shape])).any() for a, b in ((one, other), (other, one))
    )


def _remove(path: Path, *names: str) -> None:
    for name in names:
        if (path / name).is_dir():
            shutil.rmtree(path / name)
        else:
            (path / name).unlink(missing_ok=True)
