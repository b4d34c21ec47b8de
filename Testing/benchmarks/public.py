"""The public landmark pairs that judge the product. They lie beside the checkout, in ``../shared/data``."""

from pathlib import Path

from RegistrationUncertaintyLib.inputs.cases import Case

ROOT = Path(__file__).parents[2]
DATA = ROOT.parent / "shared" / "data"
LUNG = DATA / "landmarks" / "lung_spread"


def landmark_cases(folder=DATA / "landmarks"):
    """One case per frozen transform, with the id ``<pair>/<tool>``. A subject's pairs are one patient."""
    return [
        Case(
            f"{pair.name}/{transform.stem}",
            pair / "fixed.nrrd",
            pair / "moving.nrrd",
            transform,
            fixed_landmarks=pair / "fixed_landmarks.csv",
            moving_landmarks=pair / "moving_landmarks.csv",
            patient="_".join(pair.name.split("_")[:2]),
        )
        for pair in sorted(folder.iterdir())
        for transform in sorted((pair / "transforms").iterdir())
    ]
