"""The figures of docs/evaluation.md and docs/training.md, from the public landmark pairs.

python Testing/benchmarks/evaluation.py paper  CACHE [--preset paper] [--images docs/images]
python Testing/benchmarks/evaluation.py livers CACHE [--preset quick]
"""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from markdown_tables import BRIEF, brief, percent, print_table, shown
from public import landmark_cases

import RegistrationUncertaintyLib as ru
from RegistrationUncertaintyLib.results.settings import PRESETS

PUBLISHED = {
    "std_t": (0.76, 93.0),
    "std_t_hub": (0.84, 91.5),
    "cvh": (0.90, 90.8),
    "mind_sparse": (0.73, 93.0),
    "mind_cube": (0.74, 93.0),
    "bias_t": (0.85, 91.4),
    "bias_t_hub": (0.82, 91.9),
    "jacobian": (0.91, 90.4),
    "all": (0.74, 93.1),
    "all pooled": (0.72, 93.4),
}
"""MAE in mm and accuracy in %, from Table 1 of Sokooti et al. 2016."""


def paper(scratch, images, **options):
    found = ru.evaluate(landmark_cases(), scratch / "evaluation", **options)
    counts = {name: one["count"] for name, one in found["scores"]["constant"]["classes"].items()}
    print(f"{found['cases']} cases, {found['folds']} folds, points: {counts}")
    rows = []
    for name, scores in found["scores"].items():
        classes, (mae, accuracy) = scores["classes"].values(), PUBLISHED.get(name, (None, None))
        rows.append(
            [
                name,
                f"{scores['mae']:.2f} ± {scores['mae_sd']:.2f}",
                " / ".join(shown(one["mae"]) for one in classes),
                percent(scores["accuracy"]),
                " / ".join(shown(one["accuracy"], 0, 100) for one in classes),
                *(shown(scores[key]) for key in ("mean_f1", "spearman")),
                shown(mae),
                shown(accuracy, 1),
            ]
        )
    headings = ["Predictor", "MAE, mm", "by class", "Accuracy, %", "by class", "Mean F1", "Spearman"]
    print_table([*headings, "Paper's MAE", "Paper's accuracy"], rows)
    names = ("constant", "all pooled", "bundled model")
    print_table(
        ["Patient", "Points", "Correct, %", *(f"MAE of {name}" for name in names)],
        [
            [patient, one["count"], percent(one["classes"]["correct"]["count"] / one["count"])]
            + [shown(scores[name]["mae"]) for name in names]
            for patient, scores in found["patients"].items()
            for one in [scores["constant"]]
        ],
    )
    totals = {}
    for row in found["importance"]:
        totals[row["mother"]] = totals.get(row["mother"], 0) + row["importance_mm2"]
    print_table(
        ["Mother feature", *totals], [["Summed importance, mm²", *(shown(v, 1) for v in totals.values())]]
    )
    depths = found["tree_depth"]
    print_table(["Depth", *(r["depth"] for r in depths)], [["MAE, mm", *(shown(r["mae"]) for r in depths)]])
    print_table(
        ["Ensemble", "Members", "Mean std T, mm", "Spearman"],
        [
            [row["ensemble"], row["members"], shown(row["mean_std_mm"]), shown(row["spearman"])]
            for row in found["ensemble_size"]
            if row["members"] in (2, 4, 10, 20)
        ],
    )
    for picture in (scratch / "evaluation").glob("*.png") if images else ():
        shutil.copyfile(picture, images / f"evaluation-{picture.name}")


def livers(scratch, images, **options):
    cases = {n: [case for case in landmark_cases() if case.patient == f"liver_s{n}"] for n in (18, 19)}
    rows = []
    for seen, unseen in ((18, 19), (19, 18)):
        model = ru.train(cases[seen], scratch / f"s{seen}.npz", **options)
        scores = ru.evaluate(cases[unseen], scratch / f"s{unseen}", model=model, **options)["scores"]
        subject = f"{unseen} ({scores['given model']['count']} points)"
        rows.append([subject, f"trained on {seen}", *brief(scores["given model"])])
        rows.append([subject, "bundled", *brief(scores["bundled model"])])
    print_table(["Scored on subject", "Model", *BRIEF], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=("paper", "livers"))
    parser.add_argument("cache", type=Path, help="a folder for the cases' features; a stopped run resumes")
    parser.add_argument("--preset", choices=PRESETS)
    parser.add_argument("--images", type=Path, help="copy the figures into this folder")
    parser.add_argument("--elastix")
    parser.add_argument("--threads", type=int)
    arguments = vars(parser.parse_args())
    run, preset = {"paper": (paper, "paper"), "livers": (livers, "quick")}[arguments.pop("part")]
    with TemporaryDirectory() as folder:
        run(Path(folder), **arguments | {"preset": arguments["preset"] or preset})
