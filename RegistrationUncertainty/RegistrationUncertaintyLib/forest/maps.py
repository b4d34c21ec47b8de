"""From the error's quantiles on the lattice to the maps on the fixed grid, and what is said of them."""

from typing import Any

import numpy as np
import SimpleITK as sitk

from ..results import folder
from ..results.folder import Result
from ..results.grid import Array, Grid, Volume
from ..results.nrrd import write_nrrd
from ..results.settings import Quality, classify
from ..working.resample import covered, resample

_MOST_REGIONS = 10
_SLAB_VOXELS = 4e6


def assessed_voxels(fixed: Grid, moving: Grid, displacement: Volume, mask: Volume | None) -> Volume:
    """Where the fixed voxel lies in ``mask``, and T sends it into the moving scan's field of view."""
    out = np.empty(fixed.shape, bool)
    inside = None if mask is None else Volume(mask.array.astype(np.float32), mask.grid)
    step = max(1, int(_SLAB_VOXELS / np.prod(fixed.shape[1:])))
    for first in range(0, fixed.shape[0], step):
        box = (slice(first, first + step), slice(None), slice(None))
        slab = fixed.crop(box)
        out[box] = covered(moving, slab, resample(displacement, slab))
        if inside:
            out[box] &= resample(inside, slab, outside=0) >= 0.5
    return Volume(out, fixed)


def write_maps(result: Result, assessed: Volume | None = None) -> None:
    """Write the three maps from the folder's ``ERROR_QUANTILES``, and update ``result.summary`` in memory.

    Without ``assessed``, the voxels that the folder's maps cover stay the same.
    """
    if assessed is None:
        earlier = result.quality
        assessed = Volume(earlier.array > 0, earlier.grid)
    quantiles, limits = result.volume(folder.ERROR_QUANTILES), result.summary["settings"]["class_limits"]
    error, p90 = (resample(Volume(quantiles.array[..., n], quantiles.grid), assessed.grid) for n in (1, 2))
    unassessed = ~assessed.array
    for values in (error, p90):
        np.copyto(values, np.float32(np.nan), where=unassessed)
    quality = classify(error, p90, limits)
    for name, values in {
        folder.PREDICTED_ERROR: error,
        folder.ERROR_P90: p90,
        folder.QUALITY: quality,
    }.items():
        # The old file may be a hard link to an earlier result's, or memory-mapped.
        (result.path / name).unlink(missing_ok=True)
        write_nrrd(result.path / name, Volume(values, assessed.grid))
    result.summary["statistics"] = _statistics(error, p90, quality) | _folding(result, assessed)
    # A node's value can exceed that of every voxel around it.
    at_nodes = np.minimum(quantiles.array[..., 1], result.summary["statistics"]["max_mm"])
    result.summary["worst_regions"] = _worst_regions(
        result, Volume(at_nodes, quantiles.grid), assessed, limits[0]
    )


def nearest(volume: Volume, grid: Grid) -> Array:
    """A mask's value at the voxel nearest to each centre of a coarser ``grid``; False beyond the mask."""
    to_index = np.linalg.inv(volume.grid.affine) @ grid.affine
    lines = np.ogrid[tuple(slice(n) for n in grid.shape)]
    flat, inside = np.zeros((1, 1, 1), np.intp), np.ones((1, 1, 1), bool)
    for row, size in zip(to_index, volume.grid.shape, strict=False):
        # Leaving out the axes that do not count keeps the usual case to three short lines.
        terms = (step * line for step, line in zip(row, lines, strict=False) if abs(step) > 1e-7)
        index = np.floor(sum(terms, np.full((1, 1, 1), row[3] + 0.5001))).astype(np.intp)
        flat, inside = flat * size + np.clip(index, 0, size - 1), inside & (index >= 0) & (index < size)
    return np.broadcast_to(volume.array.reshape(-1)[flat] & inside, grid.shape)


def _statistics(error: Array, p90: Array, quality: Array) -> dict[str, Any]:
    counts = {kind.name.lower(): np.count_nonzero(quality == kind.value) for kind in Quality}
    count = quality.size - counts.pop("not_assessed")
    # A prime stride cannot fall in step with the rows, and leaves percentiles exact to 0.01 mm.
    stride = 1 if count < 5e5 else 13 if count < 1e7 else 101
    errors, bounds = (values[values >= 0] for values in (error.ravel()[::stride], p90.ravel()[::stride]))
    median, p95 = np.percentile(errors, [50, 95]).tolist()
    return {
        "assessed_share": count / quality.size,
        "mean_mm": float(errors.mean(dtype=float)),
        "median_mm": median,
        "p95_mm": p95,
        "max_mm": float(np.fmax.reduce(error, axis=None)),
        "mean_p90_mm": float(bounds.mean(dtype=float)),
        "classes": {name: number / count for name, number in counts.items()},
    }


def _folding(result: Result, assessed: Volume) -> dict[str, float]:
    jacobian = result.volume(folder.JACOBIAN)
    inside = nearest(assessed, jacobian.grid)
    if not inside.any():
        # The mask is finer than the working grid.
        inside = _around(assessed, jacobian.grid)
    values = jacobian.array[inside]
    return {
        "folded_share": float(np.mean(values <= 0)),
        "jacobian_min": float(values.min()),
        "jacobian_max": float(values.max()),
    }


def _around(assessed: Volume, grid: Grid) -> Array:
    indices = np.rint(grid.to_index(assessed.grid.to_lps(np.argwhere(assessed.array)))).astype(int)
    found = np.zeros(grid.shape, bool)
    found[tuple(np.clip(indices, 0, np.array(grid.shape) - 1).T)] = True
    return found


def _worst_regions(result: Result, errors: Volume, assessed: Volume, poor: float) -> list[dict[str, Any]]:
    """The connected parts of the worst tenth of the anatomy, as far as it is poor or wrong; gravest first."""
    error, lattice = errors.array, errors.grid
    counted = nearest(assessed, lattice) & (result.volume(folder.ANATOMY).array > 0)
    if not counted.any():
        return []
    bad = counted & (error >= max(poor, np.percentile(error[counted], 90)))
    labels = sitk.GetArrayFromImage(sitk.ConnectedComponent(sitk.GetImageFromArray(bad.view(np.uint8)), True))
    nodes = np.flatnonzero(bad)
    nodes = nodes[np.argsort(-error.flat[nodes], kind="stable")]
    _, peaks, sizes = np.unique(labels.flat[nodes], return_index=True, return_counts=True)
    # A single node at the edge of the view should not outrank a failed organ.
    chosen = np.argsort(-error.flat[nodes[peaks]] * np.cbrt(sizes), kind="stable")[:_MOST_REGIONS]
    return [
        {
            "position_lps": lattice.to_lps(np.unravel_index(nodes[peaks[n]], lattice.shape)).tolist(),
            "peak_mm": float(error.flat[nodes[peaks[n]]]),
            "volume_ml": float(sizes[n] * lattice.voxel_volume / 1000),
        }
        for n in chosen
    ]
