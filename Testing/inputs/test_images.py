import gzip
import locale
import os
import subprocess
import sys

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from input_files import (
    assert_same,
    cropped,
    oblique_scan,
    ras_affine,
    restored,
    rigid_motion,
    tilted,
    write_dicom_series,
    write_itk,
    write_nifti,
    write_rt_dose,
)
from RegistrationUncertaintyLib.inputs.images import read_dose, read_mask, read_scan, to_sitk
from RegistrationUncertaintyLib.results.errors import InputError
from RegistrationUncertaintyLib.results.grid import Grid, Volume
from RegistrationUncertaintyLib.results.nrrd import write_nrrd

SCAN = oblique_scan()
SUFFIXES = [".nrrd", ".nhdr", ".nii", ".nii.gz", ".hdr", ".mha", ".mhd"]


def read(source):
    return read_scan(source, "fixed")


def refusal(source, reader=read):
    with pytest.raises(InputError) as caught:
        reader(source)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_simpleitk_and_the_grid_agree_on_where_a_voxel_is():
    image = to_sitk(SCAN)
    assert image[3, 2, 1] == SCAN.array[1, 2, 3]
    np.testing.assert_allclose(image.TransformIndexToPhysicalPoint((3, 2, 1)), SCAN.grid.to_lps([1, 2, 3]))
    assert_same(read(image), SCAN)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("order", "flips"), [((0, 1, 2), (0, 0, 0)), ((2, 0, 1), (1, 0, 0))])
def test_every_format_keeps_oblique_and_left_handed_axes(tmp_path, suffix, order, flips):
    volume = restored(SCAN, order, flips)
    assert_same(read(write_itk(tmp_path / f"scan{suffix}", to_sitk(volume))), volume)


@pytest.mark.parametrize("suffix", [".nrrd", ".nii.gz", ".mha"])
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "u8", "f8"])
def test_any_pixel_type_is_read_from_any_path(tmp_path, suffix, dtype):
    path = write_itk(tmp_path / f"scan{suffix}", to_sitk(Volume(SCAN.array.astype(dtype), SCAN.grid)), True)
    (tmp_path / "Müller %s 患者").mkdir()
    found = read(path.rename(tmp_path / "Müller %s 患者" / f"100%n é{suffix.upper()}"))
    assert_same(found, SCAN)
    assert found.array.dtype == np.float32 and found.array.flags.writeable and found.array.flags.c_contiguous


@pytest.mark.parametrize("suffix", [".nrrd", ".nii", ".mha"])
def test_a_fourth_axis_of_length_one_is_dropped_and_a_longer_one_refused(tmp_path, suffix):
    assert_same(read(write_itk(tmp_path / f"a{suffix}", sitk.JoinSeries([to_sitk(SCAN)]))), SCAN)
    assert "4D" in refusal(write_itk(tmp_path / f"b{suffix}", sitk.JoinSeries([to_sitk(SCAN)] * 2)))


@pytest.mark.parametrize("suffix", [".nrrd", ".nii", ".mha", ".png"])
def test_a_2d_image_is_one_slice(tmp_path, suffix):
    image = sitk.GetImageFromArray(SCAN.array[0].astype(np.uint8))
    image.SetSpacing((0.5, 2.0))
    found = read(write_itk(tmp_path / f"slice{suffix}", image))
    assert_same(found, Volume(SCAN.array[:1], Grid.axial((1, 12, 14), (1, 2.0, 0.5))))


@pytest.mark.parametrize("qform", [False, True])
def test_a_gantry_tilt_survives_nifti(tmp_path, qform):
    assert_same(read(write_nifti(tmp_path / "tilt.nii", tilted(SCAN), qform=qform)), tilted(SCAN))


def test_nifti_2_and_scaled_nifti_are_read(tmp_path):
    assert_same(read(write_nifti(tmp_path / "two.nii", SCAN, kind=nibabel.Nifti2Image)), SCAN)
    image = nibabel.Nifti1Image((SCAN.array.T * 2 + 20).astype(np.int16), ras_affine(SCAN.grid))
    image.header.set_slope_inter(0.5, -10)
    nibabel.save(image, tmp_path / "scaled.nii")
    assert_same(read(tmp_path / "scaled.nii"), SCAN)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image, nibabel.Nifti1Pair])
def test_big_endian_nifti_with_only_a_qform_is_read(tmp_path, kind):
    scan = restored(SCAN, (0, 1, 2), (1, 0, 0))
    image = kind(scan.array.swapaxes(0, 2).astype(">f4"), None, kind.header_class(endianness=">"))
    image.set_qform(ras_affine(scan.grid), 1)
    nibabel.save(image, tmp_path / ("a.img.gz" if kind is nibabel.Nifti1Pair else "a.nii"))
    for path in tmp_path.iterdir():
        assert_same(read(path), scan)


@pytest.mark.parametrize("code", [1, 2, 4])
def test_a_nifti_whose_two_matrices_differ_lies_where_itk_puts_it(tmp_path, code):
    image = nibabel.Nifti1Image(SCAN.array.T, None)
    image.set_qform(ras_affine(SCAN.grid), 1)
    image.set_sform(rigid_motion(5) @ ras_affine(SCAN.grid), code)
    nibabel.save(image, tmp_path / "scan.nii")
    assert_same(read(tmp_path / "scan.nii"), read(sitk.ReadImage(tmp_path / "scan.nii")))


@pytest.mark.parametrize("volume", [SCAN, tilted(SCAN)])
def test_a_dicom_series_keeps_its_order_rescaling_and_tilt(tmp_path, volume):
    write_dicom_series(tmp_path / "série 1 %s", volume)
    (tmp_path / "série 1 %s" / "notes.txt").write_text("not an image")
    assert_same(read(tmp_path / "série 1 %s"), volume)


def test_an_ambiguous_or_incomplete_dicom_folder_is_refused(tmp_path, capfd):
    assert "without DICOM" in refusal(tmp_path)
    files = write_dicom_series(tmp_path, SCAN)
    assert "name its folder" in refusal(files[0])
    for series, cause in [("1.2.9", "2 DICOM series"), ("1.2.3", "several slices at one position")]:
        others = write_dicom_series(tmp_path, SCAN, series, prefix="second")
        assert cause in refusal(tmp_path)
    for file in others:
        file.unlink()
    for index, kept in [(4, -50), (8, -50), (8, 300)]:
        whole = files[index].read_bytes()
        files[index].write_bytes(whole[:kept])
        assert "cut off" in refusal(tmp_path)
        files[index].write_bytes(whole)
    files[4].unlink()
    assert "missing" in refusal(tmp_path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("length", [140, 300, 700, -1])
def test_a_series_whose_last_slice_is_cut_off_is_refused(tmp_path, length):
    last = write_dicom_series(tmp_path, SCAN)[-1]
    last.write_bytes(last.read_bytes()[:length])
    assert "cut off" in refusal(tmp_path)


@pytest.mark.parametrize("sense", [1, -1])
def test_an_rt_dose_is_scaled_and_placed_by_its_frame_offsets(tmp_path, sense):
    dose = cropped(Volume(SCAN.array / 8, SCAN.grid), np.s_[::sense, :, :])
    offsets = sense * 4.5 * np.arange(9)
    assert_same(read_dose(write_rt_dose(tmp_path / "dose.dcm", dose, offsets)), dose)
    assert_same(read_dose(tmp_path), dose)
    np.testing.assert_allclose(read_dose(sitk.ReadImage(tmp_path / "dose.dcm")).array, dose.array)
    os.truncate(tmp_path / "dose.dcm", 2000)
    assert "undamaged DICOM" in refusal(tmp_path / "dose.dcm", read_dose)
    offsets[-1] *= 1.1
    assert "unevenly" in refusal(write_rt_dose(tmp_path / "dose.dcm", dose, offsets), read_dose)


@pytest.mark.parametrize("suffix", [".nrrd", ".nii"])
def test_a_dose_keeps_its_peaks_and_its_unknown_voxels(tmp_path, suffix):
    dose = Volume(SCAN.array.copy(), SCAN.grid)
    dose.array[1, 1, 1:3] = np.nan, 1e5
    assert_same(read_dose(write_itk(tmp_path / f"dose{suffix}", to_sitk(dose))), dose)


def test_a_mask_may_be_labels_probabilities_or_layers_but_not_empty(tmp_path):
    inside = SCAN.array > 50
    for values in (inside, inside * np.uint8(255), inside * SCAN.array, np.where(inside, 0.9, 1e-3)):
        assert np.array_equal(read_mask(Volume(values, SCAN.grid)).array, inside)
    layers = np.stack([inside & (SCAN.array < 80), SCAN.array > 70], axis=-1)
    write_nrrd(tmp_path / "mask.seg.nrrd", Volume(layers, SCAN.grid), keys={"Segment0_ID": "a"})
    assert np.array_equal(read_mask(tmp_path / "mask.seg.nrrd").array, inside)
    assert "is empty" in refusal(Volume(inside & False, SCAN.grid), read_mask)


@pytest.mark.parametrize("suffix", [".nrrd", ".nii", ".mha"])
def test_colour_images_are_refused(tmp_path, suffix):
    colour = to_sitk(Volume(np.stack([SCAN.array.astype(np.uint8)] * 3, axis=-1), SCAN.grid))
    assert "colour" in refusal(write_itk(tmp_path / f"rgb{suffix}", colour))


@pytest.mark.parametrize("suffix", [".nrrd", ".nii", ".nii.gz", ".mha"])
@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("share", [0.02, 0.5, 0.97])
def test_a_cut_off_file_is_refused_without_other_output(tmp_path, capfd, suffix, compress, share):
    path = write_itk(tmp_path / f"scan{suffix}", to_sitk(SCAN), compress)
    os.truncate(path, int(share * path.stat().st_size))
    assert "cut off" in refusal(path)
    assert capfd.readouterr() == ("", "")


def test_what_is_no_image_is_refused_by_name(tmp_path):
    (tmp_path / "empty.nrrd").touch()
    (tmp_path / "notes.txt").write_text("text")
    nibabel.save(nibabel.AnalyzeImage(SCAN.array, np.eye(4)), tmp_path / "old.hdr")
    assert "does not exist" in refusal(tmp_path / "missing.nrrd")
    assert "is empty" in refusal(tmp_path / "empty.nrrd")
    assert "give NRRD" in refusal(tmp_path / "notes.txt")
    assert "Analyze" in refusal(tmp_path / "old.hdr")
    assert "ndarray" in refusal(SCAN.array)
    assert "only 14 × 1 × 1 voxels" in refusal(cropped(SCAN, np.s_[:1, :1, :]))
    assert "parallel axes" in refusal(Volume(SCAN.array, Grid.from_axes(SCAN.grid.shape, np.ones((3, 3)), 0)))


def test_headers_that_itk_would_misread_are_refused(tmp_path):
    write_nrrd(tmp_path / "a.nrrd", SCAN)
    whole = (tmp_path / "a.nrrd").read_bytes()
    (tmp_path / "a.nrrd").write_bytes(whole.replace(b"kinds", b'space units: "um" "um" "um"\nkinds'))
    assert "measured in um" in refusal(tmp_path / "a.nrrd")
    whole = write_nifti(tmp_path / "a.nii", SCAN).read_bytes()
    (tmp_path / "a.nii").write_bytes(whole[:304] + np.float32(np.inf).tobytes() + whole[308:])
    assert "damaged" in refusal(tmp_path / "a.nii")
    header = write_itk(tmp_path / "a.mhd", to_sitk(SCAN))
    header.write_text(header.read_text().replace("a.raw", "50%s.raw"))
    assert "save it as .mha" in refusal(header)


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_oversized_images_are_refused_from_their_headers_under_a_memory_cap(tmp_path):
    (tmp_path / "a.nrrd").write_text(
        "NRRD0004\ntype: float\ndimension: 3\nsizes: 4000 4000 4000\nendian: little\nencoding: gzip\n\nx"
    )
    (tmp_path / "a.mha").write_text(
        "NDims = 3\nDimSize = 4000 4000 4000\nElementType = MET_FLOAT\nElementDataFile = LOCAL\n"
    )
    header = nibabel.Nifti1Header()
    header.set_data_shape((4000, 4000, 4000))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4))
    # Within the limit and plausibly packed, but beyond the cap.
    header.set_data_shape((1000, 1000, 1000))
    (tmp_path / "b.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(2**20), 0))
    script = """
import resource, sys
from RegistrationUncertaintyLib.inputs.images import InputError, read_scan
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for path in sys.argv[1:]:
    try:
        read_scan(path, "fixed")
    except InputError as error:
        print(error)
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    output = subprocess.check_output([sys.executable, "-c", script, *tmp_path.iterdir()], env=environment)
    assert output.count(b"over the limit") == 3
    assert output.count(b"more memory than is free") == 1


@pytest.mark.usefixtures("decimal_comma")
def test_a_decimal_comma_locale_changes_nothing_and_is_left_as_it_was(tmp_path):
    write_nrrd(tmp_path / "scan.nrrd", SCAN)
    write_dicom_series(tmp_path / "dicom", SCAN)
    for source in (tmp_path / "scan.nrrd", write_nifti(tmp_path / "scan.nii", SCAN), tmp_path / "dicom"):
        assert_same(read(source), SCAN)
    assert locale.localeconv()["decimal_point"] == ","
