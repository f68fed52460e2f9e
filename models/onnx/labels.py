"""Reads class names from a text file with one name per line, or from JSON."""

import json
import unicodedata
from pathlib import Path

from maskscope.interop.frames.result import MAX_CLASSES
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import read_small_file, read_text


class NamesFromFile(tuple[str, ...]):
    """Class names that remember their file, so that no output replaces it."""

    path: Path


def _clean_name(name: str) -> str:
    """Normalises whitespace and composes accents, since the font cannot draw combining ones."""
    return unicodedata.normalize("NFC", " ".join(name.replace("\0", "").split()))


def names_in(data: object) -> tuple[str, ...] | None:
    """Returns the names in a list, or in a table by id, whose gaps become empty names."""
    if isinstance(data, dict):
        if not (data and all(str(key).isdecimal() and len(str(key)) < 9 for key in data)):
            return None
        by_id = {int(key): name for key, name in data.items()}
        data = [by_id.get(n, "") for n in range(min(max(by_id), MAX_CLASSES) + 1)]
    if isinstance(data, list) and data and all(isinstance(name, str) for name in data):
        return tuple(map(_clean_name, data))
    return None


def read_labels(path: Path) -> tuple[str, ...]:
    if path.suffix.lower() != ".json":
        text = read_text(path, "labels file")
        names = names_in([line for line in text.splitlines() if line.strip()])
    else:
        try:
            data = json.loads(read_small_file(path, "labels file"))
        except ValueError as error:
            raise InputError(f"The labels file {path} is not valid JSON: {error}.") from error
        names = names_in(data.get("id2label", data) if isinstance(data, dict) else data)
    if not names:
        raise InputError(
            f"The labels file {path} holds no names; write one a line, or a list in a .json file."
        )
    found = NamesFromFile(names)
    found.path = path
    return found
