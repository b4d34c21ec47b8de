"""The examples of docs/console.md, run as one session in the test host."""

import re
from pathlib import Path

import numpy as np
import pytest

from host.application import running
from RegistrationUncertaintyLib.scene import Assessment, AssessmentLogic, Fields

PAGE = (Path(__file__).parents[2] / "docs" / "console.md").read_text(encoding="utf-8")


def test_the_examples_find_the_planted_failure(tmp_path):
    names = {}
    with running(tmp_path):
        for example in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
            exec(example, names)
        assert np.nanmax(names["error"]) > 6 and names["answer"]["quality"] == "wrong"
        assert names["volumes"] == pytest.approx([9.6, 9.6], rel=0.25)
        assert names["measured"] == pytest.approx([10], abs=0.5)
        assert (names["folder"] / "result" / "report.html").is_file() and names["job"].cancelled


def test_the_page_names_every_public_member():
    members = {name for kind in (AssessmentLogic, Assessment, Fields) for name in vars(kind)}
    public = {name for name in members if not name.startswith(("_", "start"))}
    assert [name for name in sorted(public) if not re.search(rf"[`.]{name}\b", PAGE)] == []
