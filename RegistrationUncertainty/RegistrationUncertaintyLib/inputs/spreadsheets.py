"""Tables as spreadsheets and people save them."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from ..results.errors import InputError

Row = tuple[int, list[str]]
"""A line's number, and its cells."""

_GROUPING = str.maketrans({"−": "-", "–": "-"} | dict.fromkeys(" \xa0\u202f\u2009'’"))
_NOTATIONS = {
    mark: re.compile(
        rf"[-+]?((\d+|[1-9]\d{{0,2}}(\{group}\d{{3}})+)(\{mark}\d*)?|\{mark}\d+)(e[-+]?0?\d\d?)?",
        re.I | re.A,
    )
    for mark, group in (".,", ",.")
}


def split_rows(text: str, delimiter: str, path: Path) -> list[Row]:
    """The rows that are not empty, with their cells stripped."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}, has an endless cell; check its quotes.") from error
    return [row for row in rows if any(row[1])]


def find_table(
    text: str, is_header: Callable[[list[str]], bool], path: Path
) -> tuple[list[str], list[Row]] | None:
    """The header's names in lower_case, and the rows below it, each as long as the header.

    Titles may stand above the header. The delimiter is the one that makes ``is_header`` accept a row.
    """
    for delimiter in ",;\t| ":
        rows = split_rows(text, delimiter, path)
        for index, (_, cells) in enumerate(rows[:100]):
            names = [re.sub(r"[\W_]+", "_", cell.lower()).strip("_") for cell in cells]
            if is_header(names):
                body = [row for row in rows[index + 1 :] if row[1] != cells]
                return names, [_fitted(row, len(names), path) for row in body]
    return None


def _fitted(row: Row, width: int, path: Path) -> Row:
    line, cells = row
    if any(cells[width:]):
        raise InputError(f"{path}, line {line}, has more cells than the header; quote those with a comma.")
    return line, (cells + [""] * width)[:width]


def parse_numbers(rows: Sequence[Row], path: Path) -> list[list[float]]:
    """Cells as numbers, with the decimal mark that all of them agree on."""
    cleaned = [
        (line, [cell.removesuffix("mm").translate(_GROUPING) for cell in cells]) for line, cells in rows
    ]
    marks = list(_NOTATIONS)
    for line, cells in cleaned:
        for cell in cells:
            marks = [mark for mark in marks if _NOTATIONS[mark].fullmatch(cell)]
            if not marks:
                raise InputError(
                    f"{path}, line {line}, has {cell[:40]!r}, which is no number, or has another "
                    "decimal mark than those before it; correct it."
                )
    # Where both marks fit, as in 12,345, it is a decimal mark: coordinates of many metres do not occur.
    mark = (
        marks[0]
        if len(marks) == 1
        else ","
        if any("," in cell for _, cells in cleaned for cell in cells)
        else "."
    )
    table = str.maketrans({".": None, ",": "."} if mark == "," else {",": None})
    return [[float(cell.translate(table)) for cell in cells] for _, cells in cleaned]
