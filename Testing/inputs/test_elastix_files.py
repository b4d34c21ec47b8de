"""elastix makes the chains, and transformix says where they take points."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from input_files import cropped, mapped, moved, restored, rigid_motion
from RegistrationUncertaintyLib.elastix.parameters import format_parameters, parameter_map
from RegistrationUncertaintyLib.inputs.elastix_files import parse_parameters, read_parameters
from RegistrationUncertaintyLib.inputs.images import to_sitk
from RegistrationUncertaintyLib.inputs.transforms import read_transform
from RegistrationUncertaintyLib.results.errors import InputError
from RegistrationUncertaintyLib.results.grid import Grid

GRID = Grid.axial((9, 9, 9))
SETTINGS = format_parameters(parameter_map("AffineTransform", GRID.shape, levels=1, iterations=5, seed=0))


def shift(path, by, link="NoInitialTransform", key="InitialTransformParametersFileName"):
    path.parent.mkdir(exist_ok=True, parents=True)
    stage = {"Transform": "TranslationTransform", "TransformParameters": [by, 0, 0], key: str(link)}
    path.write_text(format_parameters(stage), encoding="utf-8")
    return path


def total_shift(path):
    return read_transform(path, GRID, GRID).TransformPoint((0, 0, 0))[0]


@pytest.mark.parametrize(
    ("dimension", "stages", "extra"),
    [
        (3, ["Translation", "Euler", "Affine", "BSpline"], {}),
        (3, ["Euler", "RecursiveBSpline"], {"ComputeZYX": "true"}),
        (3, ["Euler", "BSpline"], {"HowToCombineTransforms": "Add"}),
        (3, ["Affine", "BSpline"], {"UseDirectionCosines": "false", "BSplineTransformSplineOrder": 2}),
        (3, ["BSpline"], {"BSplineTransformSplineOrder": 1}),
        (2, ["Translation", "Euler", "Affine", "BSpline"], {}),
        (2, ["Euler", "BSpline"], {"HowToCombineTransforms": "Add"}),
    ],
)
def test_a_moved_chain_maps_points_as_transformix_does(
    tmp_path, elastix_executable, phantom, dimension, stages, extra
):
    scans = [cropped(scan, np.s_[::2, 2:-2:2, ::2]) for scan in (phantom.fixed, phantom.moving)]
    if dimension == 3:
        scans = [moved(restored(scan, (0, 1, 2), (0, 1, 0)), rigid_motion(0)) for scan in scans]
    else:
        scans = [cropped(scan, np.s_[12:13, :, :]) for scan in scans]
    fixed, moving = (scan.grid for scan in scans)
    (folder := tmp_path / "run").mkdir()
    for scan, name in zip(scans, "fm", strict=True):
        sitk.WriteImage(to_sitk(scan) if dimension == 3 else to_sitk(scan)[:, :, 0], folder / f"{name}.mha")
    command = [elastix_executable, "-f", "f.mha", "-m", "m.mha", "-out", folder, "-threads", "1"]
    for stage in stages:
        settings = parameter_map(f"{stage}Transform", (9,), levels=1, iterations=8, seed=1, samples=300)
        settings |= {"FinalGridSpacingInPhysicalUnits": 40, "AutomaticScalesEstimation": "true"} | extra
        if stage == "Translation":
            settings["ASGDParameterEstimationMethod"] = "Original"
        (folder / f"{stage}.txt").write_text(format_parameters(settings))
        command += ["-p", f"{stage}.txt"]
    last = f"TransformParameters.{len(stages) - 1}.txt"
    indices = np.random.default_rng(0).integers(3, 19, (30, 3)) * [dimension == 3, 1, 1]
    np.savetxt(
        folder / "points.txt", indices[:, ::-1][:, :dimension], header="index\n30", comments="", fmt="%d"
    )
    transformix = [
        Path(elastix_executable).with_name("transformix"),
        "-def",
        "points.txt",
        "-out",
        ".",
        "-tp",
        last,
    ]
    for program in (command, transformix):
        subprocess.run(program, cwd=folder, check=True, capture_output=True)
    rows = re.findall(r"OutputPoint = \[(.*?)\]", (folder / "outputpoints.txt").read_text())
    expected = np.array([row.split() for row in rows], float)
    if "UseDirectionCosines" in extra:
        expected = moving.to_lps((expected - moving.origin)[:, ::-1] / moving.spacing)

    elsewhere = Path(shutil.move(folder, tmp_path / "déplacé 100%"))
    found = mapped(read_transform(elsewhere / last, fixed, moving), fixed.to_lps(indices))
    assert np.abs(found - fixed.to_lps(indices)).max() > 1
    # A sum of transforms is sampled on the working grid.
    tolerance = 0.05 if "HowToCombineTransforms" in extra else 1e-4
    np.testing.assert_allclose(found[:, :dimension], expected, atol=tolerance)


def test_a_similarity_maps_points_as_the_transformix_in_simpleitk_does(tmp_path):
    stage = {"Transform": "SimilarityTransform", "TransformParameters": [0.1, -0.2, 0.15, 1, 2, 3, 1.1]}
    stage |= {"NumberOfParameters": 7, "CenterOfRotationPoint": [4, 5, 6], "Size": [9] * 3, "Index": [0] * 3}
    stage |= {"Spacing": [1, 1, 1], "Origin": [0, 0, 0], "FixedImageDimension": 3, "MovingImageDimension": 3}
    stage |= {"Direction": np.eye(3).ravel().tolist()}
    (path := tmp_path / "similarity.txt").write_text(format_parameters(stage))
    transformix = sitk.TransformixImageFilter()
    transformix.SetTransformParameterMap(sitk.ReadParameterFile(str(path)))
    transformix.SetMovingImage(sitk.Image((9, 9, 9), sitk.sitkFloat32))
    transformix.SetOutputDirectory(str(tmp_path))
    transformix.ComputeDeformationFieldOn()
    transformix.Execute()
    expected = (GRID.points() + sitk.GetArrayFromImage(transformix.GetDeformationField())).reshape(-1, 3)
    found = mapped(read_transform(path, GRID, GRID), GRID.points().reshape(-1, 3))
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("key", ["InitialTransformParametersFileName", "InitialTransformParameterFileName"])
@pytest.mark.parametrize("folder", ["C:\\Users\\Zoë\\out\\", "/gone/out//", "./out/", ""])
def test_a_link_is_found_beside_its_file_however_it_was_written(tmp_path, key, folder):
    shift(tmp_path / "TransformParameters.0.txt", 1)
    assert (
        total_shift(
            shift(tmp_path / "TransformParameters.1.txt", 2, f"{folder}TransformParameters.0.txt", key)
        )
        == 3
    )


def test_a_copied_chain_ignores_a_later_run_in_its_old_folder(tmp_path):
    first = shift(tmp_path / "out" / "TransformParameters.0.txt", 1)
    shift(tmp_path / "out" / "TransformParameters.1.txt", 2, first)
    shutil.copytree(tmp_path / "out", tmp_path / "kept")
    shift(first, 100)
    assert total_shift(tmp_path / "kept" / "TransformParameters.1.txt") == 3


def test_a_chain_across_folders_is_not_confused_by_equal_names(tmp_path):
    shift(tmp_path / "affine" / "TransformParameters.0.txt", 1)
    shift(tmp_path / "affine" / "TransformParameters.1.txt", 2, "/old/affine/TransformParameters.0.txt")
    shift(tmp_path / "fine" / "TransformParameters.0.txt", 4, "/old/affine/TransformParameters.1.txt")
    last = shift(tmp_path / "fine" / "TransformParameters.1.txt", 8, "/old/fine/TransformParameters.0.txt")
    assert total_shift(last) == 15


def test_toml_and_linked_itk_files_are_read(tmp_path):
    sitk.WriteTransform(sitk.TranslationTransform(3, (1, 0, 0)), tmp_path / "start.tfm")
    (tmp_path / "a.toml").write_text('Transform = "File"\nTransformFileName = "/old/start.tfm"\n')
    assert total_shift(tmp_path / "a.toml") == 1
    assert total_shift(shift(tmp_path / "b.txt", 2, "a.toml")) == 3
    assert total_shift(shift(tmp_path / "c.txt", 2, "start.tfm")) == 3


def test_a_broken_chain_is_refused(tmp_path):
    (tmp_path / "settings.txt").write_text(SETTINGS)
    (tmp_path / "spline.txt").write_text('(Transform "SplineKernelTransform")')
    shift(tmp_path / "a.txt", 1, shift(tmp_path / "b.txt", 1, "a.txt"))
    shift(tmp_path / "orphan.txt", 1, "gone.txt")
    shift(tmp_path / "comma.txt", "1,5")
    (tmp_path / "cut.txt").write_text(shift(tmp_path / "cut.txt", 1).read_text()[:60])
    causes = {
        "settings": "not a result",
        "spline": "-def all",
        "a": "circle",
        "orphan": "missing",
        "comma": "3 numbers",
        "cut": "cut off",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            total_shift(tmp_path / f"{name}.txt")


def test_parameters_are_parsed_as_people_type_them():
    text = '// (No 1)\r\n\t( A\t1  -2.5e3 ) // "x" (y)\r\n(B "a b" "C://d (e)" "" 3)\n(C)'
    assert parse_parameters(text) == {"A": ["1", "-2.5e3"], "B": ["a b", "C://d (e)", "", "3"], "C": []}


def test_sound_settings_pass_with_a_byte_order_mark_and_a_latin_1_comment(tmp_path):
    (tmp_path / "p.txt").write_bytes(b"\xef\xbb\xbf// M\xfcller\n" + SETTINGS.encode())
    assert read_parameters(tmp_path / "p.txt") == parse_parameters(SETTINGS)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("(Optimizer ", "(Optimiser ", "names no Optimizer"),
        ("AffineTransform", "AfineTransform", "choose one of"),
        ("(RandomSeed 0)", "(RandomSeed 0", "line"),
        ("(RandomSeed 0)", "(RandomSeed)", "no value"),
        ("(RandomSeed 0)", "(ErodeMask 1)", "second time"),
        ("(RandomSeed 0)", "(TransformParameters 1 2 3)", "as the transform"),
        ("0.05", "0,05", "decimal points"),
        ("(NumberOfResolutions 1)", "(NumberOfResolutions 0)", "from 1 to"),
        ("(RandomSeed 0)", "(FinalGridSpacingInVoxels 8)\n(FinalGridSpacingInPhysicalUnits 8)", "both"),
    ],
)
def test_faulty_settings_are_refused_before_elastix_runs(tmp_path, old, new, cause):
    (tmp_path / "p.txt").write_text(SETTINGS.replace(old, new))
    with pytest.raises(InputError, match=cause):
        read_parameters(tmp_path / "p.txt")
