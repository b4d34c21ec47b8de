"""Other tools' displacement fields and matrices, turned into ITK's convention.

That is LPS mm, from the fixed to the moving image. ``docs/inputs.md`` lists what each tool stores.
"""

import re

import numpy as np

from ..results.errors import InputError
from ..results.grid import RAS_TO_LPS, Array, Grid, Volume
from ..results.settings import FIELD_CONVENTIONS
from ..results.working_grid import working_grid
from ..working.resample import sample
from .itk_images import NIFTI_DISPLACEMENT, NIFTI_VECTOR, StoredImage

_FSL_COEFFICIENTS = ("2007", "2008", "2009")
_NIFTYREG_POSITIONS, _NIFTYREG_DISPLACEMENTS = ("0", "0.0"), ("1", "1.0")
_NRRD_SPACES = {
    "right-anterior-superior": RAS_TO_LPS,
    "ras": RAS_TO_LPS,
    "left-anterior-superior": np.array([1, -1, 1]),
    "las": np.array([1, -1, 1]),
}


def displacement_field(
    stored: StoredImage, fixed: Grid, moving: Grid, convention: str | None, name: str
) -> Volume:
    """T(x) − x in LPS mm. ``convention`` is needed where the file does not tell, and overrules it."""
    vectors, grid = _vectors(stored, fixed, name), stored.volume.grid
    if convention is None:
        if not np.array_equal(frame := _declared_frame(stored, name), np.eye(3)):
            vectors = vectors @ frame.T.astype(np.result_type(vectors, np.float32))
    elif convention == "ras":
        vectors = vectors * RAS_TO_LPS.astype(np.float32)
    elif convention == "niftyreg":
        positions = stored.keys.get("intent_p1", "0") in _NIFTYREG_POSITIONS
        vectors = vectors * RAS_TO_LPS - (grid.points() if positions else 0)
    elif convention != "itk":
        # These count from an image's corner, and the header of the field itself often says nothing.
        if grid.shape != fixed.shape:
            raise InputError(
                f"{name} is not on the fixed image's grid; give the images that it was made for."
            )
        grid = fixed
        vectors = _corner_based_targets(vectors, fixed, moving, convention) - fixed.points()
    if stored.keys.get("displacement field type", "").strip().lower() == "modeling":
        return _inverse(Volume(vectors, grid), working_grid(fixed), fixed, name)
    return Volume(vectors, grid)


def matrix_in_lps(matrix: Array, fixed: Grid, moving: Grid, convention: str | None, name: str) -> Array:
    """A bare 4 × 4 matrix as one that maps fixed to moving LPS points."""
    if convention is None or convention == "voxelmorph":
        raise InputError(
            f"{name} is a bare matrix, which does not tell its convention; "
            "name it with --field-convention: fsl for FLIRT, niftyreg for reg_aladin, or itk or ras."
        )
    if convention.startswith("fsl"):
        return _fsl_to_lps(moving) @ np.linalg.inv(matrix) @ np.linalg.inv(_fsl_to_lps(fixed))
    flip = np.diag([*RAS_TO_LPS, 1])
    return matrix if convention == "itk" else flip @ matrix @ flip


def _vectors(stored: StoredImage, fixed: Grid, name: str) -> Array:
    array, keys = stored.volume.array, stored.keys
    planar = array.shape[3:] == (2,) and 1 in fixed.shape
    if not (array.shape[3:] == (3,) or planar) or array.dtype.kind in "bu":
        raise InputError(
            f"{name} is an image, not a displacement field for these images; "
            "give the transform or field that the registration wrote."
        )
    niftyreg_grid = keys.get("intent_name") == "NREG_TRANS" and keys.get("intent_p1") not in (
        _NIFTYREG_POSITIONS + _NIFTYREG_DISPLACEMENTS
    )
    if niftyreg_grid or keys.get("intent_code") in _FSL_COEFFICIENTS:
        tool = "reg_transform -disp" if niftyreg_grid else "fnirtfileutils --withaff"
        raise InputError(f"{name} holds spline coefficients or velocities; make a field of it with {tool}.")
    if not (array.min() > -1e7 and array.max() < 1e7):
        raise InputError(f"{name} holds NaN, Inf or impossible values; export the field again without them.")
    return np.pad(array, [(0, 0)] * 3 + [(0, 1)]) if planar else array


def _declared_frame(stored: StoredImage, name: str) -> Array:
    """The 3 × 3 matrix from the stored vectors to LPS, if the header tells it."""
    keys = stored.keys
    intent = keys.get("intent_code") if "intent_name" in keys else None
    known = intent in (None, NIFTI_DISPLACEMENT, NIFTI_VECTOR) and keys.get("intent_name") != "NREG_TRANS"
    if stored.series or not known:
        raise InputError(
            f"{name} looks like a field from FSL, NiftyReg or VoxelMorph, whose convention cannot be known; "
            f"name it with --field-convention: {', '.join(FIELD_CONVENTIONS)}."
        )
    if intent == NIFTI_DISPLACEMENT:
        return np.diag(RAS_TO_LPS)
    frame = np.eye(3)
    numbers = re.findall(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", keys.get("measurement frame", ""))
    if n := {4: 2, 9: 3}.get(len(numbers)):
        frame[:n, :n] = np.array(numbers, float).reshape(n, n).T
    if not np.all(abs(frame) < 1e3):
        raise InputError(f"{name} has an impossible measurement frame; export the field again.")
    return np.diag(_NRRD_SPACES.get(keys.get("space", "").strip().lower(), np.ones(3))) @ frame


def _corner_based_targets(vectors: Array, fixed: Grid, moving: Grid, convention: str) -> Array:
    """T(x) in LPS mm, for the fixed image's voxels."""
    if convention == "voxelmorph":
        return moving.to_lps(np.moveaxis(np.indices(fixed.shape), 0, 3) + vectors[..., ::-1])
    if convention == "fsl":
        vectors = vectors + Grid(fixed.shape, np.linalg.inv(_fsl_to_lps(fixed)) @ fixed.affine).points()
    return Grid(moving.shape, _fsl_to_lps(moving)).to_lps(vectors)


def _fsl_to_lps(grid: Grid) -> Array:
    """FSL counts mm along the stored axes, with the first reversed if they are right-handed."""
    to_index = np.eye(4)
    to_index[:3, :3] = np.diag(1 / grid.spacing)[:, ::-1]
    if np.linalg.det(grid.axes[:, ::-1]) > 0:
        to_index[2] = np.array([0, 0, 0, grid.shape[2] - 1]) - to_index[2]
    return grid.affine @ to_index


def _inverse(field: Volume, grid: Grid, fixed: Grid, name: str) -> Volume:
    """Solve y + field(y) = x for the centres x of ``grid``, by damped Newton steps."""
    field = Volume(np.ascontiguousarray(field.array, np.float32), field.grid)
    targets, step = grid.points().reshape(-1, 3), 0.25 * field.grid.spacing.min()
    found, tolerance = targets - sample(field, targets), 1e-3 * grid.spacing.min()
    active = np.arange(len(targets))
    for attempt in range(40):
        here = sample(field, found[active])
        miss = targets[active] - found[active] - here
        unsolved = np.abs(miss).max(axis=1) > tolerance
        active, here, miss = active[unsolved], here[unsolved], miss[unsolved]
        slopes = [(sample(field, found[active] + step * unit) - here) / step + unit for unit in np.eye(3)]
        jacobian = np.stack(slopes, axis=2)
        jacobian[np.linalg.det(jacobian) < 0.01] = np.eye(3)
        found[active] += np.linalg.solve(jacobian, miss[..., None])[..., 0] * (1 if attempt < 6 else 0.5)
    if np.count_nonzero(fixed.contains(targets[active]) & field.grid.contains(found[active])) > 0.01 * len(
        targets
    ):
        raise InputError(
            f"{name} points from moving to fixed and folds, so it has no inverse; give the other one."
        )
    return Volume((found - targets).reshape(*grid.shape, 3), grid)
