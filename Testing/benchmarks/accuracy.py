"""Predicted against measured error at the public landmarks: the figures of docs/accuracy.md.

python Testing/benchmarks/accuracy.py [PRESET ...] [--cache DIR] [--plot FILE]
python Testing/benchmarks/accuracy.py --failures
python Testing/benchmarks/accuracy.py --ablation --cache DIR --training-cache DIR

Each case is a whole assessment, read from its maps. With --cache, the paper model is instead applied to
the cached features of ``evaluate``, which costs a fraction.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from markdown_tables import BRIEF, brief, percent, print_table, shown
from public import DATA, LUNG, landmark_cases

import RegistrationUncertaintyLib as ru
from RegistrationUncertaintyLib.features.cache import Cache
from RegistrationUncertaintyLib.features.design import DESIGNS, GROUPS
from RegistrationUncertaintyLib.features.pooling import mother_of
from RegistrationUncertaintyLib.forest.model import ANCHORS, choose_model
from RegistrationUncertaintyLib.inputs.images import read_scan
from RegistrationUncertaintyLib.inputs.landmarks import read_landmark_pairs
from RegistrationUncertaintyLib.inputs.transforms import read_transform
from RegistrationUncertaintyLib.results.probe import nearest
from RegistrationUncertaintyLib.results.settings import PRESETS, Quality
from RegistrationUncertaintyLib.training.bundled import bundled_table
from RegistrationUncertaintyLib.training.cases import listed_cases
from RegistrationUncertaintyLib.training.fit import fit_forest, model_of
from RegistrationUncertaintyLib.training.table import tabulate
from RegistrationUncertaintyLib.validation.scores import score
from RegistrationUncertaintyLib.working.displacement import length, map_points


def truth(case):
    """The fixed landmarks, their true errors, and which of them the transform keeps in the moving scan."""
    grids = [read_scan(path, "scan").grid for path in (case.fixed, case.moving)]
    points, matches = read_landmark_pairs(case.fixed_landmarks, case.moving_landmarks, *grids)
    mapped = map_points(read_transform(case.transform, *grids), points)
    return points, length(mapped - matches), grids[1].contains(mapped)


def by_assessing(cases, truths, preset):
    found = []
    for case, (points, _, _) in zip(cases, truths, strict=True):
        result = ru.assess(case.fixed, case.moving, case.transform, preset=preset)
        found.append([nearest(volume, points) for volume in (result.predicted_error, result.error_p90)])
        for warning in result.warnings:
            print(f"{preset}, {case.id}: {warning}")
    return np.nan_to_num(np.hstack(found))


def measured(cases, preset, cache):
    table = tabulate(listed_cases(cases, Cache(cache)), len(cases), DESIGNS[preset])
    return table.rows(table.measured)


def by_model(model, table, inside):
    return model.quantiles(table.columns(model.features).features).T[1:] * table.scale * inside


def accuracy(presets, cache, plot):
    cases = landmark_cases()
    truths = [truth(case) for case in cases]
    true, inside = (np.concatenate([one[column] for one in truths]) for column in (1, 2))
    names = np.repeat([case.id.split("/") for case in cases], [len(one[1]) for one in truths], axis=0).T
    print(f"{len(cases)} cases, {len(true)} landmarks, {np.sum(~inside)} of them outside the moving scan.")
    print(f"The best constant has an MAE of {np.abs(true - np.median(true)).mean():.2f} mm.")
    found = {}
    for preset in presets:
        if cache and preset == "paper":
            found[preset] = by_model(choose_model(preset, None), measured(cases, preset, cache), inside)
        else:
            found[preset] = by_assessing(cases, truths, preset)
        rows = []
        for name in ("all", *np.unique(names[0]), *np.unique(names[1])):
            chosen = (names == name).any(axis=0) | (name == "all")
            scores = score(true[chosen], *found[preset][:, chosen])
            widths = [shown(found[preset][1, chosen].mean()), shown(scores["bound_width"])]
            rows.append([name, shown(true[chosen].mean()), *brief(scores), *widths])
        print_table([f"`{preset}`", "True error, mm", *BRIEF, "Bound, mm", "Width, mm"], rows)
    for picture, grouping in zip(("pairs", "tools"), names, strict=True) if plot else ():
        draw(plot.with_stem(f"{plot.stem}-{picture}"), true, grouping, found)


def draw(path, true, grouping, found):
    from matplotlib.figure import Figure

    groups = np.unique(grouping)
    figure = Figure(figsize=(9, len(groups)), dpi=80, layout="constrained")
    for axes, name in zip(
        figure.subplots(len(groups) // 3, 3, sharex=True, sharey=True).flat, groups, strict=True
    ):
        for preset, (predicted, _) in found.items():
            axes.loglog(
                true[grouping == name],
                predicted[grouping == name],
                ".",
                markersize=3,
                alpha=0.6,
                label=preset,
            )
        axes.plot([0.3, 50], [0.3, 50], "k", linewidth=0.7)
        axes.set(title=name, xlim=(0.3, 50), ylim=(0.3, 50))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks([1, 3, 6, 20], ["1", "3", "6", "20"])
        axes.grid(linewidth=0.4)
    axes.legend(markerscale=4)
    figure.supxlabel("True error, mm")
    figure.supylabel("Predicted error, mm")
    figure.savefig(path)


def failures(presets):
    linear, brain = (
        sitk.ReadTransform(LUNG / "transforms" / "linear.tfm"),
        DATA / "landmarks_multimodal" / "brain_resect_2",
    )
    turn = sitk.Euler3DTransform(
        read_scan(LUNG / "fixed.nrrd", "fixed").grid.centre.tolist(), 0, 0, np.pi / 2
    )
    cases = {
        "lung, inverted": (LUNG, linear.GetInverse()),
        "lung, turned by 90°": (LUNG, sitk.CompositeTransform([linear, turn])),
        "lung, shifted by 45 mm": (
            LUNG,
            sitk.CompositeTransform([sitk.TranslationTransform(3, (45, 0, 0)), linear]),
        ),
        "brain, ultrasound to MR": (brain, brain / "transforms" / "elastix_10mm.h5"),
    }
    rows = []
    for name, (pair, transform) in cases.items():
        points = np.loadtxt(pair / "fixed_landmarks.csv", delimiter=",", skiprows=1)
        for preset in presets:
            result = ru.assess(pair / "fixed.nrrd", pair / "moving.nrrd", transform, preset=preset)
            correct = np.mean(nearest(result.quality, points) == Quality.CORRECT)
            rows.append([name, preset, percent(correct), " ".join(result.warnings)])
    print_table(["Registration", "Preset", "Correct, %", "Warnings"], rows)


def ablation(cache, training_cache):
    """Forests of 16 trees on the bundled training cases, scored on them by patient and on the landmarks."""
    cases = landmark_cases()
    true, inside = (np.concatenate([truth(case)[column] for case in cases]) for column in (1, 2))
    tables = {
        preset: (bundled_table(DATA / "training", training_cache, preset), measured(cases, preset, cache))
        for preset in ("quick", "standard")
    }

    def without(preset, group):
        names = tables[preset][0].names
        return [name for name in names if mother_of(name) not in GROUPS.get(group, ())]

    variants = {
        "nothing": ("standard", without("standard", None)),
        "the ensembles, which gives `quick`": ("quick", without("quick", None)),
        "the ensembles and the patches": ("quick", without("quick", "patch")),
    }
    for group in DESIGNS["standard"].groups:
        variants[f"group {group}"] = ("standard", dict.fromkeys([ANCHORS[0], *without("standard", group)]))
    rows = []
    for label, (preset, names) in variants.items():
        kept, judging = tables[preset][0].columns(names), tables[preset][1]
        held_out = kept.folds(3)[0]
        seen, unseen = kept.rows(~held_out), kept.rows(held_out)
        model = model_of(fit_forest(seen, preset, 0, n_estimators=16), seen, preset)
        plain = replace(model, calibration=type(model.calibration)())
        generated = score(unseen.errors * unseen.scale, *by_model(plain, unseen, 1))
        landmarks = score(true, *by_model(model, judging, inside))
        rows.append([label, *brief(generated)[:2], *brief(landmarks)[:4]])
    print_table(["Left out", "Generated cases: MAE, mm", BRIEF[1], *BRIEF[:4]], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("presets", nargs="*", default=PRESETS)
    for option in ("--cache", "--training-cache", "--plot"):
        parser.add_argument(option, type=Path)
    for option in ("--failures", "--ablation"):
        parser.add_argument(option, action="store_true")
    options = parser.parse_args()
    if options.failures:
        failures(options.presets)
    elif options.ablation:
        ablation(options.cache, options.training_cache)
    else:
        accuracy(options.presets, options.cache, options.plot)
