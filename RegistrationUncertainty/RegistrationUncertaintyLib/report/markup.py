"""HTML and SVG in which every plain string is escaped, so that a user's text stays text."""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

NOTICE = "Research software. Not a medical device, and not for clinical decisions."

# The page can load nothing and run nothing, whatever it is made to contain.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_VOID = {"img", "meta"}


class Markup(str):
    """Text that is HTML already."""


def tag(name: str, /, *children: str, **attributes: object) -> Markup:
    """An element. In attribute names a trailing ``_`` is dropped, and any other becomes ``-``."""
    given = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(v))}"' for key, v in attributes.items()
    )
    return Markup(f"<{name}{given}>" + ("" if name in _VOID else f"{joined(children)}</{name}>"))


def joined(parts: Iterable[str]) -> Markup:
    return Markup("".join(part if isinstance(part, Markup) else escape(part) for part in parts))


def section(title: str, *content: str) -> Markup:
    return tag("section", tag("h2", title), *content)


def note(*text: str) -> Markup:
    return tag("p", *text, class_="note")


def bullets(items: Iterable[str]) -> Markup:
    return tag("ul", *(tag("li", item) for item in items))


def swatch(colour: str) -> Markup:
    return tag("span", class_="swatch", style=f"background:{colour}")


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], kind: str = "figures") -> Markup:
    """A table whose first column names the rows. ``kind`` is its class in the style sheet."""
    head = tag("thead", tag("tr", *(tag("th", text, scope="col") for text in headings))) if headings else ""
    body = (tag("tr", tag("th", row[0], scope="row"), *(tag("td", cell) for cell in row[1:])) for row in rows)
    return tag("div", tag("table", head, tag("tbody", *body), class_=kind), class_="scroll")


def tiles(figures: Iterable[tuple[str, str]]) -> Markup:
    """A row of headline figures, each a value and what it is."""
    return tag("div", *(tag("div", tag("b", value), label) for value, label in figures), class_="tiles")


def write_document(path: Path, title: str, *body: str) -> Path:
    """Write a whole page in one step, so that a fault leaves the earlier one."""
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("title", title),
        tag("style", Markup(Path(__file__).with_name("style.css").read_text(encoding="utf-8"))),
    )
    page = tag("body", tag("header", tag("h1", title), tag("p", NOTICE)), tag("main", *body))
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_text(f"<!DOCTYPE html>\n{tag('html', head, page, lang='en')}\n", "utf-8", "replace")
        return partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
