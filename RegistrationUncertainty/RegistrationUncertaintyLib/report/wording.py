"""A result in plain sentences, for the report, the cohort's index and the terminal."""

from typing import Any, NamedTuple

Summary = dict[str, Any]

CLASSES = ("correct", "undecided", "poor", "wrong")
MISSING = "–"

LIMITS = (
    "The errors are predictions from the two images, not measurements. Only landmarks measure them.",
    "Where tissue has no contrast, or no counterpart in the other image, a large error can go unseen.",
    "The 90% bound holds point by point, on average. It does not bound the worst error of a region.",
    "Do not rank registration algorithms by predicted error: it favours those that work as it does.",
)

_MUCH = 0.25
_LITTLE = 0.05


class Verdict(NamedTuple):
    """``level`` is one of ``CLASSES``."""

    level: str
    headline: str


def verdict(summary: Summary) -> Verdict:
    """The gravest thing that can be said. What landmarks measured outranks what was predicted."""
    shares = summary["statistics"]["classes"]
    poor, wrong = summary["settings"]["class_limits"]
    measured = summary["check"]["measured"]["max_mm"] if "check" in summary else 0
    findings = [
        (summary["wrong_everywhere"], "wrong", "The registration looks wrong everywhere. Do not use it."),
        (shares["wrong"] >= _MUCH, "wrong", "Much of the registration is predicted to be wrong."),
        (shares["wrong"] > 0, "wrong", "The registration is predicted to be wrong in places."),
        (measured >= wrong, "wrong", f"Landmarks show an error of {mm(measured)} that was not predicted."),
        (shares["poor"] >= _MUCH, "poor", "Much of the registration is predicted to be poor."),
        (shares["poor"] > 0, "poor", "The registration is predicted to be poor in places."),
        (measured >= poor, "poor", f"Landmarks show an error of {mm(measured)} that was not predicted."),
        (summary["warnings"], "undecided", "No large error is predicted, but read the warnings first."),
        (shares["undecided"] >= _LITTLE, "undecided", "No large error is predicted, but none is ruled out."),
        (True, "correct", f"No error of {poor:g} mm or more is predicted."),
    ]
    return next(Verdict(level, headline) for found, level, headline in findings if found)


def result_lines(summary: Summary) -> list[str]:
    figures = summary["statistics"]
    classes = ", ".join(f"{percent(figures['classes'][name])} {name}" for name in CLASSES)
    return [
        verdict(summary).headline,
        f"Predicted error: mean {mm(figures['mean_mm'])}, 95th percentile {mm(figures['p95_mm'])}, "
        f"largest {mm(figures['max_mm'])}.",
        f"Assessed {percent(figures['assessed_share'])} of the fixed image: {classes}.",
    ]


def check_lines(check: Summary) -> list[str]:
    """What ``summary["check"]`` says."""
    measured, scores, left_out = check["measured"], check["scores"], check["leave_one_out"]
    lines = [
        f"Measured at {counted(check['count'], 'landmark')}: "
        f"mean error {mm(measured['mean_mm'])}, largest {mm(measured['max_mm'])}."
    ]
    if check["unassessed"]:
        lines.append(f"Outside the assessed region, and so not scored: {check['unassessed']} of them.")
    if scores:
        lines.append(f"The model predicted a mean of {mm(check['predicted']['mean_mm'])} and {_fit(scores)}.")
    if left_out:
        lines.append(f"Recalibrated on the other landmarks, each prediction {_fit(left_out)}.")
    return lines


def _fit(scores: Summary) -> str:
    return f"was {mm(scores['mae'])} off on average; the 90% bound covered {percent(scores['coverage'])}"


def number(value: float | None) -> str:
    """One decimal, or two significant digits below 1, so that a small animal's errors do not read as 0."""
    if value is None:
        return MISSING
    return f"{value:.1f}" if abs(value) >= 1 else f"{value:.2f}" if abs(value) >= 0.1 else f"{value:.3f}"


def mm(value: float | None) -> str:
    return MISSING if value is None else f"{number(value)} mm"


def percent(share: float | None) -> str:
    """Rounding never turns some into none, or most into all."""
    if share is None:
        return MISSING
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1 - 1e-9:
        return ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share <= 0.999 else f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
