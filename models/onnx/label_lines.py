"""Parses class names that stand one a line: bare, numbered, with a colour, or in a table.

Its errors are `ValueError`s whose text follows the file's name.
"""

import csv
import re
from collections.abc import Iterable

from maskscope.interop.frames.result import background_ids

# The titles of a table's columns, the likeliest first.
_LIST_TITLES = "names", "class_names", "class names", "labels", "classes", "categories"
NAME_TITLES = (
    *("name", "class_name", "class name", "label_name", "label name", "label", "class", "category"),
    *_LIST_TITLES,
)
_ID_TITLES = "id", "idx", "index", "class_id", "class id", "label_id", "value", "pixel value"
_DELIMITERS = "\t;,|"
_ID = r"(?P<id>\d{1,8})"
_ID_FIRST = re.compile(rf"{_ID}(?:\s*[:=,;|\t]|[.)](?!\d)|\s+[-\u2013]\s)\s*(?P<name>.+)")
_ID_LAST = re.compile(rf"(?P<name>.*?\S)\s*[:=,;|\t]\s*{_ID}")
_SPACED = re.compile(rf"{_ID} +(?P<name>.+)"), re.compile(rf"(?P<name>.*\S) +{_ID}")
_RGB = r"[(\[\"]?\d{1,3}(?:[,;\s]+\d{1,3}){2}[)\]\"]?"
# CVAT's name:r,g,b:parts:actions, a colour after the name, and CamVid's before it.
_COLOUR = re.compile(
    rf":(?:{_RGB})?:[^:]*:[^:]*$|[:,;\s]+(?:{_RGB}|#[0-9a-fA-F]{{6}})$|^{_RGB}\s+(?=\D)"
)
_PBTXT_ITEM = re.compile(r"item\s*\{([^{}]*)\}")
_LONGEST_LINE = 1000  # beyond it the patterns would be slow, and a line is no single class

Names = list[str] | dict[int, str]


def by_id(pairs: Iterable[tuple[int, str]]) -> dict[int, str]:
    names: dict[int, str] = {}
    for number, name in pairs:
        if names.setdefault(number, name) != name:
            raise ValueError(f"gives the id {number} to both {names[number]!r} and {name!r}")
    return names


def _unquoted(name: str) -> str:
    name = name.strip()
    is_quoted = len(name) > 1 and name[0] == name[-1] and name[0] in "'\""
    return name[1:-1] if is_quoted else name


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))]


def _table(lines: list[str]) -> Names | None:
    """Reads a table whose header, on one of its first lines, has a column of names."""
    for at, delimiter in ((at, d) for at in range(min(len(lines), 4)) for d in _DELIMITERS):
        titles = _cells(lines[at].lower(), delimiter)
        name = next((title for title in NAME_TITLES if title in titles), None)
        if not name or len(titles) < 2 or any(title.isdecimal() for title in titles):
            continue
        rows = [dict(zip(titles, _cells(x, delimiter), strict=False)) for x in lines[at + 1 :]]
        has_ids = any(title in titles for title in _ID_TITLES)
        if not (has_ids or (rows and all(len(row) > 1 for row in rows))):
            continue
        columns = [title for title in (*_ID_TITLES, *NAME_TITLES) if title in titles]
        ids = [c for c in columns if all(row.get(c, "").isdecimal() for row in rows)]
        name = next((t for t in NAME_TITLES if t in titles and t not in ids), name)
        names = [row.get(name, "") for row in rows]
        return by_id(zip((int(row[ids[0]]) for row in rows), names, strict=True)) if ids else names
    return None


def _numbered(lines: list[str]) -> dict[int, str] | None:
    """Reads lines that each have an id, below at most one title."""
    for pattern in (_ID_FIRST, _ID_LAST, *_SPACED):
        first, *rest = map(pattern.fullmatch, lines)
        found = [match for match in (first, *rest) if match]
        if not (found and all(rest)):
            continue
        ids, names = [int(m["id"]) for m in found], [_unquoted(m["name"]) for m in found]
        # A name may hold a number too: "16:9", "1 euro" and "2 euro", "zone 1" and "zone 2".
        are_ids = min(ids) <= 1 or bool(first and not any(map(str.isdecimal, names)))
        if pattern in _SPACED:
            counts = 0 in ids or (bool(first) and ids == list(range(1, len(ids) + 1)))
            are_ids = counts and len(set(names)) > max(1, len(names) * 0.75)
        if are_ids:
            unnumbered_background = {0: lines[0]} if background_ids(lines[:1]) else {}
            return unnumbered_background | by_id(zip(ids, names, strict=True))
    unnumbered = [line for line in lines if not _ID_FIRST.fullmatch(line)]
    if 0 < len(unnumbered) < len(lines) / 2:
        raise ValueError(f"numbers its lines, but not {unnumbered[-1]!r}; number all or none")
    return None


def _label_map(text: str) -> dict[int, str]:
    """Reads TensorFlow's label_map.pbtxt."""
    pairs = []
    for item in _PBTXT_ITEM.findall(text):
        fields = {k: _unquoted(v) for k, v in re.findall(r"(\w+)\s*:\s*('.*?'|\".*?\"|\d+)", item)}
        if fields.get("id", "").isdecimal():
            pairs.append((int(fields["id"]), fields.get("display_name", fields.get("name", ""))))
    return by_id(pairs)


def parse_lines(text: str) -> Names:
    """Returns the names in their order, or by their ids."""
    if items := _label_map(text):
        return items
    lines = [line.strip().strip(_DELIMITERS + " ") for line in text.splitlines()]
    # LabelMe's __ignore__ has the id −1, and a spreadsheet may begin with its separator.
    lines = [x for x in lines if x and not re.match(r"#(\s|$)|```|__ignore__$|sep=.?$", x)]
    if len(lines) == 1 and not _ID_FIRST.fullmatch(lines[0]):
        cells = max((lines[0].split(d) for d in _DELIMITERS), key=len)
        is_row = len(cells) > 2 or background_ids(cells)  # "person, individual" is one name
        if is_row and not any(cell.strip(" :").isdecimal() for cell in cells):
            lines = [cell.strip() for cell in cells]
    if any(len(line) > _LONGEST_LINE for line in lines):
        raise ValueError(f"has a line of over {_LONGEST_LINE} letters; write one name a line")
    if (table := _table(lines)) is not None:
        return table
    if len(lines) > 1 and (re.fullmatch("[^:]*:", lines[0]) or lines[0].lower() in _LIST_TITLES):
        lines = lines[1:]
    if all(line[:2] in ("- ", "* ") for line in lines):
        lines = [line[2:] for line in lines]
    if all(_COLOUR.search(line) for line in lines):
        lines = [_COLOUR.sub("", line, count=1) for line in lines]
    return (lines and _numbered(lines)) or [_unquoted(line) for line in lines]
