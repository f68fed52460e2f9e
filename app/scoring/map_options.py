"""Reads --map and --ignore."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from maskscope.app.scoring.class_table import (
    HEX_COLOUR,
    ClassTable,
    cells_of,
    parse_table,
    plain,
    without_comment,
)
from maskscope.app.scoring.label_picture import VALUES
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import is_pipe, read_text

IGNORED = -1
Key = int | str  # a value, a colour as #rrggbb, or a class name of the data set
Target = int | str  # an id, IGNORED, or a class name of the model
_IDS_OR_RANGE = r"(\d{1,5})(?:\.0+)?(?:[-\u2013](\d{1,5}))?"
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


def parse_mapping(text: str) -> dict[Key, Target]:
    mapping: dict[Key, Target] = {}
    for entry in _entries(text):
        left, _, right = entry.partition("=")
        keys, targets = _keys(left), [IGNORED] if right.lower() == "ignore" else _keys(right)
        if not (keys and targets and len(targets) in (1, len(keys))) or right.startswith("#"):
            raise InputError(
                "--map takes entries such as 255=1, 1-150=0-149, 0=ignore, #ff0000=2 or "
                f"Pedestrian=person, not {entry[:80]!r}."
            )
        for n, key in enumerate(keys):
            if mapping.setdefault(key, target := targets[n % len(targets)]) != target:
                raise InputError(f"--map gives the value {key} two meanings.")
    return mapping


def parse_ignored(text: str) -> list[Key]:
    keys = [] if text.lower() == "none" else [_keys(entry) for entry in _entries(text)]
    if not all(keys):
        raise InputError(f"--ignore takes values such as 255 or 0,250-255, or none, not {text!r}.")
    return [key for some in keys for key in some]


def _as_entries(line: str) -> str:
    """Returns a line of a map file as --map would take it, and nothing for a row of a table."""
    line = re.sub("[-=]>|→", "=", line)
    if re.search(r"\w\W*=[\s\"]*[\w#-]", line):
        return line.replace('"', "")
    cells = cells_of(line)
    cells = cells[0].split() if len(cells) == 1 else cells
    is_pair = len(cells) == 2 and re.fullmatch(f"{_IDS_OR_RANGE}|ignore", cells[1], re.IGNORECASE)
    return "=".join(cells) if is_pair and re.match(r"[\d#]", cells[0]) else ""


def _read_map(path: Path) -> tuple[dict[Key, Target], ClassTable | None]:
    text = (_read_pipe if is_pipe(path) else read_text)(path, "--map file")
    with suppress(ValueError, RecursionError):
        if isinstance(pairs := json.loads(text), dict):
            return parse_mapping(";".join(f"{key}={n}" for key, n in pairs.items())), None
    lines = [line for line in map(without_comment, text.splitlines()) if cells_of(line)]
    entries = [_as_entries(line) for line in lines]
    first = next((n for n, entry in enumerate(entries) if entry), len(lines))
    has_titles_only = all(re.match(r'"?[^\W\d_]', line) for line in lines[:first])
    is_map = has_titles_only and first < len(lines) and all(entries[first:])
    if (
        lines
        and not is_map
        and not any(e and "=" in line for e, line in zip(entries, lines, strict=True))
    ):
        return {}, parse_table(text, str(path))
    rows = list(zip(entries, lines, strict=True))[first if has_titles_only else 0 :]
    return parse_mapping("\n".join(entry or line for entry, line in rows)), None


def read_given(mapping: str, ignore: str) -> Given:
    path, ignore = map_file(mapping), ignore.strip()
    entries, table = _read_map(path) if path else (parse_mapping(mapping), None)
    return Given(entries, parse_ignored(ignore) if ignore else None, table)
