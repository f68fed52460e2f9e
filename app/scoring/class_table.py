"""Reads the table in which a data set names the values or colours of its label pictures."""

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from maskscope.app.scoring.label_picture import VALUES, LabelPicture, colour_of
from maskscope.app.scoring.text_rows import HEX_COLOUR, Row, rows_of
from maskscope.interop.system.errors import InputError

_FILE_NAMES = re.compile(
    r"(labelmap|label_colou?rs|_?classes|(class|label)_names|(labels?_)?class_dict(_seg)?)"
    r"\.(txt|csv)",
    re.IGNORECASE,
)
_FOLDERS_UP = 2
_MAX_ROW = 1000  # characters
_NUMBER = r"\d{1,5}"
_CVAT_ROW = re.compile(r"(.*?):(\d{1,3})[,;\t](\d{1,3})[,;\t](\d{1,3}):[^:]*:[^:]*")
_CHANNELS = {"r": 0, "red": 0, "g": 1, "green": 1, "b": 2, "blue": 2}


@dataclass(frozen=True)
class ClassTable:
    title: str
    names: dict[int | str, str]  # by value, or by colour

    @property
    def has_values(self) -> bool:
        return any(isinstance(key, int) for key in self.names)

    def require_values_of(self, sample: list[LabelPicture]) -> None:
        """Raises if it is a table of other values, such as a detector's classes from 0."""
        values = {value for picture in sample if picture.has_ids for value in picture.colours}
        if values == {0, 255} and 255 not in self.names:
            values = {1}
        if self.has_values and (unnamed := values - {0, 255} - self.names.keys()):
            raise InputError(f"It has no name for the label pictures' class {min(unnamed)}.")


def plain(name: str) -> str:
    """Returns a class name without case and punctuation, so that TV/monitor is tv_monitor."""
    letters = re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())
    return "background" if letters == "bg" else letters or name


def tables_in(folder: Path) -> list[Path]:
    """Returns the files that are named as class tables are."""
    with suppress(OSError):
        return sorted(path for path in folder.iterdir() if _FILE_NAMES.fullmatch(path.name))
    return []


def tables_above(path: Path) -> Iterator[Path]:
    """Yields the class tables in the folders just above `path`, the nearest first."""
    for folder in Path(os.path.normpath(path.absolute())).parents[:_FOLDERS_UP]:
        yield from tables_in(folder)


def _fields(row: Row) -> list[int | str]:
    """Returns a row's numbers and texts. In a row without separators, spaces separate them."""
    cells = row.cells
    if len(cells) == 1:
        numbers = rf"(?:{_NUMBER}|{HEX_COLOUR})(?:\s+{_NUMBER})*"
        found = re.fullmatch(rf"({numbers})\s+(.*)|(.*?)\s+({numbers})", cells[0])
        cells = [cell for cell in found.groups() if cell] if found else cells
    fields: list[int | str] = []
    for cell in cells:
        words = cell.strip("()[]").split()
        are_numbers = all(re.fullmatch(_NUMBER, word) for word in words)
        fields += [int(word) for word in words] if are_numbers else [cell]
    return fields


def _entry(row: Row, header: list[str]) -> tuple[list[int | str], str] | None:
    """Returns the value, the colour or both that a row names, and the name."""
    if len(row.text) > _MAX_ROW:
        return None
    if cvat := _CVAT_ROW.fullmatch(row.text.replace('"', "")):
        fields: list[int | str] = [cvat[1].strip(), *map(int, cvat.groups()[1:])]
    else:
        fields = _fields(row)
    texts = [field for field in fields if isinstance(field, str) and field]
    keys = [text.lower() for text in texts if re.fullmatch(HEX_COLOUR, text)][:1]
    names = [text for text in texts if not re.fullmatch(HEX_COLOUR, text)]
    numbers = [field for field in fields if isinstance(field, int)]
    if not names and len(fields) == 2 and not keys:  # Roboflow's classes may be called 0, 1, …
        names = [str(numbers.pop())]
    columns = dict(zip(header, fields, strict=True)) if len(header) == len(fields) else {}
    by_channel = {_CHANNELS[title]: n for title, n in columns.items() if title in _CHANNELS}
    rgb = [n for _, n in sorted(by_channel.items()) if isinstance(n, int)]
    if len(rgb) == 3:
        ids = (n for title, n in columns.items() if re.search(r"id$|index|idx|value", title))
        numbers = [n for n in ids if isinstance(n, int)][:1]
    elif len(numbers) == 3 or (len(numbers) == 4 and isinstance(fields[1], str)):
        numbers, rgb = numbers[:-3], numbers[-3:]
    if len(rgb) == 3 and max(rgb) < 256:
        keys.append(colour_of(*rgb))
    if not names or len(numbers) > 1 or max(numbers, default=0) >= VALUES or not keys + numbers:
        return None
    return [*numbers, *keys], names[0]


def _listed(rows: list[Row]) -> dict[int | str, str]:
    """Reads labelme's list of names. One that lacks the background may count from 0 or from 1."""
    names = [row.text for row in rows if row.text != "__ignore__"]
    is_list = names and plain(names[0]) == "background" and not re.search("[,;:]", names[0])
    return dict(enumerate(names)) if is_list else {}


def _shape(row: Row) -> list[type]:
    return list(map(type, entry[0])) if (entry := _entry(row, [])) else []


def _below_titles(rows: list[Row]) -> list[Row]:
    for position, (row, below) in enumerate(pairwise(rows)):
        # A title may hold a number too, but it has not the shape of the row below it.
        own, other = _shape(row), _shape(below)
        is_title = (own != other and len(row.cells) == 1) if own else row.may_be_title
        if not is_title:
            return rows[position:]
    return rows[-1:]


def parse_table(text: str, title: str) -> ClassTable:
    """Reads rows of a name with a value, a colour or both, below any title and header."""
    header, rows = rows_of(text)
    if names := _listed(rows):
        return ClassTable(title, names)
    for row in rows if header else _below_titles(rows):
        if (entry := _entry(row, header)) is None:
            raise InputError(
                f"Line {row.number} of {title} is no class name with a value or colour, such as "
                f"1,car or car,255,0,0: {row.text[:80]!r}."
            )
        keys, name = entry
        for key in keys:
            if names.setdefault(key, name) != name:
                raise InputError(f"{title} calls {key} both {names[key]!r} and {name!r}.")
    if not names:
        raise InputError(f"{title} names no classes.")
    return ClassTable(title, names)
