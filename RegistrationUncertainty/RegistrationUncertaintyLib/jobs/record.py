"""What an assessment leaves in its folder for later jobs: the state files and the summary."""

from pathlib import Path
from typing import Any

import numba
import numpy as np
import SimpleITK as sitk

from .. import __version__
from ..features.evidence import Evidence
from ..forest.estimate import Estimate
from ..results import folder
from ..results.grid import Volume
from ..results.nrrd import write_nrrd


def write_state(path: Path, evidence: Evidence, found: Estimate, with_features: bool) -> None:
    pair = evidence.pair
    members = [member for ensemble in evidence.ensembles.values() for member in ensemble.deviations]
    arrays = {
        folder.DISPLACEMENT: pair.displacement,
        folder.REFINED_TRANSFORM: evidence.answer.displacement,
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
        grid = pair.grid if array.shape[:3] == pair.grid.shape else pair.lattice
        write_nrrd(path / name, Volume(array, grid))


def summary_of(
    evidence: Evidence, found: Estimate, settings: dict[str, Any], inputs: object
) -> dict[str, Any]:
    """All of ``summary.json`` but what the maps add."""
    members = sum(ensemble.members for ensemble in evidence.design.ensembles)
    failed = members - sum(map(len, evidence.ensembles.values()))
    failures = [f"{failed} of {members} elastix runs failed; the prediction rests on the others."] * bool(
        failed
    )
    libraries = {"numpy": np.__version__, "numba": numba.__version__, "SimpleITK": sitk.__version__}
    return {
        "format_version": folder.FORMAT_VERSION,
        "warnings": found.warnings + failures,
        "wrong_everywhere": found.wrong_everywhere,
        "seed": evidence.seed,
        "settings": settings | {"working_spacing_mm": round(float(evidence.pair.grid.spacing[0]), 6)},
        "elastix": {"members": members, "failed": failed},
        "inputs": inputs,
        "versions": {"RegistrationUncertainty": __version__, **libraries},
    }
