"""The speed benchmark's inputs: for each size a folder with every file that a feature needs."""

import shutil

import numpy as np
import SimpleITK as sitk
from public import DATA, LUNG

from RegistrationUncertaintyLib.inputs.images import read_scan, to_sitk
from RegistrationUncertaintyLib.results.grid import Volume
from RegistrationUncertaintyLib.results.phantom import make_phantom
from RegistrationUncertaintyLib.working.resample import resample

POPI = DATA / "landmarks" / "lung_popi_10_60"
SHAPES = {
    "small": (45, 59, 53),
    "lung": None,
    "brain": (181, 217, 181),
    "tenth": (128, 238, 238),
    "ct": (276, 512, 512),
}
"""``tenth`` is ``ct`` with a tenth of its voxels."""


def write_inputs(size, folder):
    folder.mkdir(parents=True)
    rng, shape, pair = np.random.default_rng(0), SHAPES[size], LUNG if size == "lung" else POPI
    if size in ("small", "brain"):
        phantom = make_phantom(96, 2.0 if size == "brain" else 1.3)
        scans, grid = (phantom.fixed, phantom.moving), phantom.fixed.grid.resized(shape)
        transform = sitk.BSplineTransformInitializer(to_sitk(phantom.fixed), [12] * 3)
        transform.SetParameters(rng.normal(0, 2, transform.GetNumberOfParameters()))
        sitk.WriteTransform(transform, folder / "transform.h5")
    else:
        scans = [read_scan(pair / f"{role}.nrrd", role) for role in ("fixed", "moving")]
        grid = scans[1].grid.resized(shape or scans[1].grid.shape)
        shutil.copyfile(pair / "transforms" / "elastix_10mm.h5", folder / "transform.h5")
    for role, scan in zip(("fixed", "moving"), scans, strict=True):
        if shape:
            voxels = resample(scan, grid) + 20 * rng.standard_normal(shape, np.float32)
            sitk.WriteImage(to_sitk(Volume(voxels.astype(np.int16), grid)), folder / f"{role}.nrrd")
        else:
            shutil.copyfile(pair / f"{role}.nrrd", folder / f"{role}.nrrd")

    labels, lines = np.zeros(grid.shape, np.uint8), np.ogrid[tuple(slice(n) for n in grid.shape)]
    for label, centre in enumerate(rng.uniform(0.3, 0.7, (10, 3)), 1):
        z, y, x = (
            (line / n - c).astype(np.float32) ** 2
            for line, n, c in zip(lines, grid.shape, centre, strict=True)
        )
        labels[z + y + x < 0.1**2] = label
    sitk.WriteImage(to_sitk(Volume(labels, grid)), folder / "labels.nrrd", True)
    coarse = grid.resized((70, 90, 90))
    dose = 60 * np.exp(-np.sum((coarse.points() - grid.centre) ** 2, axis=-1) / 60**2)
    sitk.WriteImage(to_sitk(Volume(dose.astype(np.float32), coarse)), folder / "dose.nrrd")
    points = grid.to_lps(rng.uniform(0.3, 0.7, (1000, 3)) * grid.shape)
    np.savetxt(folder / "points.csv", points, delimiter=",", header="x,y,z", comments="")
    rows = [f"case{n},fixed.nrrd,moving.nrrd,transform.h5" for n in range(4)]
    (folder / "cohort.csv").write_text("\n".join(["id,fixed,moving,transform", *rows]))
