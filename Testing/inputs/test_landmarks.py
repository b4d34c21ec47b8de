import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from input_files import oblique_scan
from RegistrationUncertaintyLib.inputs.landmarks import read_landmark_pairs, read_landmarks
from RegistrationUncertaintyLib.results.errors import InputError
from RegistrationUncertaintyLib.results.grid import Grid

GRID = Grid.axial((50, 50, 50), 2, (10, -120, -1300))
POINTS = np.array([[12.5, -100.25, -1234.5], [60, -30, -1210.125], [99.75, -75.5, -1299]])
RAS = POINTS * [-1, -1, 1]


def rows(layout, points=POINTS, number="{:.7g}".format):
    return "".join(layout.format(*map(number, point), n=n) for n, point in enumerate(points, 1))


def german(value):
    return f"{value:,.3f}".translate(str.maketrans(",.", ".,"))


def markups(points, labels="abc", unplaced="", **keys):
    control = [
        {
            "label": label,
            "position": list(point),
            "positionStatus": "undefined" if label in unplaced else "defined",
        }
        for label, point in zip(labels, points, strict=True)
    ]
    return json.dumps({"markups": [{"type": "Fiducial", "controlPoints": control, **keys}]}, indent=1)


def fiducials(system, points):
    return (
        f"# Markups fiducial file version = 4.11\n{system}"
        "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label\n"
        + rows('node{n},{},{},{},0,0,0,1,1,1,0,"tip, {n}",,\n', points)
    )


FILES = {
    "lps.mrk.json": markups(POINTS, coordinateSystem="LPS"),
    "ras.mrk.json": markups(RAS, coordinateSystem="RAS"),
    "micrometres.mrk.json": markups(POINTS * 1000, coordinateUnits=["um", "UCUM", "micrometer"]),
    "lps.fcsv": fiducials("# CoordinateSystem = LPS\n", POINTS),
    "ras.fcsv": fiducials("# CoordinateSystem = RAS\n", RAS),
    "numbered.fcsv": fiducials("# CoordinateSystem = 0\n", RAS),
    "undeclared.fcsv": fiducials("", RAS),
    "elastix.txt": "point\n3\n" + rows("{} {} {}\n"),
    "plain.csv": "x,y,z\n" + rows("{},{},{}\n"),
    "headless.csv": rows("{},{},{}\n"),
    "headless.txt": "# lung\n" + rows("  {}   {} {}\n"),
    "headless-german.csv": rows("{};{};{}\n", number=german),
    "slicer.csv": "label,r,a,s,defined,selected\n" + rows("F{n},{},{},{},1,1\n", RAS) + "F4,0,0,0,0,1\n",
    "pandas.csv": ",z,x,y\n" + rows("{n},{2},{0},{1}\n"),
    "german.csv": "sep=;\nPünktchen;;;\n;;;\nName;X (mm);Y (mm);Z (mm)\n"
    + rows("P{n};{};{};{}\n", number=german)
    + ";;;\n",
    "quoted.csv": '"X","Y","Z"\n' + rows('"{}","{}","{}"\n', number=german),
    "thousands.csv": "x,y,z,\n" + rows('"{}","{}","{}",\n', number="{:,.3f}".format),
    "typeset.tsv": "x\ty\tz\n" + rows("{} mm\t{} mm\t{} mm\n").replace("-", "−"),
}


def read(folder, name, text, grid=GRID):
    (folder / name).write_text(text, encoding="utf-8")
    return read_landmarks(folder / name, grid)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_every_format_gives_the_same_lps_points(tmp_path, name, encoding, newline):
    (path := tmp_path / f"é 5% {name}").write_text(FILES[name], encoding=encoding, newline=newline)
    np.testing.assert_allclose(read_landmarks(path, GRID), POINTS)


@pytest.mark.parametrize("start", ["index\n", ""])
def test_elastix_indices_count_columns_first_on_the_images_own_axes(tmp_path, start):
    grid = oblique_scan().grid
    found = read(tmp_path, "a.txt", f"{start}2\n13 0 2\n1 11 8\n", grid)
    np.testing.assert_allclose(found, grid.points()[[2, 8], [0, 11], [13, 1]])


def test_two_coordinates_are_enough_on_one_slice(tmp_path):
    plane = Grid.axial((1, 9, 9), 2, (0, 0, -70))
    for text in ("x,y\n2,4\n", "point\n1\n2 4\n", "index\n1\n1 2\n"):
        assert read(tmp_path, "a.txt", text, plane).tolist() == [[2, 4, -70]]


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.lists(st.tuples(*[st.integers(-3_000_000, 3_000_000)] * 3), min_size=1, max_size=4),
    st.sampled_from(";\t|"),
    st.sampled_from([german, "{:.3f}".format, "{:,.3f}".format, "{:e}".format]),
)
def test_any_point_survives_any_spreadsheets_notation(tmp_path_factory, microns, delimiter, number):
    points = np.array(microns) / 1000
    text = ("x;y;z\n" + rows("{};{};{}\n", points, number)).replace(";", delimiter)
    np.testing.assert_allclose(read(tmp_path_factory.getbasetemp(), "points.csv", text), points)


def test_pairs_follow_their_labels_and_skip_unplaced_points(tmp_path):
    (tmp_path / "f.json").write_text(markups(POINTS, "abc", unplaced="b"))
    (tmp_path / "m.json").write_text(markups(POINTS[::-1] + 1, "cba"))
    fixed, moving = read_landmark_pairs(tmp_path / "f.json", tmp_path / "m.json", GRID, GRID)
    np.testing.assert_array_equal(fixed, POINTS[[0, 2]])
    np.testing.assert_array_equal(moving, fixed + 1)


@pytest.mark.parametrize(
    ("moving", "cause"),
    [
        (POINTS[:2], "3 fixed landmarks but 2"),
        (RAS, "if it is in RAS"),
        (POINTS + 500, "outside"),
        ([1, 2, 3], "three"),
    ],
)
def test_lists_that_cannot_be_partners_are_refused(moving, cause):
    with pytest.raises(InputError, match=cause):
        read_landmark_pairs(POINTS, moving, GRID, GRID)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("12,30,7\n40,2,9\n", "mm or voxel indices"),
        ("a,b,c\n1.5,2,3\n", "no columns x, y, z"),
        ("x,y,z\n1,5,2,5,3,5\n", "more cells"),
        ("x;y;z\n1.5;2;3\n1,5;2;3\n", "line 3.*decimal mark"),
        ("x,y,z\n1,2,3\n1,2\n", "line 3"),
        ("x,y,z\n1,#N/A,3\n", "no number"),
        ("x,y,z\n", "three coordinates"),
        ("point\n3\n1 2 3\n", "announces 3"),
        ("index\n2\n1 2 3\n1e999 2 3\n", "line 4"),
        (FILES["lps.mrk.json"][:200], "cut off"),
        (fiducials("# CoordinateSystem = IJK\n", POINTS), "neither in RAS nor in LPS"),
    ],
    ids=range(11),
)
def test_a_faulty_or_ambiguous_list_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, "points.csv", text)
