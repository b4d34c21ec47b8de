"""The scene logic beside the command: time, memory, the probe, and whether their maps agree.

    python Testing/benchmarks/scene_logic.py [lung] [ct] [--transform demons.nrrd] [--preset quick]

The command is timed as a whole process. The logic is timed from the call until the nodes are in the scene,
since Slicer has loaded itself and the volumes before. Its memory includes both.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import SimpleITK as sitk

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.public import DATA, LUNG
from mrml_scene import load_transform, load_volume, new_scene
from RegistrationUncertaintyLib.results.folder import Result
from RegistrationUncertaintyLib.results.grid import RAS_TO_LPS
from RegistrationUncertaintyLib.results.probe import nearest
from RegistrationUncertaintyLib.scene import AssessmentLogic
from RegistrationUncertaintyLib.scene.nodes import volume_of

CT_SIZE = (512, 512, 276)
PAIRS = {"lung": LUNG, "ct": DATA / "landmarks" / "lung_popi_10_60"}


def enlarged(source, target, seed):
    image = sitk.ReadImage(source, sitk.sitkFloat32)
    ratio = np.divide(image.GetSize(), CT_SIZE)
    image = sitk.Resample(
        image,
        CT_SIZE,
        outputOrigin=image.TransformContinuousIndexToPhysicalPoint(((ratio - 1) / 2).tolist()),
        outputSpacing=(ratio * image.GetSpacing()).tolist(),
        outputDirection=image.GetDirection(),
    )
    sitk.WriteImage(sitk.Cast(sitk.AdditiveGaussianNoise(image, 20, 0, seed), sitk.sitkInt16), target)
    return target


@contextmanager
def measured(rows, with_self):
    """Appends wall seconds, CPU seconds and the peak GB of the process tree."""
    ended, peak, own = threading.Event(), [0], psutil.Process()

    def watch():
        while not ended.wait(0.1):
            with suppress(psutil.Error):
                tree = own.children(recursive=True) + [own] * with_self
                peak.append(sum(process.memory_info().rss for process in tree))

    watcher = threading.Thread(target=watch)
    watcher.start()
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    try:
        yield
    finally:
        ended.set()
    rows.append((time.perf_counter() - wall, sum(os.times()[:4]) - cpu, max(peak) / 1e9))


def compare(name, tool, preset, repeats, folder):
    pair, output = PAIRS[name], folder / "result"
    scans = [pair / "fixed.nrrd", pair / "moving.nrrd"]
    if name == "ct":
        scans = [enlarged(path, folder / path.name, seed) for seed, path in enumerate(scans, 1)]
    path = pair / "transforms" / tool
    command = [sys.executable, "-m", "RegistrationUncertaintyLib", "assess", *scans, "--transform", path]
    command += ["--preset", preset, "-o", output, "--overwrite"]
    scene = new_scene()
    logic, transform = AssessmentLogic(scene), load_transform(scene, path)
    fixed, moving = (load_volume(scene, scan) for scan in scans)
    points = np.loadtxt(pair / "fixed_landmarks.csv", delimiter=",", skiprows=1)
    times, differences, probes = {"command": [], "scene logic": []}, {}, []
    for repeat in range(repeats):
        with measured(times["command"], with_self=False):
            subprocess.run(command, check=True, capture_output=True)
        under = repeat % 2 == 1
        moving.SetAndObserveTransformNodeID(transform.GetID() if under else None)
        with measured(times["scene logic"], with_self=True):
            result = logic.assess(fixed, moving, transform, preset=preset)
        ours = nearest(volume_of(result.predictedErrorVolume), points)
        differences[under] = np.abs(ours - nearest(Result(output).predicted_error, points)).max()
        for point in points[:5] * RAS_TO_LPS:
            start = time.perf_counter()
            logic.probe(result, point)
            probes.append(time.perf_counter() - start)
        logic.remove(result)
        del result

    print(f"{name}, {tool}, {preset}: medians of {repeats}")
    medians = {caller: np.median(rows, axis=0) for caller, rows in times.items()}
    for caller, (wall, cpu, memory) in medians.items():
        print(f"  {caller:12} {wall:6.2f} s {cpu:6.2f} CPU s {memory:5.2f} GB")
    print("  ratio        {:6.2f}   {:6.2f}".format(*medians["scene logic"] / medians["command"]))
    print(f"  slowest probe {max(probes):.3f} s")
    for under, mm in differences.items():
        print(f"  largest landmark difference, moving {'under' if under else 'not under'} T: {mm:.4f} mm")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pairs", nargs="*", default=list(PAIRS), help="lung, ct")
    parser.add_argument("--transform", default="elastix_10mm.h5", help="one of the pair's frozen ones")
    parser.add_argument("--preset", default="quick")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.pairs:
        with tempfile.TemporaryDirectory() as folder:
            compare(name, arguments.transform, arguments.preset, arguments.repeats, Path(folder))
