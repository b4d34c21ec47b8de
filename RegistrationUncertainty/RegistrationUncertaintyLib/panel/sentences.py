"""A result's figures as the panel words them."""

from typing import Any

from slicer.i18n import tr as _


def millimetres(length: float) -> str:
    """One decimal, or two for lengths that it would hide, as in small-animal images."""
    return _("{length} mm").format(length=f"{length:.{1 if length >= 1 else 2}f}")


def percent(share: float) -> str:
    """A share that is not 0 never reads as 0, and one that is not 1 never as 100."""
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def overview(summary: dict[str, Any]) -> list[str]:
    figures, (poor, wrong) = summary["statistics"], summary["settings"]["class_limits"]
    shares = {name: percent(share) for name, share in figures["classes"].items()}
    lines = [
        _("Predicted error: mean {mean}, 95th percentile {p95}, largest {largest}.").format(
            mean=millimetres(figures["mean_mm"]),
            p95=millimetres(figures["p95_mm"]),
            largest=millimetres(figures["max_mm"]),
        ),
        _("{correct} correct, {undecided} undecided, {poor} poor, {wrong} wrong.").format(**shares),
        _("Poor begins at {poor:g} mm, and wrong at {wrong:g} mm.").format(poor=poor, wrong=wrong),
        _("Assessed: {share} of the fixed volume.").format(share=percent(figures["assessed_share"])),
    ]
    if "recalibration" in summary:
        lines.append(_("Recalibrated to {count} landmarks.").format(count=summary["recalibration"]["count"]))
    return lines


def region(number: int, peakMm: float, volumeMl: float) -> str:
    return _("{number}.  Up to {peak}, over {volume} ml").format(
        number=number, peak=millimetres(peakMm), volume=f"{volumeMl:.{0 if volumeMl >= 10 else 2}f}"
    )


def probed(figures: dict[str, Any]) -> list[str]:
    if not figures["assessed"]:
        return [_("This point was not assessed.")]
    lines = [
        _("Predicted error: {error}; 90th percentile: {p90}.").format(
            error=millimetres(figures["predicted_error_mm"]), p90=millimetres(figures["error_p90_mm"])
        )
    ]
    for name, wording in (
        ("intensity", _("Moving intensity: {mean:.4g} ± {std:.3g}")),
        ("dose", _("Dose: {mean:.4g} ± {std:.3g}")),
    ):
        if figures[name] and figures[name]["mean"] is not None:
            lines.append(wording.format(**figures[name]))
    lines += [f"{label['name']}: {percent(label['probability'])}" for label in figures["labels"]]
    return lines


def checked(check: dict[str, Any]) -> list[str]:
    lines = [
        _("Measured at {count} landmarks: mean {mean}, largest {largest}.").format(
            count=check["count"],
            mean=millimetres(check["measured"]["mean_mm"]),
            largest=millimetres(check["measured"]["max_mm"]),
        )
    ]
    if check["predicted"]:
        lines.append(
            _("Predicted there: mean {mean}, largest {largest}.").format(
                mean=millimetres(check["predicted"]["mean_mm"]),
                largest=millimetres(check["predicted"]["max_mm"]),
            )
        )
    for name, wording in (
        ("scores", _("The prediction is off by {mae} on average; its 90th percentile covers {coverage}.")),
        ("leave_one_out", _("Recalibrated, scored leave-one-out: off by {mae}, covering {coverage}.")),
    ):
        if scores := check[name]:
            lines.append(wording.format(mae=millimetres(scores["mae"]), coverage=percent(scores["coverage"])))
    if check["leave_one_out"] and not check["recalibration_helps"]:
        lines.append(_("Recalibrating does not help here."))
    return lines
