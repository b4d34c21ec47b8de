"""One registration problem as other scanners and programs would have stored it.

Each kind turns a clean problem into another with the same true error, and writes files to a folder where
the format matters. The tests apply them to a phantom, and ``benchmarks/inputs.py`` to a real pair.
"""

import shutil
import tempfile
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

import RegistrationUncertaintyLib as ru
from input_files import (
    cropped,
    moved,
    restored,
    rigid_motion,
    tilted,
    write_dicom_series,
    write_itk,
    write_nifti,
)
from RegistrationUncertaintyLib.inputs.images import to_sitk
from RegistrationUncertaintyLib.results.grid import Grid, Volume


@dataclass(frozen=True)
class Problem:
    """Scans in HU and a displacement field, as volumes or files, and landmarks in the fixed scan."""

    fixed: object
    moving: object
    transform: object
    points: np.ndarray

    def predicted(self, preset="quick", **options):
        """The predicted error at the landmarks, in mm."""
        result = ru.assess(self.fixed, self.moving, self.transform, preset=preset, **options)
        return values_at(result.predicted_error, self.points)

    def with_scans(self, change):
        return replace(self, fixed=change(self.fixed), moving=change(self.moving))

    def moved(self, matrix):
        volumes = (moved(volume, matrix) for volume in (self.fixed, self.moving, self.transform))
        return Problem(*volumes, self.points @ matrix[:3, :3].T + matrix[:3, 3])


def values_at(volume, points, order=1):
    indices = np.moveaxis(volume.grid.to_index(points), -1, 0)
    return ndimage.map_coordinates(volume.array, indices, np.float32, order=order, mode="nearest")


def regridded(volume, axes):
    """The scan on a grid with these axes that covers its field of view, with air around it."""
    span = np.ptp(volume.grid.corners() @ np.linalg.inv(axes).T, axis=0)
    shape = np.ceil(span - 1e-6).astype(int)
    grid = Grid.from_axes(shape, axes, volume.grid.centre - axes @ (shape - 1) / 2)
    points = grid.points()
    return Volume(np.where(volume.grid.contains(points), values_at(volume, points, 3), -1000), grid)


def permuted_and_flipped_axes(problem, folder):
    fixed, moving = (
        restored(problem.fixed, (2, 0, 1), (1, 0, 1)),
        restored(problem.moving, (1, 2, 0), (0, 1, 1)),
    )
    return replace(problem, fixed=fixed, moving=moving)


def left_handed_axes(problem, folder):
    return problem.with_scans(lambda scan: restored(scan, (0, 1, 2), (1, 0, 0)))


def oblique_axes(problem, folder):
    return problem.moved(rigid_motion(1))


def resampled_obliquely(problem, folder):
    cos, sin = np.cos(0.25), np.sin(0.25)
    turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    return problem.with_scans(lambda scan: regridded(scan, turn @ scan.grid.axes))


def thick_slices(problem, folder):
    def thickened(scan):
        scan = cropped(scan, np.s_[: len(scan.array) // 2 * 2, :, :])
        shape = (len(scan.array) // 2, *scan.grid.shape[1:])
        return Volume(scan.array.reshape(shape[0], 2, *shape[1:]).mean(axis=1), scan.grid.resized(shape))

    return problem.with_scans(thickened)


def moving_on_another_grid(problem, folder):
    return replace(problem, moving=regridded(problem.moving, problem.moving.grid.axes * [0.8, 1.15, 0.9]))


def other_fields_of_view(problem, folder):
    moving = problem.moving
    grid = Grid.from_axes(np.add(moving.grid.shape, 12), moving.grid.axes, moving.grid.to_lps([-3] * 3))
    wider = Volume(np.pad(moving.array, (3, 9), constant_values=-1000), grid)
    return replace(problem, fixed=cropped(problem.fixed, np.s_[2:, :-3, 1:-1]), moving=wider)


def tilted_gantry_in_dicom(problem, folder):
    for role, scan in {"fixed": problem.fixed, "moving": problem.moving}.items():
        scan = regridded(scan, tilted(scan).grid.axes)
        write_dicom_series(folder / role, Volume(np.rint(scan.array).clip(-1024), scan.grid))
    return replace(problem, fixed=folder / "fixed", moving=folder / "moving")


def other_formats_and_pixel_types(problem, folder):
    fixed = Volume(np.rint(problem.fixed.array).astype(np.int16)[..., None], problem.fixed.grid)
    moving = Volume(np.rint(problem.moving.array + 1024).clip(0).astype(np.uint16), problem.moving.grid)
    # ITK crashes when it writes such a header into a folder with a % in its name.
    with tempfile.TemporaryDirectory() as plain:
        write_itk(f"{plain}/scan.mhd", to_sitk(moving))
        shutil.copytree(plain, folder / "moving")
    return Problem(
        write_nifti(folder / "fixed.nii.gz", fixed),
        folder / "moving" / "scan.mhd",
        write_itk(folder / "warp.nii", to_sitk(problem.transform)),
        problem.points,
    )


def rescaled_intensities(problem, folder):
    as_bytes = sitk.Cast(sitk.RescaleIntensity(to_sitk(problem.fixed)), sitk.sitkUInt8)
    return replace(
        problem, fixed=as_bytes, moving=Volume(problem.moving.array * 1e-5 + 3, problem.moving.grid)
    )


def padding_at_minus_3024(problem, folder):
    def padded(scan):
        grid = Grid.from_axes(
            np.add(scan.grid.shape, [0, 12, 12]), scan.grid.axes, scan.grid.to_lps([0, -6, -6])
        )
        return Volume(np.pad(scan.array, [(0, 0), (6, 6), (6, 6)], constant_values=-3024), grid)

    return problem.with_scans(padded)


def stray_voxels(problem, folder):
    rng = np.random.default_rng(0)

    def spoilt(scan):
        array = scan.array.astype(np.float32)
        array.flat[rng.choice(array.size, 40)] = [np.nan, np.inf, -np.inf, 1e6, -1e9] * 8
        return Volume(array, scan.grid)

    return problem.with_scans(spoilt)


KINDS = [
    permuted_and_flipped_axes,
    left_handed_axes,
    oblique_axes,
    resampled_obliquely,
    thick_slices,
    moving_on_another_grid,
    other_fields_of_view,
    tilted_gantry_in_dicom,
    other_formats_and_pixel_types,
    rescaled_intensities,
    padding_at_minus_3024,
    stray_voxels,
]
