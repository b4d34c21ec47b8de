"""Time and memory of every feature through every interface, in units of R: docs/benchmarks.md.

python Testing/benchmarks/speed.py      the docs' selection; then first run, --help, one core and baselines
python Testing/benchmarks/speed.py [--sizes small lung brain tenth ct] [--features ...] [--interfaces ...]

Commands and Python scripts are timed as whole processes; the probe and the scene logic from call to return.
"""

import argparse
import os
import shutil
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from markdown_tables import print_table
from reference import REFERENCE, cost_of, reference_cost, write_aligned_lung
from speed_inputs import SHAPES, write_inputs

from RegistrationUncertaintyLib.elastix.parameters import bspline_map, format_parameters
from RegistrationUncertaintyLib.inputs.elastix_files import read_parameters

PROGRAM = (sys.executable, "-m", "RegistrationUncertaintyLib")
_PAIR = "fixed.nrrd moving.nrrd --overwrite"
_ARGUMENTS = "'fixed.nrrd', 'moving.nrrd', overwrite=True"
FEATURES = {
    **{
        preset: (
            f"assess {_PAIR} -o {preset} --transform transform.h5 --preset {preset}",
            f"assess({_ARGUMENTS}, transform='transform.h5', output='{preset}', preset='{preset}')",
        )
        for preset in ("quick", "standard", "paper")
    },
    "register": (
        f"assess {_PAIR} -o registered --register --preset quick",
        f"assess({_ARGUMENTS}, register=True, output='registered', preset='quick')",
    ),
    "labels": (
        "propagate copy --moving-labels labels.nrrd",
        "propagate('copy', moving_labels='labels.nrrd')",
    ),
    "dose": ("propagate copy --moving-dose dose.nrrd", "propagate('copy', moving_dose='dose.nrrd')"),
    "intensity": ("propagate copy --intensity", "propagate('copy', intensity=True)"),
    "points": ("propagate copy --moving-points points.csv", "propagate('copy', moving_points='points.csv')"),
    "probe": (None, "probe('copy', point)"),
    "report": ("report copy", "write_report('copy')"),
    "train": (
        "train -o model.npz --volumes fixed.nrrd --deformations 2 --preset quick --overwrite",
        "train(None, 'model.npz', volumes=['fixed.nrrd'], deformations=2, preset='quick', overwrite=True)",
    ),
    "cohort": (
        "cohort cohort.csv -o cohort --preset quick",
        "run_cohort('cohort.csv', 'cohort', preset='quick')",
    ),
}
ON_A_RESULT = ("labels", "dose", "intensity", "points", "probe", "report")
INTERFACES = ("command", "python", "scene")
SELECTION = [
    (["lung"], FEATURES, INTERFACES),
    (["ct"], ("quick", "standard"), INTERFACES),
    (["ct"], ("register", *ON_A_RESULT), ["python"]),
    (["tenth"], ("quick", "standard"), ["command"]),
    (["small", "brain"], ("quick", "standard"), ("command", "scene")),
    (["small", "brain"], ("register", *ON_A_RESULT), ["python"]),
]
"""Every feature through every interface at every size would take hours."""

_TIMED_CALL = (
    "import time, numpy; point = numpy.loadtxt('points.csv', delimiter=',', skiprows=1)[0]; ru.probe;"
    "start = time.perf_counter(); ru.{}; print(time.perf_counter() - start)"
)


def measure(feature, interface):
    """Seconds and peak GB in the current folder, or None where the interface lacks the feature."""
    command, call = FEATURES[feature]
    for leftover in ("copy", "cohort"):
        shutil.rmtree(leftover, ignore_errors=True)
    if (feature, interface) in (("probe", "command"), ("cohort", "scene")):
        return None
    if interface == "scene":
        before = ["quick"] * (feature in ON_A_RESULT)
        cost = cost_of(
            sys.executable, Path(__file__).with_name("speed_scene.py"), Path.cwd(), *before, feature
        )
    else:
        if feature in ON_A_RESULT:
            if not Path("quick").exists():
                measure("quick", "command")
            shutil.copytree("quick", "copy")
        script = "import RegistrationUncertaintyLib as ru;" + (_TIMED_CALL if feature == "probe" else "ru.{}")
        words = (
            (*PROGRAM, *command.split())
            if interface == "command"
            else (sys.executable, "-c", script.format(call))
        )
        cost = cost_of(*words)
    timed_inside = interface == "scene" or feature == "probe"
    return float(cost.output.split()[-1]) if timed_inside else cost.seconds, cost.peak_gb


def table(scratch, unit, sizes, features, interfaces):
    for size in sizes:
        enter(scratch, size)
        rows = []
        for feature in features:
            costs = [measure(feature, interface) for interface in interfaces]
            cells = ["–" if c is None else f"{c[0]:.2f} s, {c[0] / unit:.2f} R, {c[1]:.1f} GB" for c in costs]
            rows.append([feature, *cells])
        print_table([f"`{size}`", *interfaces], rows)


def extras(scratch, unit):
    enter(scratch, "lung")
    rows = [["`--help`", median(cost_of(*PROGRAM, "--help").seconds for _ in range(5))]]
    for preset in ("quick", "standard"):
        command = (*PROGRAM, *FEATURES[preset][0].split())
        both = median(cost_of(*command).seconds for _ in range(3))
        first = cost_of(*command, NUMBA_CACHE_DIR=str(scratch / f"cold-{preset}")).seconds
        one = cost_of("taskset", "--cpu-list", min(os.sched_getaffinity(0)), *command).seconds
        rows += [[f"`{preset}`, median of 3", both], [f"`{preset}`, first run: extra", first - both]]
        rows += [[f"`{preset}`, one core: {one / both:.2f} times as long", one]]
    rows += baselines(scratch)
    print_table(["Lung pair", "Seconds", "R"], [[name, f"{s:.2f}", f"{s / unit:.2f}"] for name, s in rows])


def baselines(scratch):
    """The 2016 recipe's 40 registrations and their fields, without any feature. One of each is timed."""
    fixed, moving = write_aligned_lung(scratch)
    stock = read_parameters(REFERENCE)
    tuned = bspline_map((115, 157, 129), 10.0, levels=3, iterations=150, seed=1)
    rows = []
    for name, parameters in {
        "stock elastix and transformix": stock,
        "tuned elastix and transformix": tuned,
    }.items():
        seconds = 0
        for levels in (3, 1):
            (scratch / "map.txt").write_text(format_parameters(parameters | {"NumberOfResolutions": levels}))
            seconds += cost_of(
                "elastix", "-f", fixed, "-m", moving, "-p", scratch / "map.txt", "-out", scratch
            ).seconds
            result = scratch / "TransformParameters.0.txt"
            seconds += cost_of("transformix", "-def", "all", "-tp", result, "-out", scratch).seconds
        rows.append([f"2016 ensembles on {name}", 20 * seconds])
    return rows


def enter(scratch, size):
    if not (scratch / size).exists():
        write_inputs(size, scratch / size)
    os.chdir(scratch / size)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    everything = {"sizes": SHAPES, "features": FEATURES, "interfaces": INTERFACES}
    for name, choices in everything.items():
        parser.add_argument(f"--{name}", nargs="+", choices=list(choices), default=argparse.SUPPRESS)
    chosen = vars(parser.parse_args())
    with TemporaryDirectory() as folder:
        enter(Path(folder), "small")
        for feature in ("standard", "register", "labels", "dose", "intensity", "points"):
            measure(feature, "python")  # Compiles the kernels.
        unit = median(reference_cost().seconds for _ in range(3))
        print(f"R = {unit:.2f} s, the median of 3, on {len(os.sched_getaffinity(0))} cores")
        for part in [(everything | chosen).values()] if chosen else SELECTION:
            table(Path(folder), unit, *part)
        if not chosen:
            extras(Path(folder), unit)
        os.chdir(Path(folder).parent)
