"""Is a registration wrong everywhere, and why? No forest can tell, because none has seen such a case."""

import numpy as np

from ..features.anatomy import anatomy_of, structure_of
from ..features.evidence import Evidence
from ..posteriors.search import mismatch, search_widely
from ..results.grid import Array, Volume
from ..results.working_grid import CELL
from ..working.displacement import affine_field, fitted_matrix, length
from ..working.filters import resize
from ..working.pair import Pair, prepared

_ROUND_TRIP_MM = 6.0
"""A node is matched if the backward search returns this close to it. Nominal, like the next."""

_FAR_MM = 10.0
_LEAST_CONFIRMED = 0.15
"""The share of the anatomy that must be matched near T. Poor registrations reach a third, failed ones 0."""

_LEAST_MATCHED = 0.375
"""Real pairs match in over two thirds of their anatomy, unrelated scans in under a fifth."""

_POOR_COST = 280.0
"""Bits per cell. A round body matches by its outline however it is turned, but no better than this."""

_NO_MATCH = (
    "the scans cannot be matched. They may show different patients or body parts, have a wrong orientation "
    "in a header, or be of modalities too unlike for this method."
)


def gross_error(evidence: Evidence) -> str | None:
    """The likely cause, as the end of a sentence; or None if the registration is at least roughly right."""
    pair, findings = evidence.pair, evidence.opinion.findings
    telling = _telling(evidence.structure, evidence.anatomy)
    # The wide search slides out of a thin slab, so only the final answer counts there.
    if min(pair.grid.shape) > 1 and pair.thickness < 4 * CELL:
        near = findings["search_distance"] < _FAR_MM
    else:
        near = (findings["inconsistency"] < _ROUND_TRIP_MM) & (findings["far_distance"] < _FAR_MM)
    confirmed = near[telling].mean() >= _LEAST_CONFIRMED
    if confirmed and np.median(findings["cost_found"][telling]) < _POOR_COST:
        return None
    points = pair.lattice.to_lps(np.argwhere(telling))
    assessed, centred = fitted_matrix(Volume(pair.displacement, pair.grid), pair.overlap), np.eye(4)
    centred[:3, 3] = (pair.moving.grid.centre - pair.grid.centre) * (min(pair.grid.shape) > 1)
    if confirmed:
        turned = np.abs(assessed[:3, :3] - np.eye(3)).max() > 0.5
        right = _realigned_from_afar(pair, centred) if turned else None
        if right is None or mismatch(pair.under(affine_field(right, pair.grid))) > 0.9 * mismatch(
            pair.linear
        ):
            return None
    else:
        found = (_realigned_from_afar(pair, start) for start in (centred, assessed))
        right = next((matrix for matrix in found if matrix is not None), None)
    return _NO_MATCH if right is None else _difference(assessed, right, points, pair.scale)


def _telling(structure: Array, anatomy: Array) -> Array:
    """The anatomy without its featureless parts, which match anything."""
    return anatomy & (structure >= 0.8 * np.median(structure[anatomy]))


def _realigned_from_afar(pair: Pair, matrix: Array) -> Array | None:
    """First at half the resolution, where the search reaches twice as far."""
    grid = pair.grid.coarsened(2)
    fixed, in_fixed = resize(pair.fixed, grid.shape), resize(pair.in_fixed, grid.shape) > 0.5
    coarse = Pair(grid, fixed, in_fixed, prepared(pair.moving, grid), affine_field(matrix, grid))
    rough = _realigned(coarse, matrix)
    return _realigned(pair, matrix if rough is None else rough)


def _realigned(pair: Pair, matrix: Array) -> Array | None:
    """The affine transform that a search from ``matrix`` finds, if it matches enough of the anatomy."""
    pair = pair.under(affine_field(matrix, pair.grid))
    if pair.overlap.mean() < 0.1:
        return None
    answer, findings = search_widely(pair)
    structure = structure_of(pair)
    telling = _telling(structure, anatomy_of(pair, structure))
    matched = telling & (findings["inconsistency"] < _ROUND_TRIP_MM)
    if matched.sum() < max(8, _LEAST_MATCHED * telling.sum()):
        return None
    return fitted_matrix(Volume(resize(answer, pair.lattice.shape), pair.lattice), matched)


def _difference(assessed: Array, right: Array, points: Array, scale: float) -> str:
    def distance(matrix: Array) -> float:
        change = matrix - right
        return float(length(points @ change[:3, :3].T + change[:3, 3]).mean())

    off, flip = distance(assessed), np.diag([-1.0, -1.0, 1.0, 1.0])
    if off < _FAR_MM * scale / 2:
        return "it is roughly in place, but its deformation does not fit the scans; register them again."
    if distance(np.linalg.pinv(assessed)) < off / 3:
        return "it seems inverted. It must map fixed to moving points; invert it, or swap the scans."
    left, _, back = np.linalg.svd(assessed[:3, :3] @ np.linalg.pinv(right[:3, :3]))
    if np.linalg.det(left @ back) < 0:
        return "it seems mirrored; check the orientation in the scans' headers."
    angle = np.degrees(np.arccos(np.clip((np.trace(left @ back) - 1) / 2, -1, 1)))
    if angle > 15:
        return (
            f"it seems rotated by about {angle:.0f}°; check the scans' orientation, and register them again."
        )
    if distance(flip @ assessed @ flip) < off / 3:
        return "it seems to be in RAS coordinates, where LPS ones are expected; export it again."
    return f"it seems shifted by about {off:.2g} mm; align the scans roughly, and register them again."
