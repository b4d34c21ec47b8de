"""Users' text in the tables and file names that the product writes."""

import csv
import hashlib
import io
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .errors import InputError

# A spreadsheet would run these as formulas. The apostrophe is among them so that escaping can be undone.
_FORMULA = re.compile(r"\s*[=+\-@]|['\t\r\n]")
_UNSAFE = re.compile(
    r"""[\x00-\x1f\x7f<>:"/\\|?*%~\ud800-\udfff]|^[. ]|[. ]\Z|^(?=(con|prn|aux|nul|com\d|lpt\d) *(\.|\Z)).""",
    re.IGNORECASE,
)
_LONGEST_NAME = 120


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write CSV in which text stays text in a spreadsheet. None and NaN become empty cells.

    The columns are the rows' keys, in the order in which they first appear.
    """
    columns = list(dict.fromkeys(key for row in rows for key in row))
    text = io.StringIO()
    cells: list[list[Any]] = [columns, *([row.get(key) for key in columns] for row in rows)]
    csv.writer(text).writerows([_cell(value) for value in row] for row in cells)
    # Excel needs a byte order mark to take a file as UTF-8; scripts are better off without one.
    encoding = "utf-8" if text.getvalue().isascii() else "utf-8-sig"
    path.write_bytes(text.getvalue().encode(encoding, "replace"))


def read_table(path: Path) -> list[dict[str, str]]:
    """The rows of a file of :func:`write_table`, as text."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            columns, *rows = ([cell.removeprefix("'") for cell in row] for row in csv.reader(file))
        return [dict(zip(columns, row, strict=True)) for row in rows]
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"{path} is missing or damaged; run the job that wrote it again.") from error


def safe_name(text: str) -> str:
    """A file name for ``text`` that every system accepts. Different texts get different names.

    Ordinary ids are unchanged; other characters are written as %XX. See also :func:`safe_names`.
    """
    name = _UNSAFE.sub(lambda found: "%" + found[0].encode("utf-8", "surrogatepass").hex("%").upper(), text)
    return name if 0 < len(name.encode()) <= _LONGEST_NAME else _with_digest(name)


def safe_names(texts: Iterable[str]) -> dict[str, str]:
    """:func:`safe_name` of each text, kept apart also on disks that take "GTV" and "gtv" for one name."""
    names, taken = {}, set()
    for text in dict.fromkeys(texts):
        name = safe_name(text)
        folded = unicodedata.normalize("NFC", name.casefold())
        names[text] = _with_digest(name) if folded in taken else name
        taken.add(folded)
    return names


def _with_digest(name: str) -> str:
    return f"{name[:24]}~{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return "" if value is None or value != value else value
