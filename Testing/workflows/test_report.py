import base64
import io

import numpy as np
import pytest
from PIL import Image

import RegistrationUncertaintyLib as ru
from RegistrationUncertaintyLib.report.slices import Cutter
from RegistrationUncertaintyLib.report.wording import percent, verdict
from RegistrationUncertaintyLib.results.grid import Grid, Volume
from RegistrationUncertaintyLib.results.nrrd import write_nrrd
from RegistrationUncertaintyLib.validation.contours import agreements
from workflow_examples import HOSTILE, Page, contents, copied, landmarks, value_at


@pytest.fixture
def result(quick_result, tmp_path):
    return copied(quick_result, tmp_path)


def page_of(result):
    return Page(result.path / "report.html")


def outcomes(result, measure):
    return [row[-1] for row in page_of(result).rows if row[0] == measure]


def test_the_page_stands_alone_and_says_what_it_is(quick_result):
    page = page_of(quick_result)
    assert "Research software" in page.text and "wrong in places" in page.text
    assert f"{quick_result.summary['statistics']['mean_mm']:.1f} mm" in page.text
    assert quick_result.summary["inputs"]["fixed"]["sha256"] in page.text
    assert not page.find("script") and not page.find("link") and not page.find("a") and page.find("img")
    for image in page.find("img"):
        data = base64.b64decode(image["src"].removeprefix("data:image/png;base64,"), validate=True)
        assert np.ptp(np.asarray(Image.open(io.BytesIO(data)))) > 50
    assert "Structures" not in page.text and "Dose-volume" not in page.text


def test_slices_are_shown_as_a_radiologist_sees_them(quick_result, phantom):
    """The failure is on the patient's left and posterior, so right of and below an axial picture's centre."""
    cutter = Cutter(quick_result)
    picture = cutter.overlay(cutter.plane(phantom.failure, 0), phantom.true_error, mark_undecided=False)
    red = np.argwhere(picture[..., 0].astype(int) - picture[..., 1] > 60).mean(axis=0) / picture.shape[:2]
    np.testing.assert_allclose(red, [0.6, 0.66], atol=0.03)
    assert cutter.plane(phantom.failure, 1).axes[2, 1] < 0


def test_names_and_paths_stay_out_unless_asked_for(result, phantom_files):
    text = ru.write_report(result).read_text(encoding="utf-8")
    assert not any(part in text for part in (".nrrd", phantom_files["fixed"].parent.name, str(result.path)))
    page = Page(ru.write_report(result, names={"Case": HOSTILE[0]}))
    assert ["Case", HOSTILE[0]] in page.rows and not page.find("script")


def test_hostile_segment_names_stay_text_and_write_nothing_outside(result, phantom, phantom_files, tmp_path):
    labels, keys = phantom.moving_labels.array.copy(), {}
    labels[10:14, 20:24, 20:24] = 3
    for n, name in enumerate(HOSTILE):
        about = {"ID": name, "Name": name, "LabelValue": str(n + 1), "Layer": "0", "Color": "1 1 1"}
        keys |= {f"Segment{n}_{key}": value for key, value in about.items()}
    write_nrrd(tmp_path / "labels.seg.nrrd", Volume(labels, phantom.moving_labels.grid), keys=keys)
    ru.propagate(result, moving_labels=tmp_path / "labels.seg.nrrd", moving_dose=phantom_files["moving_dose"])

    page = page_of(result)
    assert not page.find("script") and "Dose-volume bands" in page.text
    assert [row[0] for row in page.rows if row[0] in HOSTILE] == [*HOSTILE, *HOSTILE]
    assert all("<script" not in path.read_text(encoding="utf-8") for path in result.path.glob("*.svg"))
    assert all("\n=" not in (t := p.read_text("utf-8")) and ",=" not in t for p in result.path.glob("*.csv"))
    assert {name for name in contents(tmp_path) if not name.startswith("result/")} == {"labels.seg.nrrd"}
    assert len(list((result.path / "labels").iterdir())) == 3


def test_a_tolerance_passes_only_when_it_was_measured(result, phantom):
    for measure in ("Landmark error", "Dice coefficient", "Mean distance to agreement", "Consistency"):
        assert outcomes(result, measure) == ["Not measured"]
    assert outcomes(result, "Jacobian determinant") == ["Passed"]
    points = landmarks(phantom)[0]
    for miss, outcome in ((2.3, "Passed"), (2.7, "Failed")):
        ru.check(result, points, points + value_at(phantom.registration, points) + [miss, 0, 0])
        assert outcomes(result, "Landmark error") == [outcome]


def test_contours_on_both_images_are_measured_against_the_tolerances(result, phantom, phantom_files):
    ru.propagate(
        result, **{name: phantom_files[name] for name in ("moving_labels", "fixed_labels", "moving_dose")}
    )
    assert (
        outcomes(result, "Dice coefficient")
        == outcomes(result, "Mean distance to agreement")
        == ["Failed", "Passed"]
    )

    points = phantom.fixed.grid.points().reshape(-1, 3)
    landed = points + phantom.registration.array.reshape(-1, 3)
    for value, found in enumerate(agreements(result), 1):
        mask = Volume((phantom.moving_labels.array == value).astype(float), phantom.moving_labels.grid)
        carried, drawn = value_at(mask, landed) >= 0.5, phantom.fixed_labels.array.ravel() == value
        assert found.dice == pytest.approx(
            2 * np.sum(carried & drawn) / (carried.sum() + drawn.sum()), abs=0.02
        )


def test_a_single_slice_gets_a_report_and_an_audit(phantom, tmp_path):
    for name in ("fixed", "moving"):
        volume = getattr(phantom, name)
        write_nrrd(tmp_path / f"{name}.nrrd", Volume(volume.array[24:25], Grid.axial((1, 48, 48), 2.5)))
    result = ru.assess(tmp_path / "fixed.nrrd", tmp_path / "moving.nrrd", preset="quick")
    assert {image["alt"] for image in page_of(result).find("img")} == {"Axial", "Both images"}
    assert [point[2] for point in ru.audit(result, 8)] == [0] * 8


@pytest.mark.parametrize(
    ("shares", "more", "level"),
    [
        ({}, {}, "correct"),
        ({"undecided": 0.2}, {}, "undecided"),
        ({}, {"warnings": ["It folds."]}, "undecided"),
        ({"poor": 1e-6}, {}, "poor"),
        ({"wrong": 1e-6}, {}, "wrong"),
        ({}, {"wrong_everywhere": True}, "wrong"),
        ({}, {"check": {"measured": {"max_mm": 4}}}, "poor"),
        ({"poor": 0.5}, {"check": {"measured": {"max_mm": 7}}}, "wrong"),
    ],
)
def test_the_verdict_is_the_gravest_finding(shares, more, level):
    classes = {"undecided": 0, "poor": 0, "wrong": 0} | shares
    summary = {"statistics": {"classes": classes}, "settings": {"class_limits": (3, 6)}}
    assert verdict(summary | {"warnings": [], "wrong_everywhere": False} | more).level == level


def test_rounding_never_turns_some_into_none_or_most_into_all():
    shown = [percent(share) for share in (0, 1e-7, 0.004, 0.5, 0.996, 0.99999, 1)]
    assert shown == ["0%", "<0.1%", "0.4%", "50%", "99.6%", ">99.9%", "100%"]
