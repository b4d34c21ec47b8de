"""The model's word on one registration, overruled wherever there is reason not to believe it."""

from dataclasses import dataclass

import numpy as np

from ..features.evidence import Evidence
from ..features.pooling import nearby_maximum, pool
from ..results.grid import Array
from ..results.working_grid import CELL
from ..working.filters import gaussian
from .gross_errors import gross_error
from .model import Model

_SHARES_TO_WARN = {"folded": 0.005, "border": 0.1, "unfamiliar": 0.05}
_WARNINGS = {
    "folded": "The transform folds in {:.1%} of the anatomy; contours and dose cannot be trusted there.",
    "border": "The search reached its limit in {:.0%} of the anatomy; the error there may exceed the map's.",
    "unfamiliar": "In {:.0%} of the anatomy the images or the transform are unlike the model's training "
    "data; check the result with landmarks.",
}


@dataclass(frozen=True)
class Estimate:
    """On the lattice: the error's ``quantiles`` in mm, (..., 3), and where "correct" is ruled out."""

    quantiles: Array
    flagged: Array
    warnings: list[str]
    wrong_everywhere: bool


def estimate(evidence: Evidence, model: Model, limits: tuple[float, float]) -> Estimate:
    """``limits`` are the errors in mm at which "poor" and "wrong" begin."""
    pair, shape = evidence.pair, evidence.pair.lattice.shape
    features = evidence.features(model.features).reshape(len(model.features), -1)
    quantiles = model.quantiles(features).reshape(*shape, 3) * np.float32(pair.scale)
    _calm_background(quantiles, evidence.anatomy)
    doubts = {
        "folded": pool((pair.jacobian <= 0) & pair.in_fixed, CELL, maximum=True, stride=CELL) > 0,
        "border": evidence.opinion.findings["on_border"] > 0.5,
        "unfamiliar": model.unfamiliar(features).reshape(shape),
    }
    shares = {name: doubt[evidence.anatomy].mean() for name, doubt in doubts.items()}
    warnings = [_WARNINGS[name].format(s) for name, s in shares.items() if s >= _SHARES_TO_WARN[name]]
    # The maps interpolate, so a node's neighbours must be raised with it.
    flagged = nearby_maximum(np.any(list(doubts.values()), axis=0)) > 0
    if untrained := _beyond_training(evidence, model):
        warnings.append(untrained)
        flagged[:] = True
    if pair.scale < 0.5 * model.training["scale"][0]:
        warnings.append(
            f"The model was not trained for voxels this small; its lengths were scaled by {pair.scale:.3g}. "
            "Check the result with landmarks."
        )
    if cause := gross_error(evidence):
        warnings = [f"The registration looks wrong everywhere: {cause}", *filter(None, [untrained])]
        flagged[:] = True
        np.maximum(quantiles, np.float32(limits[1]) * np.array([0, 1.01, 2], np.float32), out=quantiles)
    quantiles[flagged, 2] = np.maximum(quantiles[flagged, 2], 1.01 * limits[0])
    return Estimate(quantiles, flagged, warnings, cause is not None)


def _calm_background(quantiles: Array, anatomy: Array) -> None:
    """In air the search matches noise, so no more is predicted there than in the anatomy nearby.

    The 90th percentile stays, so that such nodes become undecided and not correct.
    """
    error, far = quantiles[..., 1], 0.01
    nearby = (gaussian(error * anatomy, 1.5) + far * np.median(error[anatomy])) / (
        gaussian(anatomy, 1.5) + far
    )
    lower = quantiles[..., :2]
    np.minimum(lower, nearby[..., None], out=lower, where=~anatomy[..., None])


def _beyond_training(evidence: Evidence, model: Model) -> str | None:
    """Motion out of a thin image cannot be seen in it, which only a model trained on such images knows."""
    thickness = evidence.pair.thickness
    if thickness >= min(model.training["least_thickness"], 4 * CELL):
        return None
    kind = "2D images" if min(evidence.pair.grid.shape) == 1 else "slabs this thin"
    return (
        f"The model was not trained for {kind}, and cannot see motion out of them, so nothing is called "
        "correct; train a model on such images, or check the result with landmarks."
    )
