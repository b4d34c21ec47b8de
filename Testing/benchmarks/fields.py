"""Measures the ensemble fields: ``python Testing/benchmarks/fields.py COMMAND``."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from fields_cases import fitting_cases, head_and_neck_cases, hippocampus_cases, lung_cases
from fields_fit import fit
from fields_scores import (
    BLURS_MM,
    blurred_briers,
    brier,
    coverage,
    intervals,
    label_maps,
    pooled,
    reliability,
)
from fields_speed import large, speed
from matplotlib.figure import Figure
from public import ROOT

from RegistrationUncertaintyLib.results.settings import PRESETS

IMAGES = ROOT / "docs" / "images"


def constants(options):
    """Print the constants for results/sampling.py."""
    print(fit(fitting_cases(options.cache), options.preset))


def labels(options):
    """Brier scores against the fixed image's own labels, and the reliability plot."""
    sources = ("calibrated", "ensemble")[: 1 + (options.preset != "quick")]
    groups = {
        "Lung masks": {case.transform.stem: [case] for case in lung_cases(options.cache)},
        "Hippocampus": {
            "centres aligned": hippocampus_cases(options.cache, registered=False),
            "registered by elastix": hippocampus_cases(options.cache, registered=True),
        },
    }
    figure = Figure((7.5, 3.6), layout="constrained")
    print("| Cases | Best blur, mm |", *(f"{s} / plain | {s} / best blur |" for s in sources))
    for axes, (title, parts) in zip(figure.subplots(1, 2, sharey=True), groups.items(), strict=True):
        totals = {}
        for name, cases in parts.items():
            scores = _summed(_label_scores(case, options.preset, sources) for case in cases)
            _print_ratios(f"{title}, {name}", scores, sources)
            totals[name] = scores
        scores = _summed(totals.values())
        _print_ratios(f"**{title}, all**", scores, sources)
        axes.plot([0, 1], [0, 1], ":", color="grey")
        for source in sources:
            bins = scores[source, "reliability"]
            count, predicted, true = bins[:, bins[0] > 0]
            axes.plot(predicted / count, true / count, "o-", label=source)
        axes.set(title=title, xlabel="Predicted probability")
    figure.axes[0].set_ylabel("Share of voxels in the fixed label")
    figure.axes[0].legend()
    figure.savefig(options.images / "fields-reliability.png", dpi=90)


def dose(options):
    """How often the 90% intervals cover the truth, in three patients that nothing was fitted to."""
    found = {
        f"pt{patient}": pooled(
            [
                intervals(case, case.assessed(options.preset))
                for case in head_and_neck_cases(options.cache, [patient])
            ]
        )
        for patient in (203, 204, 206)
    }
    for name, table in (found | {"all": pooled(found.values())}).items():
        widths = {figure: rows[:, 1] - rows[:, 0] for figure, rows in table.items()}
        widths["volume"] *= 100 / table["volume"][:, 2]
        print(f"{name}, {len(table['volume'])} structures; median widths are in % of the volume, and in Gy")
        for figure, rows in table.items():
            width, withheld = np.nanmedian(widths[figure]), np.isnan(widths[figure]).sum()
            print(f"  {figure}: {coverage(rows):.1%}, width {width:.2f}, {withheld} withheld")


def _label_scores(case, preset, sources):
    result, scores = case.assessed(preset), []
    for source in sources:
        for true, plain, probability in label_maps(case, result, source):
            scores.append(
                {source: brier(true, probability), (source, "reliability"): reliability(true, probability)}
            )
            if source == sources[0]:
                blurred = blurred_briers(true, plain, result.quality.grid.spacing)
                scores.append({"plain": brier(true, plain), "blurred": blurred})
    return _summed(scores)


def _summed(scores):
    total = {}
    for one in scores:
        total |= {key: total.get(key, 0) + value for key, value in one.items()}
    return total


def _print_ratios(name, scores, sources):
    ratios = (
        scores[source] / base for source in sources for base in (scores["plain"], scores["blurred"].min())
    )
    print(f"| {name} | {BLURS_MM[scores['blurred'].argmin()]} |", *(f"{r:.2f} |" for r in ratios), flush=True)


def main():
    commands = {"fit": constants, "labels": labels, "dose": dose, "speed": speed, "large": large}
    parser = argparse.ArgumentParser(
        epilog=" ".join(f"{name}: {command.__doc__}".replace("%", "%%") for name, command in commands.items())
    )
    parser.add_argument("command", choices=commands)
    parser.add_argument("--preset", choices=PRESETS, default="standard")
    parser.add_argument("--cache", type=Path, help="keep cases and assessments here, until the model changes")
    parser.add_argument("--images", type=Path, default=IMAGES, help="where the reliability plot goes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.cache = options.cache or Path(scratch)
        commands[options.command](options)


if __name__ == "__main__":
    main()
