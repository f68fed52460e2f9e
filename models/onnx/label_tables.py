"""Parses class names from a table with a header, as a spreadsheet saves it.

Its errors are `ValueError`s whose text follows the file's name.
"""

import csv
import re
from collections.abc import Iterable

# The titles of a table's columns, the likeliest first.
LIST_TITLES = "names", "class_names", "class names", "labels", "classes", "categories"
NAME_TITLES = (
    *("name", "class_name", "class name", "label_name", "label name", "label", "class", "category"),
    *LIST_TITLES,
)
_ID_TITLES = "id", "idx", "index", "class_id", "class id", "label_id", "value", "pixel value"
_OTHER_ID = re.compile(
    r"((class|label|category|cat|train|pixel|mask|gr[ae]y)[ _-]?)?(id|idx|index|value|code|no\.?)"
)
DELIMITERS = "\t;,|"
_NUMBER = re.compile(r"(-?\d{1,8})(?:\.0*)?")

Names = list[str] | dict[int, str]


def by_id(pairs: Iterable[tuple[int, str]]) -> dict[int, str]:
    names: dict[int, str] = {}
    for number, name in pairs:
        if names.setdefault(number, name) != name:
            raise ValueError(f"gives the id {number} to both {names[number]!r} and {name!r}")
    return names


def _rows(lines: list[str], delimiter: str) -> list[list[str]]:
    """Returns the cells of the rows that hold a letter or a digit, as Markdown's rule does not."""
    try:
        rows = csv.reader((f"{x}\n" for x in lines), delimiter=delimiter, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in rows if re.search(r"\w", "".join(row))]
    except csv.Error as error:
        raise ValueError(f"is not a valid table: {error}") from error


def _names(rows: list[dict[str, str]], titles: list[str]) -> Names:
    numeric = [
        title
        for title in dict.fromkeys(
            (*_ID_TITLES, *NAME_TITLES, *filter(_OTHER_ID.fullmatch, titles))
        )
        if sum(bool(_NUMBER.fullmatch(row.get(title, ""))) for row in rows) * 2 > len(rows)
    ]
    named = [title for title in NAME_TITLES if title in titles]
    if not named:
        raise ValueError(f"has no column of names among {', '.join(titles)}; call one 'name'")
    name = min(named, key=lambda title: title in numeric)
    if name in numeric and len(titles) > 1 and len(numeric) == 1:  # as in "label,meaning"
        name = next(title for title in titles if title != name)
    if not numeric:
        return [row.get(name, "") for row in rows]
    pairs = []
    for row in rows:
        if number := _NUMBER.fullmatch(row.get(numeric[0], "")):
            pairs.append((int(number[1]), row.get(name, "")))
        elif re.search(r"\w", own := row.get(name, "")) and own.lower() not in ("total", "sum"):
            raise ValueError(f"has no id for {own!r} in its column {numeric[0]!r}")
    return by_id(pair for pair in pairs if pair[0] >= 0)  # −1 is for what is ignored


def parse_table(lines: list[str]) -> Names | None:
    """Returns the names, or None if none of the first lines is a header."""
    for at, delimiter in ((at, d) for at in range(min(len(lines), 4)) for d in DELIMITERS):
        titles = next(iter(_rows([lines[at].lower()], delimiter)), [])
        has_ids = any(title in titles for title in _ID_TITLES)
        is_header = has_ids or any(title in titles for title in NAME_TITLES)
        if not is_header or len(titles) < 2 or any(title.isdecimal() for title in titles):
            continue
        rows = [dict(zip(titles, x, strict=False)) for x in _rows(lines[at + 1 :], delimiter)]
        is_wide = bool(rows) and all(len(row) > 1 for row in rows)
        if is_wide or (has_ids and (not rows or any(title in titles for title in NAME_TITLES))):
            return _names(rows, titles)
    return None
