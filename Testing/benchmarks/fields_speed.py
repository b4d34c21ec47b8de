"""The time and memory of ``propagate``, as a fresh process with compiled kernels."""

import shutil
import sys
import time

import numpy as np
from fields_cases import Case
from reference import cost_of, reference_cost
from scipy.spatial import KDTree

import RegistrationUncertaintyLib as ru
from RegistrationUncertaintyLib.results.grid import Grid, Volume
from RegistrationUncertaintyLib.results.nrrd import write_nrrd
from RegistrationUncertaintyLib.results.phantom import make_phantom
from RegistrationUncertaintyLib.results.staging import staged_folder
from RegistrationUncertaintyLib.working.displacement import length
from RegistrationUncertaintyLib.working.resample import resample


def speed(options):
    """100 touching labels that fill a ball of 230 mm, in 256³ voxels of 1 mm."""
    case = _case(options.cache / "256", (256, 256, 256), (1, 1, 1))
    _measure(case, "--moving-labels", case.moving_labels)


def large(options):
    """100 labels, a dose and intensities in 512 × 512 × 276 voxels, and the probe."""
    case = _case(options.cache / "512", (276, 512, 512), (1.25, 0.75, 0.75))
    everything = [
        "--moving-labels",
        case.moving_labels,
        "--moving-dose",
        case.home / "dose.nrrd",
        "--intensity",
    ]
    result = _measure(case, *everything)
    seconds = []
    for point in np.random.default_rng(0).uniform(-100, 100, (50, 3)):
        start = time.perf_counter()
        ru.probe(result, point)
        seconds.append(time.perf_counter() - start)
    print(f"Probe: median {np.median(seconds):.3f} s, slowest of {len(seconds)} {max(seconds):.3f} s")


def _measure(case, *arguments):
    small = make_phantom(24, 5.0)
    inputs = {"moving_labels": small.moving_labels, "moving_dose": small.moving_dose}
    ru.propagate(ru.assess(small.fixed, small.moving, preset="quick"), **inputs, intensity=True)
    copy = case.home / "propagated"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(case.assessed("quick").path, copy)
    unit = reference_cost()
    cost = cost_of(sys.executable, "-m", "RegistrationUncertaintyLib", "propagate", copy, *arguments)
    for name, one in (("R", unit), ("propagate", cost)):
        print(f"{name}: {one.seconds:.1f} s, {one.cpu_seconds:.1f} s of CPU, {one.peak_gb:.2f} GB")
    print(f"{cost.seconds / unit.seconds:.2f} R")
    return copy


def _case(home, shape, spacing):
    """The demo's phantom with its local failure, enlarged."""
    if not home.exists():
        grid = Grid.axial(shape, spacing, (-(np.array(shape) - 1) * spacing / 2)[::-1])
        side = max(grid.spacing * shape)
        phantom = make_phantom(96, side / 96)
        with staged_folder(home) as staged:
            for name in ("fixed", "moving"):
                write_nrrd(staged / f"{name}.nrrd", Volume(resample(getattr(phantom, name), grid), grid))
            write_nrrd(staged / "transform.nrrd", phantom.registration)
            write_nrrd(staged / "dose.nrrd", phantom.moving_dose)
            write_nrrd(
                staged / "labels.nrrd", _parcels(grid, 0.45 * min(grid.spacing * shape)), compress=True
            )
    return Case(
        home, *(home / f"{name}.nrrd" for name in ("fixed", "moving", "transform", "labels", "labels"))
    )


def _parcels(grid, radius):
    """The cells around 100 random points in a ball, found on voxels twice as large."""
    points = grid.coarsened(2).points()
    inside = length(points) < radius
    labels = np.zeros(inside.shape, np.uint8)
    labels[inside] = 1 + KDTree(np.random.default_rng(0).choice(points[inside], 100)).query(points[inside])[1]
    return Volume(labels.repeat(2, 0).repeat(2, 1).repeat(2, 2), grid)
