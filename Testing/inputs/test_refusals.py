"""Bad input, as the command line answers it: status 2, one line, no long work and nothing written."""

import json
import shutil
from contextlib import nullcontext

import numpy as np
import pytest
import SimpleITK as sitk

from input_files import moved, write_dicom_series, write_itk, write_nifti
from RegistrationUncertaintyLib.cli import main, program
from RegistrationUncertaintyLib.forest.model import BUNDLED
from RegistrationUncertaintyLib.inputs.images import to_sitk
from RegistrationUncertaintyLib.results.grid import Grid, Volume
from RegistrationUncertaintyLib.results.nrrd import write_nrrd
from RegistrationUncertaintyLib.results.phantom import make_phantom


def with_header(path, change):
    with np.load(BUNDLED / "quick.npz") as model:
        header = json.loads(model["header"].tobytes())
        change(header)
        np.savez(path, **dict(model) | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, small = tmp_path_factory.mktemp("bad"), make_phantom(16)
    scan, grid = small.fixed, small.fixed.grid
    far = np.eye(4)
    far[0, 3] = 38
    volumes = {
        "scan": scan,
        "constant": Volume(np.full(grid.shape, 7, np.int16), grid),
        "zeros": Volume(np.zeros(grid.shape, np.uint8), grid),
        "aside": moved(scan, far),
        "far": moved(scan, far @ far),
        "micrometres": moved(scan, np.diag([300, 300, 300, 1])),
        "metres": moved(scan, np.diag([1e-3, 1e-3, 1e-3, 1])),
    }
    for name, volume in volumes.items():
        write_nrrd(folder / f"{name}.nrrd", volume)
    write_itk(
        folder / "rgb.mha",
        to_sitk(Volume(np.stack([scan.array.clip(0, 255)] * 3, -1).astype(np.uint8), grid)),
    )
    write_nifti(folder / "phases.nii.gz", Volume(np.stack([scan.array] * 4, -1), grid))
    write_nifti(folder / "fnirt.nii.gz", small.truth)
    sitk.WriteTransform(sitk.TranslationTransform(3, (0, 500, 0)), folder / "away.tfm")
    write_nifti(folder / "scan.nii.gz", scan)
    shutil.copy(BUNDLED / "quick.npz", folder)
    for name in ("scan.nrrd", "scan.nii.gz", "away.tfm", "quick.npz"):
        whole = (folder / name).read_bytes()
        (folder / f"cut-{name}").write_bytes(whole[: len(whole) * 3 // 4])
    (folder / "huge.mha").write_text(
        "NDims = 3\nDimSize = 2000 2000 2000\nElementType = MET_FLOAT\nElementDataFile = LOCAL\n"
    )
    (folder / "hollow.mha").write_text((folder / "huge.mha").read_text().replace("2000", "1000"))
    whole = Volume(np.rint(scan.array), Grid.axial(grid.shape))
    write_dicom_series(folder / "gap", whole)[7].unlink()
    write_dicom_series(folder / "two", whole)
    write_dicom_series(folder / "two", whole, "1.2.9", "other")
    with_header(folder / "newer.npz", lambda header: header.update(format_version=99))
    with_header(folder / "untold.npz", lambda header: header.update(training={}))
    with_header(folder / "endless.npz", lambda header: header["calibration"].update(widening=np.inf))
    return folder


@pytest.fixture
def refusal(capfd, monkeypatch):
    def run(*arguments):
        stages = set()
        monkeypatch.setattr(program, "_progress_bar", lambda: nullcontext(lambda stage, _: stages.add(stage)))
        status, (printed, line) = main(list(map(str, arguments))), capfd.readouterr()
        assert (status, printed, line.count("\n")) == (2, "", 1), line
        assert "; " in line, "a remedy follows the cause"
        return line, stages

    return run


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("constant.nrrd scan.nrrd", "fixed image constant.nrrd is constant"),
        ("scan.nrrd constant.nrrd --register", "moving image constant.nrrd is constant"),
        ("rgb.mha scan.nrrd", "colour"),
        ("scan.nrrd phases.nii.gz", "is 4D"),
        ("scan.nrrd scan.nrrd --fixed-mask zeros.nrrd", "is empty"),
        ("scan.nrrd scan.nrrd --fixed-mask far.nrrd --register", "mask covers nothing"),
        ("scan.nrrd aside.nrrd", "overlap by only"),
        ("scan.nrrd scan.nrrd --transform away.tfm", "overlap by only 0%"),
        ("scan.nrrd micrometres.nrrd --register", "in mm"),
        ("scan.nrrd metres.nrrd", "in mm"),
        ("cut-scan.nrrd scan.nrrd", "cut off"),
        ("scan.nrrd cut-scan.nii.gz", "cut off"),
        ("scan.nrrd scan.nrrd --transform cut-away.tfm", "cut off"),
        ("scan.nrrd scan.nrrd --moving-dose cut-scan.nrrd --register", "cut off"),
        ("scan.nrrd scan.nrrd --transform scan.nrrd", "is an image"),
        ("scan.nrrd scan.nrrd --transform fnirt.nii.gz", "--field-convention"),
        ("two scan.nrrd", "2 DICOM series"),
        ("scan.nrrd gap", "missing"),
        ("huge.mha scan.nrrd", "over the limit"),
        ("hollow.mha scan.nrrd", "far short"),
        ("scan.nrrd scan.nrrd --model cut-quick.npz", "damaged"),
        ("scan.nrrd scan.nrrd --model scan.nrrd", "not a model"),
        ("scan.nrrd scan.nrrd --model untold.npz", "damaged"),
        ("scan.nrrd scan.nrrd --model endless.npz", "damaged"),
        ("scan.nrrd scan.nrrd --model newer.npz", "newer release"),
        ("scan.nrrd scan.nrrd --elastix scan.nrrd", "not an executable"),
    ],
)
def test_bad_input_is_refused_while_it_is_read(files, refusal, monkeypatch, tmp_path, arguments, cause):
    monkeypatch.chdir(files)
    line, stages = refusal("assess", *arguments.split(), "-o", tmp_path / "result")
    assert cause in line
    assert stages <= {"Reading the inputs"}
    assert not list(tmp_path.iterdir())


def cut(path):
    path.write_bytes(path.read_bytes()[:-100])


def edited(**changes):
    return lambda path: path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("summary.json", edited(format_version=99), "newer release"),
        ("summary.json", cut, "damaged"),
        ("summary.json", edited(settings={}), "damaged"),
        ("summary.json", lambda path: path.write_text('{"format_version": 1}'), "damaged"),
        ("summary.json", lambda path: path.unlink(), "not a result folder"),
        ("state/error_quantiles.nrrd", cut, "damaged"),
        ("state/displacement.nrrd", lambda path: path.unlink(), "missing"),
    ],
)
def test_a_damaged_or_newer_result_is_refused_and_left_alone(
    quick_result, phantom_files, refusal, tmp_path, name, damage, cause
):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    result = shutil.copytree(quick_result.path, tmp_path / "result")
    damage(result / name)
    before = contents()
    assert cause in refusal("propagate", result, "--moving-dose", phantom_files["moving_dose"])[0]
    assert contents() == before
