"""Reads --map and --ignore."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import dropwhile
from pathlib import Path

from maskscope.app.scoring.class_table import ClassTable, parse_table, plain
from maskscope.app.scoring.label_picture import VALUES
from maskscope.app.scoring.text_rows import HEX_COLOUR, Row, rows_of, with_whole_numbers
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import is_pipe, read_text

IGNORED = -1
Key = int | str  # a value, a colour as #rrggbb, or a class name of the data set
Target = int | str  # an id, IGNORED, or a class name of the model
_IDS_OR_RANGE = r"(\d{1,5})(?:[-\u2013](\d{1,5}))?"
_COLUMN_ENTRY = f"{_IDS_OR_RANGE}|{HEX_COLOUR}|ignore"
_TARGET_TITLE = re.compile(r"^to\b|target|new|model|train")
_read_pipe = cache(read_text)  # the window reads its options again whenever one changes


@dataclass(frozen=True)
class Given:
    """What the user has said about the label pictures' values."""

    mapping: dict[Key, Target]
    ignored: list[Key] | None  # None without --ignore
    table: ClassTable | None

    @property
    def is_empty(self) -> bool:
        return not self.mapping and self.ignored is None


def map_file(text: str) -> Path | None:
    """Returns the file that --map names, unless it gives its entries directly."""
    text = text.strip()
    is_file = text and ("=" not in text or os.path.exists(text))
    return Path(os.path.expanduser(text)) if is_file else None  # noqa: PTH111


def _keys(text: str) -> list[Key]:
    """Returns what a value, range, colour or name stands for, and nothing for any other text."""
    if match := re.fullmatch(_IDS_OR_RANGE, text):
        ids = range(int(match[1]), int(match[2] or match[1]) + 1)
        return list(ids) if ids.stop <= VALUES else []
    if re.fullmatch(HEX_COLOUR, text):
        return [text.lower()]
    return [plain(text)] if re.match(r"[\d_]*[^\W\d_]", text) and "=" not in text else []


def _entries(text: str) -> list[str]:
    """Splits a list. Spaces separate entries too, unless they are inside a name."""
    text = re.sub(r"\s?([=\-\u2013])\s?", r"\1", re.sub(r"[^\S\n]+", " ", text).replace("\n", ";"))
    entries: list[str] = []
    for piece in filter(None, (piece.strip() for piece in re.split("[,;]", text))):
        has_name = piece.count("=") < 2 and re.search(r"[^\W\d_]{2} [^\W\d_]", piece)
        entries += [piece] if has_name else piece.split()
    return entries


def _mapping_of(entries: Iterable[str]) -> dict[Key, Target]:
    mapping: dict[Key, Target] = {}
    for entry in entries:
        left, _, right = entry.partition("=")
        keys, targets = _keys(left), [IGNORED] if plain(right) == "ignore" else _keys(right)
        if not (keys and targets and len(targets) in (1, len(keys))) or right.startswith("#"):
            raise InputError(
                "--map takes entries such as 255=1, 1-150=0-149, 0=ignore, #ff0000=2 or "
                f"Pedestrian=person, not {entry[:80]!r}."
            )
        for n, key in enumerate(keys):
            if mapping.setdefault(key, target := targets[n % len(targets)]) != target:
                raise InputError(f"--map gives the value {key} two meanings.")
    return mapping


def parse_mapping(text: str) -> dict[Key, Target]:
    return _mapping_of(_entries(text))


def parse_ignored(text: str) -> list[Key]:
    keys = [] if text.lower() == "none" else [_keys(entry) for entry in _entries(text)]
    if not all(keys):
        raise InputError(f"--ignore takes values such as 255 or 0,250-255, or none, not {text!r}.")
    return [key for some in keys for key in some]


def _written_entries(row: Row) -> list[str]:
    """Returns the entries of a row that has them as --map takes them, or with arrows."""
    text = re.sub("[-=]>|→", "=", row.text).replace('"', "")
    has_entries = re.search(r"\w\W*=\s*[\w#-]", text)
    return _entries(re.sub(rf"(?!{HEX_COLOUR}\s*=)#.*", "", text)) if has_entries else []


def _two_columns(row: Row, header: list[str]) -> list[str]:
    """Returns the entry of a row such as 7,1, and nothing for a row of a class table."""
    cells = row.cells[0].split() if len(row.cells) == 1 else row.cells
    titles = zip(header, cells, strict=False)
    is_target = {cell: bool(_TARGET_TITLE.search(title)) for title, cell in titles}
    pair = [cell for cell in cells if re.fullmatch(_COLUMN_ENTRY, cell, re.IGNORECASE)]
    if len(pair) != 2:
        return []
    key, target = sorted(pair, key=lambda cell: is_target.get(cell, False))
    # A name beside a value and a colour is a class table's row.
    return [] if "#" in target or ("#" in key and len(cells) > 2) else [f"{key}={target}"]


def _read_json(text: str, path: Path) -> dict[Key, Target]:
    try:
        pairs = json.loads(with_whole_numbers(text))
    except (ValueError, RecursionError) as error:
        raise InputError(f"The --map file {path} is not valid JSON: {error}.") from error
    written = ((key, n if isinstance(n, str) else json.dumps(n)) for key, n in pairs.items())
    return _mapping_of(f"{key.strip()}={target.strip()}" for key, target in written)


def _read_map(path: Path) -> tuple[dict[Key, Target], ClassTable | None]:
    text = (_read_pipe if is_pipe(path) else read_text)(path, "--map file")
    if text.lstrip().startswith("{"):
        return _read_json(text, path), None
    header, rows = rows_of(text)
    found = {row: _written_entries(row) or _two_columns(row, header) for row in rows}
    entries = sum(map(bool, found.values()))
    others = sum(not found[row] and bool(re.search(r"[\d#]", row.text)) for row in rows)
    if rows and others >= entries and not any(map(_written_entries, rows)):
        return {}, parse_table(text, str(path))
    if not header:
        rows = list(dropwhile(lambda row: not found[row] and _is_title(row), rows))
    if bad := next((row for row in rows if not found[row]), None):
        raise InputError(
            f"Line {bad.number} of the --map file {path} is no entry such as 7=1 or 7,1: "
            f"{bad.text[:80]!r}."
        )
    if header and not rows:
        raise InputError(f"The --map file {path} has nothing below its header.")
    return _mapping_of(entry for row in rows for entry in found[row]), None


def _is_title(row: Row) -> bool:
    return row.may_be_title and not re.match(r"\d", row.text) and "=" not in row.text


def read_given(mapping: str, ignore: str) -> Given:
    path, ignore = map_file(mapping), ignore.strip()
    entries, table = _read_map(path) if path else (parse_mapping(mapping), None)
    return Given(entries, parse_ignored(ignore) if ignore else None, table)
