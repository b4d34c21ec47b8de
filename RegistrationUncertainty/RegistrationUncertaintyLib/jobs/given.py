"""What a user gave to an assessment, read and checked before any long work."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..inputs.checksums import checksum
from ..inputs.images import read_dose, read_mask, read_scan, require_same_unit
from ..inputs.landmarks import LandmarkSource, read_landmark_pairs
from ..inputs.structures import Structures, read_structures
from ..inputs.transforms import read_transform
from ..results.errors import InputError
from ..results.grid import Array, Volume
from ..working.parallel import parallel_map


@dataclass(frozen=True)
class Given:
    """All in LPS mm. ``provenance`` has checksums and sizes, but no names, which often name the patient."""

    fixed: Volume
    moving: Volume
    transform: sitk.Transform | None
    mask: Volume | None
    labels: Structures | None
    dose: Volume | None
    landmarks: tuple[Array, Array] | None
    provenance: dict[str, dict[str, Any]]


def read_given(
    sources: Mapping[str, Any], convention: str | None, landmarks: Sequence[LandmarkSource] | None
) -> Given:
    """``sources`` holds the files or objects under the names of ``assess``'s arguments."""
    if landmarks is not None and len(landmarks) != 2:
        raise InputError("Landmarks come in two lists; give the fixed and then the moving one.")

    def optional(role: str, read: Callable[[Any], Any]) -> Any:
        return None if sources[role] is None else read(sources[role])

    fixed, moving = parallel_map(lambda role: read_scan(sources[role], role), ("fixed", "moving"))
    grids = fixed.grid, moving.grid
    require_same_unit(*grids)
    transform = optional("transform", lambda source: read_transform(source, *grids, convention))
    mask, dose = optional("fixed_mask", read_mask), optional("moving_dose", read_dose)
    if mask and not fixed.grid.contains(mask.grid.to_lps(_some_of(mask.array))).any():
        raise InputError("The mask covers nothing of the fixed image; draw it on that image.")
    labels = optional("moving_labels", partial(read_structures, role="moving label map"))
    if labels or dose:
        from ..fields.propagation import Request

        Request(labels=labels, dose=dose).check(*grids)
    pairs = None if landmarks is None else read_landmark_pairs(landmarks[0], landmarks[1], *grids)
    present = {role: source for role, source in sources.items() if source is not None}
    sums = parallel_map(checksum, present.values())
    provenance: dict[str, dict[str, Any]] = {
        role: {"sha256": s} for role, s in zip(present, sums, strict=True)
    }
    for role, grid in zip(("fixed", "moving"), grids, strict=True):
        provenance[role] |= {"shape": grid.shape[::-1], "spacing_mm": grid.spacing[::-1].tolist()}
    return Given(fixed, moving, transform, mask, labels, dose, pairs, provenance)


def _some_of(mask: Array) -> Array:
    """The indices (N, 3) of up to about a million set voxels."""
    voxels = np.flatnonzero(mask)
    return np.column_stack(np.unravel_index(voxels[:: len(voxels) // 10**6 + 1], mask.shape))
