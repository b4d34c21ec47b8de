"""Case lists that users write, and tables and file names that the product writes."""

import csv
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from RegistrationUncertaintyLib.inputs.cases import Case, read_cases
from RegistrationUncertaintyLib.results.errors import InputError
from RegistrationUncertaintyLib.results.tables import read_table, safe_names, write_table

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def cases(folder, text, encoding="utf-8", **options):
    (folder / "cases.csv").write_bytes(text.encode(encoding))
    return read_cases(folder / "cases.csv", **options)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("id,fixed,moving,transform\n007,Zoë/a 1.nrrd,b.nrrd,t%.h5", "utf-8"),
        (
            "Study 4;;;;\r\n\r\nID; Fixed ;Moving;Transform;Age\r\n"
            "007;Zoë\\a 1.nrrd; b.nrrd;t%.h5;61,5\r\n;;;;\r\n",
            "utf-8-sig",
        ),
        ('moving\tid\ttransform\tfixed\n# a note\nb.nrrd\t007\tt%.h5\t"""Zoë/a 1.nrrd"""\n', "utf-16"),
        (
            'id,note,fixed,moving,transform,fixed mask\r"007","two\rlines, too",Zoë/a 1.nrrd,b.nrrd,t%.h5,\r',
            "utf-8",
        ),
    ],
    ids=range(4),
)
def test_a_case_list_reads_the_same_however_it_was_saved(tmp_path, text, encoding):
    expected = Case("007", tmp_path / "Zoë" / "a 1.nrrd", tmp_path / "b.nrrd", tmp_path / "t%.h5")
    assert cases(tmp_path, text, encoding) == [expected]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("fixed,moving\na,b", "lacks the columns"),
        ("id,fixed,moving\n", "no cases"),
        ("id,fixed,moving,tranform\n1,a,b,t", "name it transform"),
        ("id,fixed,moving,Transform file\n1,a,b,t", "name it transform"),
        ("id,fixed,moving,fixed\n1,a,b,c", "two columns"),
        ("id,fixed,moving\np1,a,b\nP1,a,b", "line 3, repeats"),
        ("id,fixed,moving\n1,a", "line 2, has no moving"),
        ("id,fixed,moving\n1,a,b,c", "more cells"),
        ("id,fixed,moving\n1,Zoë,b", "CSV UTF-8"),
        ("id,fixed,moving,register\n1,a,b,maybe", "'maybe' for register"),
        ("id,fixed,moving,fixed_landmarks\n1,a,b,c", "only one image"),
    ],
)
def test_a_faulty_case_list_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        cases(tmp_path, text, "cp1252")


def test_a_faulty_row_need_not_stop_the_others(tmp_path):
    bad, good = cases(tmp_path, "id,fixed,moving,register\n1,a,,\n2,a,b,TRUE\n", keep_bad_rows=True)
    assert "has no moving" in bad.problem
    assert good == Case("2", tmp_path / "a", tmp_path / "b", register=True)


def test_numbers_stay_numbers_and_unknown_ones_stay_empty(tmp_path):
    write_table(tmp_path / "a.csv", [{"a": -1.5, "b": float("nan")}, {"c": "-x", "a": None}])
    assert (tmp_path / "a.csv").read_text().split() == ["a,b,c", "-1.5,,", ",,'-x"]


@seeded
@given(st.lists(st.text("=+-@'\",;\t\r\n aé1", max_size=5), min_size=1, max_size=4))
def test_text_never_becomes_a_formula_and_is_read_back_as_it_was(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    write_table(path, rows := [{"id": text, "n": "1"} for text in texts])
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert not any(row[0].strip().startswith(tuple("=+-@")) for row in csv.reader(file))
    assert read_table(path) == rows


@seeded
@given(
    st.lists(
        st.text(max_size=200) | st.sampled_from(["..", "../a", "CON", "nul.txt", "a", "A", "a.", "a%2E"])
    )
)
def test_different_ids_get_different_harmless_file_names(texts):
    names = safe_names(texts).values()
    assert len({name.casefold() for name in names}) == len(set(texts))
    for name in names:
        assert 0 < len(name.encode()) < 200
        assert not re.search(r'[\x00-\x1f<>:"/\\|?*]|^\.|[. ]\Z|^(con|nul)(\.|\Z)', name, re.IGNORECASE)
