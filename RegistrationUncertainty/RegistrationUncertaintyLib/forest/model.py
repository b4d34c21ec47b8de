"""A trained model: trees, the design that they are bound to, and their calibration."""

from __future__ import annotations

import json
import os
import zipfile
import zlib
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from ..features.design import Design
from ..results.errors import InputError
from ..results.grid import Array
from ..results.settings import PRESETS
from .trees import Trees

FORMAT_VERSION = 1
ANCHORS = ("patch_distance:mean:6", "search_distance:mean:6")
"""If a model's first feature is one of these, its trees predict relative to it, and so cannot saturate."""

BUNDLED = Path(__file__).parents[1] / "models"
_MOST_BYTES = 500e6
_LIKENESS, _LIKE_LANDMARKS = "patch_correlation:mean:18", (0.3, 0.6)
"""Trust in the match was measured at landmarks, so it fades where the scans correlate less than there."""


@dataclass(frozen=True)
class Calibration:
    """``widening`` stretches the trees' quantiles about their centre.

    The rest is what generated training cases do not show. In real scans the search is lost less often,
    and motion has finer detail, which the trees take for noise. So a prediction below the matched distance
    rises towards it: by the share ``trust`` of the gap, or by ``trust_mm`` if that is more. Real tissue
    hides more error where the trees are unsure, so it then moves the share ``lean`` of the way to the 90th
    percentile. No correspondence is sharper than the voxels, so all add ``floor_mm`` in quadrature, and the
    90th percentile ``margin_mm`` on top. Lengths are nominal.
    """

    widening: float = 1.0
    trust: float = 0.0
    trust_mm: float = 0.0
    lean: float = 0.0
    floor_mm: float = 0.0
    margin_mm: float = 0.0

    def resolved(self, quantiles: Array) -> Array:
        """The trees' ``quantiles`` (..., 3) as the maps show them. Both are in nominal mm."""
        leaning = quantiles @ np.array([[1, 0, 0], [0, 1 - self.lean, 0], [0, self.lean, 1]], np.float32)
        return np.hypot(leaning, np.float32(self.floor_mm)) + np.array([0, 0, self.margin_mm], np.float32)


@dataclass(frozen=True, eq=False)
class Model:
    """``ranges`` is each feature's least and greatest training value, (F, 2).

    ``centre`` says whether the prediction is the leaves' "mean" or "median". ``training`` describes the
    cases: their count, sources, and ranges of working spacing and of thickness.
    """

    preset: str
    design: Design
    features: tuple[str, ...]
    trees: Trees
    ranges: Array
    centre: str
    calibration: Calibration
    training: dict[str, Any]

    def quantiles(self, features: Array) -> Array:
        """The error's ``QUANTILE_LEVELS`` in nominal mm, (N, 3), for ``features`` of shape (F, N)."""
        leaves = self.trees.predict(features)
        centre = self.centre_of(leaves)[:, None]
        offsets = np.column_stack([leaves[:, 1], centre, leaves[:, 3]]) - centre
        offsets[:, 0], offsets[:, 2] = np.minimum(offsets[:, 0], 0), np.maximum(offsets[:, 2], 0)
        targets = centre + np.float32(self.calibration.widening) * offsets
        if self.features[0] in ANCHORS:
            distance = features[0]
            targets = np.exp(targets) * (distance + 1.5)[:, None] - 1
            gap = np.clip(distance, targets[:, 1], targets[:, 2]) - targets[:, 1]
            rise = np.clip(self.calibration.trust_mm, self.calibration.trust * gap, gap)
            if _LIKENESS in self.features:
                rise *= np.interp(features[self.features.index(_LIKENESS)], _LIKE_LANDMARKS, [0, 1])
            targets[:, 1] += rise
        return self.calibration.resolved(np.maximum(targets, 0))

    def centre_of(self, leaves: Array) -> Array:
        return leaves[:, 0 if self.centre == "mean" else 2]

    def unfamiliar(self, features: Array) -> Array:
        """Which of the N samples have a feature far beyond the values seen in training."""
        slack = 0.5 * np.ptp(self.ranges, axis=1)
        found = np.zeros(features.shape[1], bool)
        for values, low, high in zip(
            features, self.ranges[:, 0] - slack, self.ranges[:, 1] + slack, strict=True
        ):
            found |= (values < low) | (values > high)
        return found

    def save(self, path: Path) -> None:
        """One ``.npz`` file of plain arrays and a JSON header, which appears whole or not at all."""
        header = {
            "format_version": FORMAT_VERSION,
            "preset": self.preset,
            "design": asdict(self.design),
            "features": self.features,
            "ranges": self.ranges.tolist(),
            "centre": self.centre,
            "calibration": asdict(self.calibration),
            "training": self.training,
        }
        text = np.frombuffer(json.dumps(header).encode(), np.uint8)
        partial = path.with_name(f".{path.name}.partial")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                np.savez_compressed(file, header=text, **vars(self.trees))
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def target_of(errors: Array, features: Array, names: tuple[str, ...]) -> Array:
    """What the trees are fitted to; :meth:`Model.quantiles` undoes it. ``features`` is (F, N)."""
    return np.log((errors + 1) / (features[0] + 1.5)) if names[0] in ANCHORS else errors


def choose_model(preset: str | None, path: str | os.PathLike[str] | None) -> Model:
    """The model in ``path``, which must suit ``preset`` if one is named, or else the preset's own."""
    model = load_model(BUNDLED / f"{preset or 'standard'}.npz" if path is None else Path(path))
    if preset not in (None, model.preset):
        raise InputError(f"{path} was trained for the {model.preset} preset; choose that one, or name none.")
    return model


def load_model(path: Path) -> Model:
    """Read a file of :meth:`Model.save`. Nothing in it is ever run."""
    if not path.is_file():
        raise InputError(f"The model {path} does not exist; check the path.")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MOST_BYTES:
                raise ValueError(f"it unpacks to over {_MOST_BYTES / 1e6:.0f} MB")
        with np.load(path) as stored:
            header = json.loads(stored["header"].tobytes())
            if header["format_version"] <= FORMAT_VERSION:
                return _model(header, Trees(*(stored[field.name] for field in fields(Trees))))
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, ValueError, LookupError, TypeError,
            RuntimeError, MemoryError) as error:  # fmt: skip
        raise InputError(f"{path} is not a model, or is damaged ({error}); train it again.") from error
    raise InputError(f"{path} was written by a newer release; update RegistrationUncertainty.")


def _model(header: dict[str, Any], trees: Trees) -> Model:
    design, features = Design.from_json(header["design"]), tuple(header["features"])
    offered = {name for group in design.groups for name in design.feature_names(group)}
    if not (trees.is_sound(len(features)) and offered.issuperset(features) and header["preset"] in PRESETS):
        raise ValueError("its trees do not fit its features")
    ranges = np.array(header["ranges"], np.float32).reshape(len(features), 2)
    calibration = Calibration(**{key: float(value) for key, value in header["calibration"].items()})
    training = header["training"]
    numbers = [*vars(calibration).values(), training["scale"][0], training["least_thickness"], *ranges.flat]
    if not np.isfinite(numbers).all():
        raise ValueError("it holds NaN or Inf")
    if not features:
        raise ValueError("it has no features")
    if "vote" in design.groups and not {"linear", "search"} <= {one.start for one in design.ensembles}:
        raise ValueError("its vote has no ensembles")
    for ensemble in design.ensembles:
        counts = ensemble.members, ensemble.recipe.levels, ensemble.recipe.iterations
        known = ensemble.start in ("linear", "assessed", "search") and ensemble.members <= 1000
        if not (known and all(type(count) is int and count > 0 for count in counts)):
            raise ValueError("its ensembles are impossible")
    return Model(header["preset"], design, features, trees, ranges, header["centre"], calibration, training)
