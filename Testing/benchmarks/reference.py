"""The unit of time R, and timing a command. Measure R in the same run as what is compared with it."""

import os
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import SimpleITK as sitk
from public import DATA, LUNG

REFERENCE = DATA / "reference_registration.txt"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gb: float
    output: str


def cost_of(*command, **environment):
    """Of a command in a fresh process. The peak is that of the resident memory of its whole process tree."""
    ended, peaks = threading.Event(), [0]

    def watch():
        while not ended.wait(0.1):
            with suppress(psutil.Error):
                peaks.append(sum(one.memory_info().rss for one in psutil.Process().children(recursive=True)))

    threading.Thread(target=watch).start()
    # Installed packages have their bytecode.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | environment
    before, start = os.times(), time.perf_counter()
    try:
        output = subprocess.check_output([str(word) for word in command], text=True, env=environment)
    finally:
        ended.set()
    return Cost(
        time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4]), max(peaks) / 1e9, output
    )


def write_aligned_lung(folder):
    """The paths of the lung pair's fixed image, and of its moving image after the linear transform."""
    fixed, moving = (sitk.ReadImage(LUNG / f"{role}.nrrd", sitk.sitkFloat32) for role in ("fixed", "moving"))
    aligned = sitk.Resample(moving, fixed, sitk.ReadTransform(LUNG / "transforms" / "linear.tfm"))
    paths = [Path(folder) / name for name in ("fixed.mha", "moving.mha")]
    for image, path in zip((fixed, aligned), paths, strict=True):
        sitk.WriteImage(image, path)
    return paths


def reference_cost():
    """R is its ``seconds``: one run of elastix on the lung pair, after the linear transform."""
    with tempfile.TemporaryDirectory() as scratch:
        fixed, moving = write_aligned_lung(scratch)
        return cost_of("elastix", "-f", fixed, "-m", moving, "-p", REFERENCE, "-out", scratch)
