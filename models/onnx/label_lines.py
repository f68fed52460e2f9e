"""Parses class names that stand one a line: bare, numbered, or with a colour.

Its errors are `ValueError`s whose text follows the file's name.
"""

import re

from maskscope.interop.frames.class_names import background_ids
from maskscope.models.onnx.label_tables import DELIMITERS, LIST_TITLES, Names, by_id, parse_table

_ID = r"(?P<id>\d{1,8})"
_SIGN = r"\s*(?:[-=]>|[:=,;|\t\uff1a\uff0c])"  # with the colon and comma of Chinese keyboards
_ID_FIRST = re.compile(
    rf"(?i:(?:class|label|id) ?|[(\['\"])?{_ID}"
    rf"(?:[\])'\"]?{_SIGN}|[.)\]](?!\d)|\s+[-\u2013]\s)\s*(?P<name>.+)"
)
_ID_LAST = re.compile(rf"(?P<name>.*?\S){_SIGN}\s*{_ID}")
_SPACED = (
    re.compile(rf"{_ID}(?: +|-(?!\d))(?P<name>.+)"),
    re.compile(rf"(?P<name>.*\S) +\(?{_ID}\)?"),
)
# ITK-SNAP's numbers between the id and the name, and 3D Slicer's RGBA after it.
_COLOUR_TABLES = (
    re.compile(rf"{_ID}(?:\s+[\d.]+){{3,6}}\s+(?P<name>[^\d\s].*)"),
    re.compile(rf"{_ID}\s+(?P<name>\S+)(?:\s+\d{{1,3}}){{4}}"),
)
# LabelMe's __ignore__ has the id −1, and a spreadsheet may begin with its separator.
_SKIPPED = re.compile(r"(#+|//)(\s|$)|```|__ignore__$|sep=.?$")
_MINUS_ONE = re.compile(rf"\[?-1\]?(?:{_SIGN}|\s).+|.+(?:{_SIGN}|\s)\s*-1")
_RGB = r"[(\[\"]?\d{1,3}(?:[,;\s]+\d{1,3}){2}[)\]\"]?"
# CVAT's name:r,g,b:parts:actions, a colour after the name, and CamVid's before it.
_COLOUR = re.compile(
    rf":(?:{_RGB})?:[^:]*:[^:]*$|[:,;\s]+(?:{_RGB}|#[0-9a-fA-F]{{6}})$|^{_RGB}\s+(?=\D)"
)
_PBTXT_ITEM = re.compile(r"item\s*\{([^{}]*)\}")
_LONGEST_LINE = 1000  # beyond it the patterns would be slow, and a line is no single class


def _unquoted(name: str) -> str:
    name = name.strip()
    is_quoted = len(name) > 1 and name[0] == name[-1] and name[0] in "'\""
    return name[1:-1] if is_quoted else name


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


def _lines(text: str) -> list[str]:
    """Returns the lines without comments and margins. A single row becomes a line for each cell."""
    lines = [line.replace("\xa0", " ").strip() for line in text.splitlines()]
    lines = [line for line in lines if line.strip(DELIMITERS + " ") and not _SKIPPED.match(line)]
    if not all(line.startswith("#") for line in lines):
        lines = [line for line in lines if not (line[0] == "#" and line[1].isalpha())]
    lines = [line.split(" # ")[0].rstrip(DELIMITERS + " ") for line in lines]
    if len(lines) != 1:
        return lines
    cells = [cell.strip() for cell in max((lines[0].split(d) for d in DELIMITERS), key=len)]
    is_row = len(cells) > 2 or bool(background_ids(cells))  # "person, individual" is one name
    is_row = is_row and not any(cell.strip(" :").isdecimal() for cell in cells)
    is_row = is_row and parse_table(lines) is None
    return cells if is_row or all(map(_ID_FIRST.fullmatch, cells)) else lines


def parse_lines(text: str) -> Names:
    """Returns the names in their order, or by their ids."""
    if items := _label_map(text):
        return items
    lines = _lines(text)
    if any(len(line) > _LONGEST_LINE for line in lines):
        raise ValueError(f"has a line of over {_LONGEST_LINE} letters; write one name a line")
    if (table := parse_table(lines)) is not None:
        return table
    lines = [line.lstrip(DELIMITERS + " ") for line in lines]
    is_title = bool(lines) and re.fullmatch(r"[^:]*:|(?i:(id )?name r g b)", lines[0])
    if len(lines) > 1 and (is_title or lines[0].lower() in LIST_TITLES):
        lines = lines[1:]
    if all(line[:2] in ("- ", "* ") for line in lines):
        lines = [line[2:] for line in lines]
    for pattern in _COLOUR_TABLES:
        if len(found := list(filter(None, map(pattern.fullmatch, lines)))) == len(lines):
            return by_id((int(match["id"]), _unquoted(match["name"])) for match in found)
    if all(_COLOUR.search(line) for line in lines):
        lines = [_COLOUR.sub("", line, count=1) for line in lines]
    classes = [line for line in lines if not _MINUS_ONE.fullmatch(line)]
    return _numbered(classes or lines) or [_unquoted(line) for line in lines]
