"""Reads the table in which a data set names the values or colours of its label pictures."""

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from maskscope.app.scoring.label_picture import VALUES, colour_of
from maskscope.interop.system.errors import InputError

_FILE_NAMES = re.compile(
    r"(labelmap|label_colou?rs|_?classes|(label_)?class_dict(_seg)?)\.(txt|csv)", re.IGNORECASE
)
_FOLDERS_UP = 2
HEX_COLOUR = r"#[0-9a-fA-F]{6}"
_CELL = re.compile(r'\s*"((?:[^"]|"")*)"\s*|([^,;:|\t]+)')
_NUMBER = r"\d{1,5}(?:\.0+)?"
_CHANNELS = {"r": 0, "red": 0, "g": 1, "green": 1, "b": 2, "blue": 2}


@dataclass(frozen=True)
class ClassTable:
    title: str
    names: dict[int | str, str]  # by value, or by colour

    @property
    def has_values(self) -> bool:
        return any(isinstance(key, int) for key in self.names)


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


def cells_of(line: str) -> list[str]:
    """Splits a row at any usual separator outside quotes, and drops the empty cells."""
    cells = (quoted.replace('""', '"') or bare for quoted, bare in _CELL.findall(line))
    return [cell.strip() for cell in cells if cell.strip()]


def without_comment(line: str) -> str:
    return re.sub(rf"(?!{HEX_COLOUR}\b)(?<![^\s,;\d])#.*", "", line).strip()


def _fields(line: str) -> list[int | str]:
    """Returns a row's numbers and texts. In a row without separators, spaces separate them."""
    cells = cells_of(line)
    if len(cells) == 1:
        numbers = rf"(?:{_NUMBER}|{HEX_COLOUR})(?:\s+{_NUMBER})*"
        row = re.fullmatch(rf"({numbers})\s+(.*)|(.*?)\s+({numbers})", cells[0])
        cells = [cell for cell in row.groups() if cell] if row else cells
    fields: list[int | str] = []
    for cell in cells:
        words = cell.strip("()[]").split()
        are_numbers = all(re.fullmatch(_NUMBER, word) for word in words)
        fields += [int(float(word)) for word in words] if are_numbers else [cell]
    return fields


def _row(line: str, header: list[str]) -> tuple[list[int | str], str] | None:
    """Returns the value, the colour or both that a row names, and the name."""
    if cvat := re.fullmatch(r"(.+?):(\d{1,3}),(\d{1,3}),(\d{1,3}):[^:]*:[^:]*", line):
        fields: list[int | str] = [cvat[1].strip(), *map(int, cvat.groups()[1:])]
    else:
        fields = _fields(line)
    texts = [field for field in fields if isinstance(field, str)]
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


def parse_table(text: str, title: str) -> ClassTable:
    """Reads rows of a name with a value, a colour or both, below any title and header."""
    lines = [(n, without_comment(line)) for n, line in enumerate(text.splitlines(), 1)]
    lines = [(n, line) for n, line in lines if cells_of(line)]
    names: dict[int | str, str] = {}
    header: list[str] = []
    for position, (number, line) in enumerate(lines):
        row = _row(line, header)
        if not names and line != lines[-1][1]:
            # A title may hold a number too, but it has not the shape of the row below it.
            below = _row(lines[position + 1][1], header)
            shapes = [list(map(type, each[0])) if each else None for each in (row, below)]
            is_title = shapes[0] != shapes[1] and (len(cells_of(line)) == 1 or not row)
            if is_title or not row:
                header = [cell.lower() for cell in cells_of(line)]
                continue
        if row is None:
            raise InputError(
                f"Line {number} of {title} is no class name with a value or colour, such as "
                f"1,car or car,255,0,0: {line[:80]!r}."
            )
        for key in row[0]:
            if names.setdefault(key, row[1]) != row[1]:
                raise InputError(f"{title} calls {key} both {names[key]!r} and {row[1]!r}.")
    if not names:
        raise InputError(f"{title} names no classes.")
    return ClassTable(title, names)
