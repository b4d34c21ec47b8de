"""``propagate`` and ``probe`` as users call them, on real assessments of the phantom."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk

import RegistrationUncertaintyLib as ru
from fields_examples import ball, on_grid, write_segmentation
from RegistrationUncertaintyLib.cli import main
from RegistrationUncertaintyLib.inputs.structures import read_structures
from RegistrationUncertaintyLib.results import field_files as files
from RegistrationUncertaintyLib.results.grid import Grid, Volume
from RegistrationUncertaintyLib.results.nrrd import write_nrrd
from RegistrationUncertaintyLib.results.tables import read_table


def copy_of(result, tmp_path):
    return ru.Result(shutil.copytree(result.path, tmp_path / "result"))


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def probability_of(result, name="labels/1.nrrd"):
    return on_grid(result.volume(name), result.quality.grid)


@pytest.fixture
def result(quick_result, tmp_path):
    return copy_of(quick_result, tmp_path)


@pytest.fixture(scope="module")
def propagated(quick_result, phantom_files, tmp_path_factory):
    inputs = {name: phantom_files[name] for name in ("moving_labels", "moving_dose", "fixed_labels")}
    return ru.propagate(copy_of(quick_result, tmp_path_factory.mktemp("fields")), **inputs, intensity=True)


def test_a_misplaced_tumour_is_put_back_and_its_plain_contour_is_distrusted(propagated, phantom):
    labels, grid = phantom.moving_labels.array, phantom.fixed.grid
    at = np.clip(np.rint(grid.to_index(grid.points() + phantom.registration.array)), 0, 47).astype(int)
    plain, true = labels[tuple(np.moveaxis(at, -1, 0))] == 1, phantom.fixed_labels.array == 1
    assert np.sum((probability_of(propagated) - true) ** 2) < 0.3 * np.sum(plain != true)
    tumour, organ = propagated.summary["fields"]["labels"]["structures"]
    dice = 2 * np.sum(plain & true) / (plain.sum() + true.sum())
    assert tumour["expected_dice"] == pytest.approx(dice, abs=0.12)
    assert tumour["propagated_volume_ml"] == pytest.approx(plain.sum() * grid.voxel_volume / 1000, rel=0.02)
    assert tumour["wrong_share"] > 0.5 > organ["wrong_share"] and organ["expected_dice"] > dice + 0.1


def test_the_dose_map_is_nearer_the_true_dose_than_the_plainly_warped_one(propagated, phantom, phantom_files):
    dose = sitk.ReadImage(phantom_files["moving_dose"])
    true, plain = (
        sitk.GetArrayFromImage(
            sitk.Resample(
                dose, sitk.DisplacementFieldTransform(sitk.ReadImage(field, sitk.sitkVectorFloat64))
            )
        )[phantom.fixed_labels.array == 1]
        for field in (phantom_files["truth"], phantom_files["registration"])
    )
    low, mean, high = (
        propagated.volume(f"dose/{name}.nrrd").array[phantom.fixed_labels.array == 1]
        for name in ("p05", "mean", "p95")
    )
    assert np.abs(mean - true).mean() < 0.4 * np.abs(plain - true).mean()
    assert np.mean((low <= true) & (true <= high)) > 0.7
    assert "<svg" in (propagated.path / files.DVH_PLOT).read_text()


def test_the_contours_are_the_probability_at_three_levels_with_the_structures_colour(propagated):
    contours = read_structures(propagated.path / files.CONTOURS)
    layers = on_grid(contours.layers, propagated.quality.grid)
    for row in propagated.summary["fields"]["labels"]["structures"]:
        for suffix, level in files.CONTOUR_LEVELS.items():
            ((number, item),) = (
                p for p in enumerate(contours.items, 1) if p[1].id == f"{row['id']}_{suffix}"
            )
            assert np.array_equal(
                layers[..., item.layer] == number, probability_of(propagated, row["file"]) >= level
            )
            assert list(item.color) == row["color"]


def check_the_probe_against_the_maps(result):
    probability, grid = probability_of(result), result.quality.grid
    voxel = np.unravel_index(np.abs(probability - 0.5).argmin(), grid.shape)
    answer = json.loads(json.dumps(ru.probe(result.path, grid.to_lps(voxel)), allow_nan=False))
    shares = {label["id"]: label["probability"] for label in answer["labels"]}
    assert 0 < shares["1"] == pytest.approx(probability[voxel], abs=1e-4) and sum(
        shares.values()
    ) == pytest.approx(1)
    for part in ("intensity", "dose"):
        assert sum(answer[part]["probabilities"]) == pytest.approx(1)
        for name in ("mean", "std"):
            assert answer[part][name] == pytest.approx(
                result.volume(f"{part}/{name}.nrrd").array[voxel], rel=2e-3
            )
    assert len(answer["displacement"]["vectors"]) == result.summary["fields"]["sampling"]["hypotheses"]


def test_the_probe_draws_the_same_samples_again_from_the_seed(propagated):
    assert not (propagated.path / files.RAW_POSTERIOR).exists()
    check_the_probe_against_the_maps(propagated)


@pytest.mark.parametrize("source", ["ensemble", "walker"])
def test_every_field_comes_from_a_raw_source_but_only_whole_fields_give_intervals(
    standard_result, phantom, phantom_files, tmp_path, source
):
    result = copy_of(standard_result, tmp_path)
    inputs = {name: phantom_files[name] for name in ("moving_labels", "moving_dose")}
    ru.propagate(result, **inputs, intensity=True, moving_points=[phantom.failure], source=source)
    check_the_probe_against_the_maps(result)
    fields = result.summary["fields"]
    bounds = (
        fields["labels"]["structures"][0]["volume_low_ml"],
        fields["dose_volume"]["structures"][0]["d2_high"],
    )
    assert [bound is None for bound in bounds] == [source == "walker"] * 2
    assert fields["points"]["located"] == 1
    assert ru.propagate(result).summary["fields"]["sampling"]["source"] == "calibrated"
    assert not (result.path / files.RAW_POSTERIOR).exists()


def test_steps_in_any_order_end_in_the_folder_that_one_call_makes(propagated, result, phantom_files):
    ru.propagate(result, moving_dose=phantom_files["fixed"], intensity=True, seed=5)
    other = sitk.Cast(sitk.ReadImage(phantom_files["moving_labels"]), sitk.sitkInt32) * 7
    ru.propagate(result.path, moving_labels=other, fixed_labels=phantom_files["fixed_labels"], seed=0)
    assert (result.path / "labels/14.nrrd").exists()
    for name in ("moving_labels", "moving_dose"):
        ru.propagate(str(result.path), **{name: phantom_files[name]})
    one, steps = contents(propagated.path), contents(result.path)
    assert one.keys() == steps.keys()
    assert [
        name for name in one if one[name] != steps[name] and name not in ("summary.json", "report.html")
    ] == []
    assert ru.Result(result).summary == propagated.summary


def test_assess_takes_labels_and_dose_directly(propagated, phantom_files):
    scans = [phantom_files[name] for name in ("fixed", "moving", "registration")]
    inputs = {name: phantom_files[name] for name in ("moving_labels", "moving_dose")}
    # The temporary folder must outlive the first object's name.
    direct = ru.propagate(ru.assess(*scans, preset="quick", **inputs), threshold=0)
    for name in ("labels/1.nrrd", "dose/std.nrrd", files.STRUCTURE_TABLE):
        assert (direct.path / name).read_bytes() == (propagated.path / name).read_bytes()


def test_names_stay_text_and_write_nothing_outside_the_folder(
    result, phantom, phantom_files, tmp_path, capsys
):
    names = ["<script>alert(1)</script>", "=SUM(A1)", "../x", "GTV", "gtv", 'Lèvre, "sup"']
    grid = phantom.moving.grid
    segments = [(name, name, ball(grid, (4 * n, 0, 0), 9)) for n, name in enumerate(names)]
    labels = write_segmentation(tmp_path / "names.seg.nrrd", grid, segments)
    dose = phantom_files["moving_dose"]
    assert main(["propagate", str(result.path), f"--moving-labels={labels}", f"--moving-dose={dose}"]) == 0
    assert "'=SUM(A1)': Volume" in capsys.readouterr().out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["names.seg.nrrd", "result"]
    rows = ru.Result(result).summary["fields"]["labels"]["structures"]
    assert [row["name"] for row in rows] == names
    assert {result.path / row["file"] for row in rows} == set((result.path / "labels").iterdir())
    assert len({row["file"].lower() for row in rows}) == len(names) and not list(result.path.glob("x*"))
    for table in (files.STRUCTURE_TABLE, files.DOSE_TABLE, files.DVH_TABLE):
        assert list(dict.fromkeys(row["name"] for row in read_table(result.path / table))) == names
        assert "\n'=SUM(A1),'=SUM(A1)," in (result.path / table).read_text("utf-8")
    for page in ("report.html", files.DVH_PLOT):
        text = (result.path / page).read_text("utf-8")
        assert "<script>alert" not in text and "&lt;script&gt;alert" in text
    contours = read_structures(result.path / files.CONTOURS).items
    assert [item.name for item in contours[1::3]] == [f"{name} 50%" for name in names]


FAR = Grid.axial((4, 4, 4), 2.0, 5000.0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "nothing to propagate"),
        (["--moving-labels", "missing.nrrd"], "missing.nrrd"),
        (["--moving-labels", "moving"], "not whole numbers"),
        (["--moving-labels", "empty"], "is empty"),
        (["--moving-labels", "far"], "outside the moving image"),
        (["--moving-dose", "far"], "outside the moving image"),
        (["--fixed-labels", "fixed_labels"], "something to measure"),
        (["--intensity", "--source", "ensemble"], "no elastix ensemble"),
        (["--intensity", "--samples", "100000"], "20 to 512"),
        (["--threshold", "nan"], "not a number"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(
    result, phantom_files, tmp_path, capsys, arguments, cause
):
    paths = phantom_files | {"empty": tmp_path / "empty.nrrd", "far": tmp_path / "far.nrrd"}
    write_nrrd(paths["empty"], Volume(np.zeros(FAR.shape, np.uint8), FAR))
    write_nrrd(paths["far"], Volume(np.ones(FAR.shape, np.uint8), FAR))
    before = contents(result.path)
    assert main(["propagate", str(result.path), *(str(paths.get(word, word)) for word in arguments)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and contents(result.path) == before


def test_a_stopped_propagation_leaves_the_earlier_fields_and_the_users_files(propagated, tmp_path):
    def stop(stage, done):
        if "intensities" in stage:
            raise KeyboardInterrupt

    result = copy_of(propagated, tmp_path)
    (result.path / "labels" / "notes.txt").write_text("mine")
    before = contents(result.path)
    with pytest.raises(KeyboardInterrupt):
        ru.propagate(result, seed=1, progress=stop)
    assert contents(result.path) == before
    after = contents(ru.propagate(result, seed=1).path)
    assert after["labels/notes.txt"] == b"mine" and after["labels/1.nrrd"] != before["labels/1.nrrd"]


def test_the_probe_loads_nothing_slow(propagated):
    script = (
        "import sys, RegistrationUncertaintyLib as ru; assert ru.probe(sys.argv[1], (0, 0, 0))['dose'];"
        "assert not {'numba', 'scipy', 'SimpleITK'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, propagated.path], check=True)


@pytest.mark.parametrize("point", [(0, 0), (0, np.nan, 0), "origin", None])
def test_the_probe_refuses_what_is_not_a_point(propagated, point):
    with pytest.raises(ru.InputError, match="three finite numbers"):
        ru.probe(propagated, point)
