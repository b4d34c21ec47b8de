"""Write a result's report again."""

import os
from collections.abc import Mapping
from pathlib import Path

from ..report.page import write_page
from ..results.folder import Result


def write_report(result: str | os.PathLike[str], *, names: Mapping[str, str] | None = None) -> Path:
    """Write ``report.html`` from what the result folder holds now, and return its path.

    The page names no node, patient or path, except for ``names``, such as ``{"Case": "P07"}``.
    """
    return write_page(Result(result), names)
