"""The sub-commands ``assess`` and ``demo``."""

from typing import Any

import RegistrationUncertaintyLib as ru

from ..report.wording import check_lines, result_lines
from ..results.settings import FIELD_CONVENTIONS, Progress
from .command import Commands, Outcome, add_shared, report_line


def add_parser(commands: Commands) -> None:
    demo = commands.add_parser(
        "demo",
        help="assess a generated phantom with a known error",
        description="Generate a phantom whose registration fails in one place, assess it, "
        "and draw the true error beside the predicted one. Nothing is downloaded.",
    )
    demo.add_argument("-o", "--output", metavar="DIR", default="demo", help="result folder (default: demo)")
    add_shared(demo, "preset", "overwrite")
    demo.set_defaults(run=run_demo)

    parser = commands.add_parser(
        "assess",
        help="map the error of one registration",
        description="Predict a registration's error in mm at every fixed voxel. With neither --transform "
        "nor --register, the images are assessed as they are aligned now.",
    )
    parser.add_argument("fixed", metavar="FIXED", help="image file or DICOM folder; the maps lie on its grid")
    parser.add_argument("moving", metavar="MOVING", help="image file or DICOM folder")
    parser.add_argument("-o", "--output", metavar="DIR", required=True, help="result folder")
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--transform", metavar="FILE", help="the registration, from fixed to moving points")
    what.add_argument("--register", action="store_true", help="register with elastix, and assess that")
    add_shared(parser, "parameters", "preset")
    parser.add_argument(
        "--field-convention", choices=FIELD_CONVENTIONS, help="how to read a field whose file does not say"
    )
    parser.add_argument("--fixed-mask", metavar="FILE", help="report only where this image is not 0")
    add_shared(parser, "moving_labels", "moving_dose")
    parser.add_argument(
        "--check-landmarks",
        nargs=2,
        metavar=("FIXED", "MOVING"),
        help="also measure the error at these pairs",
    )
    parser.add_argument("--save-features", action="store_true", help="also write every feature map")
    add_shared(parser, "class_limits", "model", "elastix", "seed", "threads", "overwrite")
    parser.set_defaults(run=run_assess)


def run_demo(options: dict[str, Any], progress: Progress) -> Outcome:
    result = ru.demo(**options, progress=progress)
    return _outcome(result, *(f"Picture: {path}" for path in sorted(result.path.glob("*.png"))))


def run_assess(options: dict[str, Any], progress: Progress) -> Outcome:
    return _outcome(ru.assess(**options, progress=progress))


def _outcome(result: Any, *more: str) -> Outcome:
    checked = check_lines(result.summary["check"]) if "check" in result.summary else []
    lines = [*result_lines(result.summary), *checked, report_line(result), *more]
    return Outcome(lines, result.warnings)
