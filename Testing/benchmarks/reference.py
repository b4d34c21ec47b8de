"""The unit of time R, and timing a command. Measure R in the same run as what is compared with it."""

import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import SimpleITK as sitk
from public import DATA, LUNG


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gb: float


def cost_of(*command):
    """Of a command in a fresh process. The peak is that of its resident memory, without its children's."""
    before, start, peak = os.times(), time.perf_counter(), 0
    with psutil.Popen([str(word) for word in command], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4]), peak / 1e9)


def reference_cost():
    """R is its ``seconds``: one run of elastix on the lung pair, after the linear transform."""
    fixed, moving = (sitk.ReadImage(LUNG / f"{role}.nrrd", sitk.sitkFloat32) for role in ("fixed", "moving"))
    aligned = sitk.Resample(moving, fixed, sitk.ReadTransform(LUNG / "transforms" / "linear.tfm"))
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch) / name for name in ("fixed.mha", "moving.mha")]
        for image, path in zip((fixed, aligned), paths, strict=True):
            sitk.WriteImage(image, path)
        parameters = DATA / "reference_registration.txt"
        return cost_of("elastix", "-f", paths[0], "-m", paths[1], "-p", parameters, "-out", scratch)
