"""How the benchmarks print their figures: as tables that the docs can take unchanged."""


def print_table(headings, rows):
    print()
    for row in (headings, ["---"] * len(headings), *rows):
        print("|", " | ".join(map(str, row)), "|")


def shown(value, digits=2, factor=1):
    return "–" if value is None else f"{factor * value:.{digits}f}"


def percent(share):
    return shown(share, 1, 100)


def brief(scores):
    figures = [shown(scores[key]) for key in ("mae", "mean_f1", "spearman")]
    return [*figures, percent(scores["missed"]), percent(scores["coverage"])]


BRIEF = ["MAE, mm", "Mean F1", "Spearman", "Missed, %", "Coverage, %"]
