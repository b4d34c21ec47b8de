"""Taking each structure through the posterior once, for the label files and the dose-volume tables."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import asdict, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from ..inputs.structures import Structure, Structures
from ..results import field_files
from ..results.grid import Volume
from ..results.nrrd import write_nrrd
from ..results.posterior import Posterior
from ..results.settings import Progress
from ..results.tables import safe_names, write_table
from ..working.parallel import parallel_map
from .dose_volume import DoseVolume, DoseVolumes
from .labels import LabelField
from .push import MaskPusher, Pusher
from .structures import Assessment, Placed, Row, boxes_of, mask_of, rounded

T = TypeVar("T")

_BATCH_VOXELS = 4_000_000
_BATCH_STRUCTURES = 16


def write_labels(
    folder: Path,
    structures: Structures,
    pusher: Pusher,
    assessment: Assessment,
    doses: DoseVolumes | None,
    progress: Progress,
) -> tuple[Row, list[DoseVolume]]:
    """Write the label fields and the structure table. Returns the summary's entry, and any dose volumes."""
    names = safe_names(structure.id for structure in structures.items)
    field = LabelField(structures.items, assessment.assessed)

    def work(placed: Placed) -> tuple[Placed, Row, DoseVolume | None]:
        file = f"{field_files.LABELS}/{names[placed.structure.id]}.nrrd"
        write_nrrd(folder / file, Volume(placed.probability, placed.grid), compress=True)
        row = entry_of(placed.structure) | rounded(placed.figures()) | {"file": file}
        return placed, row, doses.measure(placed) if doses else None

    done = {}
    for placed, row, dose_volume in each_placed(structures, pusher, assessment, work):
        field.add(placed)
        done[placed.structure.id] = (row, dose_volume)
        progress("Propagating labels", 0.8 * len(done) / len(names))
    field.write(folder)
    rows, dose_volumes = zip(*(done[key] for key in names), strict=True)
    table = [{column: row[column] for column in field_files.STRUCTURE_COLUMNS} for row in rows]
    write_table(folder / field_files.STRUCTURE_TABLE, table)
    return {"structures": list(rows)}, [found for found in dose_volumes if found]


def measure_moving(
    structures: Structures, pusher: Pusher, assessment: Assessment, doses: DoseVolumes
) -> list[DoseVolume]:
    """Dose volumes of structures that move with the dose."""
    found = {one.structure.id: one for one in each_placed(structures, pusher, assessment, doses.measure)}
    return [found[structure.id] for structure in structures.items]


def measure_fixed(
    structures: Structures, pusher: Pusher, assessment: Assessment, doses: DoseVolumes
) -> list[DoseVolume]:
    """Dose volumes of structures on the fixed image. Their posterior is the identity, for certain."""
    lattice = pusher.posterior.grid
    still = np.zeros((*lattice.shape, 3), np.float32)
    identity = Pusher(Posterior(lattice, still[None]), Volume(still, lattice))
    assessment = copy(assessment)
    assessment.jacobian = Volume(np.ones(lattice.shape, np.float32), lattice)
    items = (replace(s, id=f"fixed:{s.id}", name=f"{s.name} (fixed)") for s in structures.items)
    return measure_moving(Structures(tuple(items), structures.layers), identity, assessment, doses)


def write_dose_volumes(folder: Path, dose_volumes: list[DoseVolume]) -> Row:
    """Write both dose tables, and return the summary's entry."""
    write_table(folder / field_files.DOSE_TABLE, [one.metrics for one in dose_volumes])
    write_table(folder / field_files.DVH_TABLE, [row for one in dose_volumes for row in one.curve])
    return {"structures": [one.metrics | {"color": list(one.structure.color)} for one in dose_volumes]}


def entry_of(structure: Structure) -> Row:
    """What the summary keeps of a structure."""
    return asdict(structure) | {"color": list(structure.color)}


def each_placed(
    structures: Structures, pusher: Pusher, assessment: Assessment, work: Callable[[Placed], T]
) -> Iterator[T]:
    """``work`` on every structure, layer by layer.

    Small structures run side by side. A large one runs alone on all cores, which bounds the memory.
    """
    masks, boxes = MaskPusher(pusher, structures.layers.grid, assessment.assessed), boxes_of(structures)
    growth = structures.layers.grid.voxel_volume / assessment.grid.voxel_volume

    def run(position: int) -> T:
        mask = mask_of(structures, position, boxes[position])
        return work(Placed(structures.items[position], mask, masks.push(mask), pusher, assessment))

    batches: list[list[int]] = []
    load = np.inf
    for position in sorted(range(len(boxes)), key=lambda n: structures.items[n].layer):
        voxels = np.prod([part.stop - part.start for part in boxes[position]]) * max(growth, 1)
        if load + voxels > _BATCH_VOXELS or len(batches[-1]) == _BATCH_STRUCTURES:
            batches.append([])
            load = 0
        batches[-1].append(position)
        load += voxels
    for batch in batches:
        yield from parallel_map(run, batch) if len(batch) > 1 else map(run, batch)
