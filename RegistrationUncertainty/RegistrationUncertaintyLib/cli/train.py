"""The sub-commands ``train`` and ``evaluate``."""

from typing import Any

import RegistrationUncertaintyLib as ru

from ..report.wording import number, percent
from ..results.settings import Progress
from .command import Commands, Outcome, add_shared

_CASES = "a case list with fixed_landmarks and moving_landmarks, or true_transform"


def add_parser(commands: Commands) -> None:
    train = commands.add_parser(
        "train",
        help="fit a model to your own cases",
        description="Fit and calibrate a forest on registrations whose error is known, "
        "on volumes that are deformed synthetically, or on both.",
    )
    train.add_argument("cases", nargs="?", default=None, metavar="CASES.csv", help=_CASES)
    train.add_argument(
        "-o", "--output", metavar="MODEL.npz", required=True, help="the model file, for --model"
    )
    train.add_argument("--volumes", nargs="+", metavar="FILE", help="images to deform synthetically")
    train.add_argument(
        "--deformations", type=int, metavar="N", help="how often to deform each volume (default: 12 in all)"
    )
    add_shared(train, "preset", "cache", "elastix", "seed", "threads", "overwrite")
    train.set_defaults(run=run_train)

    evaluate = commands.add_parser(
        "evaluate",
        help="run the 2016 paper's evaluation on your own cases",
        description="Cross-validate by patient, and write the tables and figures of the 2016 paper.",
    )
    evaluate.add_argument("cases", metavar="CASES.csv", help=_CASES)
    evaluate.add_argument(
        "-o", "--output", metavar="DIR", required=True, help="folder for tables and figures"
    )
    add_shared(
        evaluate, "preset", "model", "class_limits", "cache", "elastix", "seed", "threads", "overwrite"
    )
    evaluate.set_defaults(run=run_evaluate)


def run_train(options: dict[str, Any], progress: Progress) -> Outcome:
    return Outcome([f"Model: {ru.train(**options, progress=progress)}"])


def run_evaluate(options: dict[str, Any], progress: Progress) -> Outcome:
    found = ru.evaluate(**options, progress=progress)
    rows = [["", "MAE, mm", "Accuracy", "Mean F1", "Spearman", "Coverage"]] + [
        [
            name,
            f"{scores['mae']:.2f}",
            percent(scores["accuracy"]),
            *(number(scores[key]) for key in ("mean_f1", "spearman")),
            percent(scores["coverage"]),
        ]
        for name, scores in found["scores"].items()
    ]
    lines = [f"{name:18}" + "".join(f"{cell:>10}" for cell in cells) for name, *cells in rows]
    return Outcome([*lines, f"Tables and figures: {options['output']}"], found["warnings"])
