"""Case lists: the CSV files that name a cohort's, an evaluation's or a training's image pairs."""

import difflib
import os
import unicodedata
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from ..results.errors import InputError
from ..results.settings import FIELD_CONVENTIONS
from .guards import read_text
from .spreadsheets import find_table

_MOST_BYTES = 50e6
_ANSWERS = dict.fromkeys(("true", "yes", "y", "1", "x"), True) | dict.fromkeys(
    ("false", "no", "n", "0"), False
)


@dataclass(frozen=True)
class Case:
    """One row of a case list. Paths are absolute; whether they exist shows when the case is run."""

    id: str
    fixed: Path
    moving: Path
    transform: Path | None = None
    fixed_mask: Path | None = None
    moving_labels: Path | None = None
    moving_dose: Path | None = None
    fixed_landmarks: Path | None = None
    moving_landmarks: Path | None = None
    true_transform: Path | None = None
    patient: str | None = None
    register: bool = False
    field_convention: str | None = None
    problem: str | None = None
    """Why the row cannot be run. Its other fields but the id then mean nothing."""


_COLUMNS = [field.name for field in fields(Case) if field.name != "problem"]


def read_cases(source: str | os.PathLike[str], keep_bad_rows: bool = False) -> list[Case]:
    """The list's cases, in its order. Relative paths start at the list's folder.

    With ``keep_bad_rows``, a faulty row becomes a case with a ``problem``, so that the others can run.
    """
    path = Path(source).absolute()
    table = find_table(read_text(path, _MOST_BYTES), lambda names: {"fixed", "moving"} <= set(names), path)
    if table is None or "id" not in table[0]:
        raise InputError(f"{path} lacks the columns id, fixed and moving; name them in a header row.")
    names, rows = table
    _check_columns(names, path)
    cases: dict[str, Case] = {}
    for line, cells in rows:
        if cells[0].startswith("#") and not (cells[names.index("moving")] and names[0] == "id"):
            continue
        given = {name: cell for name, cell in zip(names, cells, strict=True) if cell and name in _COLUMNS}
        try:
            case = _case(given, path.parent, f"{path}, line {line},")
        except InputError as error:
            if not keep_bad_rows:
                raise
            case = Case(given.get("id", f"line {line}"), Path(), Path(), problem=str(error))
        # Ids become folder names, and many disks do not tell upper from lower case.
        if cases.setdefault(unicodedata.normalize("NFC", case.id.casefold()), case) is not case:
            raise InputError(f"{path}, line {line}, repeats the id {case.id!r}; give each case its own.")
    if not cases:
        raise InputError(f"{path} lists no cases; add a row for each below the header.")
    return list(cases.values())


def _check_columns(names: list[str], path: Path) -> None:
    """Other columns are the user's own, but a misspelt "transform" would assess the wrong alignment."""
    absent = [column for column in _COLUMNS if column not in names]
    for name in names:
        if name in _COLUMNS and names.count(name) > 1:
            raise InputError(f"{path} has two columns {name}; remove one.")
        if name not in _COLUMNS:
            meant = difflib.get_close_matches(name, absent, 1, 0.85)
            if not meant and "transform" in absent and name.startswith(("transform", "registration")):
                meant = ["transform"]
            if meant:
                raise InputError(f"{path} has a column {name}; name it {meant[0]}, or something unlike that.")


def _case(given: dict[str, str], folder: Path, where: str) -> Case:
    for name in ("id", "fixed", "moving"):
        if name not in given:
            raise InputError(f"{where} has no {name}; fill it in, or remove the line.")
    values: dict[str, Any] = {}
    for name, cell in given.items():
        if "\ufffd" in cell:
            raise InputError(f'{where} is not UTF-8 text; save the list as "CSV UTF-8".')
        if name in ("id", "patient"):
            values[name] = cell
        elif name in ("register", "field_convention"):
            choices: dict[str, Any] = _ANSWERS if name == "register" else {c: c for c in FIELD_CONVENTIONS}
            if cell.lower() not in choices:
                raise InputError(f"{where} has {cell!r} for {name}; write one of {', '.join(choices)}.")
            values[name] = choices[cell.lower()]
        else:
            # Lists written on Windows have backslashes, and its "Copy as path" adds quotes.
            values[name] = folder / os.path.expanduser(cell.strip('"').replace("\\", "/"))  # noqa: PTH111
    if ("fixed_landmarks" in given) != ("moving_landmarks" in given):
        raise InputError(f"{where} has landmarks for only one image; give both lists, or neither.")
    return Case(**values)
