"""Volumes stored in other ways, and files as other programs write them. None of it uses the readers."""

import nibabel
import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, RTDoseStorage, generate_uid
from scipy.spatial.transform import Rotation

from RegistrationUncertaintyLib.results.grid import Grid, Volume

FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])


def rigid_motion(seed):
    rng = np.random.default_rng(seed)
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(rng.normal(size=3)).as_matrix()
    matrix[:3, 3] = rng.uniform(-300, 300, 3)
    return matrix


def moved(volume, matrix):
    """The same anatomy elsewhere in space. Vectors turn with it."""
    array = volume.array @ matrix[:3, :3].T.astype(np.float32) if volume.array.ndim == 4 else volume.array
    return Volume(array, Grid(volume.grid.shape, matrix @ volume.grid.affine))


def cropped(volume, box):
    return Volume(np.ascontiguousarray(volume.array[box]), volume.grid.crop(box))


def restored(volume, order, flips):
    """The same voxels at the same places, with the array's axes permuted and reversed."""
    grid = Grid.from_axes(np.take(volume.grid.shape, order), volume.grid.axes[:, order], volume.grid.origin)
    array = volume.array.transpose(*order, *range(3, volume.array.ndim))
    return cropped(Volume(array, grid), tuple(slice(None, None, -1 if flip else 1) for flip in flips))


def oblique_scan(shape=(9, 12, 14), seed=0):
    values = np.random.default_rng(seed).integers(0, 100, shape).astype(np.float32)
    return moved(Volume(values, Grid.axial(shape, (4.5, 1.25, 0.75))), rigid_motion(seed))


def tilted(volume):
    """Slices that advance as they do under a gantry tilted by 20°."""
    axes = volume.grid.axes.copy()
    axes[:, 0] += np.tan(np.radians(20)) * axes[:, 1] * volume.grid.spacing[0] / volume.grid.spacing[1]
    return Volume(volume.array, Grid.from_axes(volume.grid.shape, axes, volume.grid.origin))


def assert_same(found, expected):
    np.testing.assert_allclose(found.array, expected.array, atol=1e-3)
    np.testing.assert_allclose(found.grid.points(), expected.grid.points(), atol=1e-3)


def mapped(transform, points):
    return np.array([transform.TransformPoint(point) for point in np.asarray(points, float).tolist()])


def ras_affine(grid):
    """NIfTI's matrix, from (column, row, slice) to RAS."""
    return FLIP @ grid.affine[:, [2, 1, 0, 3]]


def write_nifti(path, volume, intent=(0, (), ""), five_axes=False, kind=nibabel.Nifti1Image, qform=False):
    array = volume.array.swapaxes(0, 2)
    image = kind(array[:, :, :, None] if five_axes else array, ras_affine(volume.grid))
    if qform:
        image.set_qform(image.affine, 1)
    image.header["intent_code"], parameters, image.header["intent_name"] = intent
    image.header["intent_p1"] = parameters[0] if parameters else 0
    nibabel.save(image, path)
    return path


def write_itk(path, image, compress=False):
    sitk.WriteImage(image, path, compress)
    return path


def _numbers(values):
    return [f"{value:.6f}" for value in np.ravel(values)]


def _dicom(storage, modality, series, grid, index, pixels):
    data = pydicom.Dataset()
    data.file_meta = pydicom.dataset.FileMetaDataset()
    data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    data.SOPClassUID, data.Modality, data.SeriesInstanceUID = storage, modality, series
    data.SOPInstanceUID = generate_uid(entropy_srcs=[series, str(index)])
    data.ImagePositionPatient = _numbers(grid.to_lps([index, 0, 0]))
    data.ImageOrientationPatient = _numbers((grid.axes / grid.spacing).T[:0:-1])
    data.PixelSpacing = _numbers(grid.spacing[1:])
    data.set_pixel_data(pixels.astype(np.uint16), "MONOCHROME2", 16, generate_instance_uid=False)
    return data


def write_dicom_series(folder, volume, series="1.2.3", prefix=""):
    """Whole numbers from -1024, with shuffled file names and a rescaling that differs between slices."""
    folder.mkdir(exist_ok=True)
    paths = []
    for index, number in enumerate(np.random.default_rng(0).permutation(len(volume.array))):
        slope = 0.5 if index % 2 else 1
        data = _dicom(CTImageStorage, "CT", series, volume.grid, index, (volume.array[index] + 1024) / slope)
        data.RescaleSlope, data.RescaleIntercept = slope, -1024
        paths.append(folder / f"{prefix}IM{number}")
        data.save_as(paths[-1], enforce_file_format=True)
    return paths


def write_rt_dose(path, volume, offsets):
    data = _dicom(RTDoseStorage, "RTDOSE", "1.2.4", volume.grid, 0, volume.array * 8)
    data.DoseGridScaling, data.GridFrameOffsetVector = 1 / 8, _numbers(offsets)
    data.FrameIncrementPointer = 0x3004000C
    data.save_as(path, enforce_file_format=True)
    return path
