"""Reads class names from a text file, a table, JSON or YAML."""

import ast
import json
import re
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any

from maskscope.interop.frames.class_names import background_ids
from maskscope.interop.frames.result import MAX_CLASSES
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import read_text
from maskscope.models.onnx.label_lines import parse_lines
from maskscope.models.onnx.label_tables import NAME_TITLES, by_id

NAME_KEYS = "id2label", "names", "labels", "classes", "class_names"
_FILE_KEYS = *NAME_KEYS, "label2id", "categories"
_IGNORED_ID = 255


class NamesFromFile(tuple[str, ...]):
    """Class names that remember their file, so that no output replaces it."""

    path: Path


def _clean_name(name: str) -> str:
    """Normalises whitespace and composes accents, since the font cannot draw combining ones."""
    return unicodedata.normalize("NFC", " ".join(name.replace("\0", "").split()))


def names_for_channels(names: tuple[str, ...], channels: int) -> tuple[str, ...]:
    """Settles what a name for 255 is: the white of a mask, or no class of so few channels."""
    if len(names) != _IGNORED_ID + 1:
        return names
    if channels > 1:
        return _without_ignored(names, channels)
    is_white = not any(names[1:-1]) and bool(background_ids(names[:1]))
    return (names[0] or "background", names[-1]) if is_white else names


def _without_ignored(names: tuple[str, ...], classes: int) -> tuple[str, ...]:
    if len(names) == _IGNORED_ID + 1 > classes + 1 and not any(names[classes + 1 : -1]):
        return names[: classes + bool(names[classes])]
    return names


def without_surplus(names: tuple[str, ...], classes: int) -> tuple[str, ...]:
    """Drops what is too many and no class: the id that is ignored, a title, or the gap before 1."""
    names = _without_ignored(names, classes)
    is_shifted = len(names) == classes + 1 and names[0].lower() in ("", *NAME_TITLES)
    return names[1:] if is_shifted else names


def _is_id(value: object) -> bool:
    return str(value).isdecimal() and len(str(value)) < 9


def names_in(data: object) -> tuple[str, ...] | None:
    """Returns the names in a list, or in a table by id, whose gaps become empty names."""
    if isinstance(data, dict):
        # Other keys are comments, or ids such as −1 for what is ignored.
        names = {
            int(key): "" if name is None else name for key, name in data.items() if _is_id(key)
        }
        if len(names) * 2 <= len(data):
            return None
        data = [names.get(n, "") for n in range(min(max(names), MAX_CLASSES) + 1)]
    if isinstance(data, list | tuple) and data and all(isinstance(name, str) for name in data):
        return tuple(map(_clean_name, data))
    return None


def _names_part(data: Any) -> object:
    """Finds the list or the table by id in a document, such as a data set's or a COCO file."""
    if isinstance(data, dict):
        data = next((data[key] for key in _FILE_KEYS if data.get(key)), data)
    if isinstance(data, dict) and all(_is_id(k) and isinstance(v, dict) for k, v in data.items()):
        data = [{"id": key, **row} for key, row in data.items()]
    if isinstance(data, list) and all(isinstance(row, list) and len(row) == 2 for row in data):
        data = {str(key): value for key, value in data}
    if isinstance(data, dict) and len(data) > 1 and not names_in(data):
        if all(isinstance(colour, list) and len(colour) == 3 for colour in data.values()):
            return list(data)
        is_by_name = all(map(_is_id, data.values()))
        return by_id((int(n), name) for name, n in data.items()) if is_by_name else None
    if isinstance(data, list) and all(isinstance(row, dict) and "name" in row for row in data):
        if all(_is_id(row.get("id")) for row in data):
            return by_id((int(row["id"]), row["name"]) for row in data)
        return [row["name"] for row in data]
    return data


def _yaml(text: str) -> object:
    import yaml  # type: ignore[import-untyped, unused-ignore]

    try:
        return yaml.load(text, yaml.BaseLoader)  # all is text to it, so `no` stays a name
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from error


def _parsed(text: str, suffix: str) -> object:
    if suffix in (".json", ".yaml", ".yml"):
        try:
            data = json.loads(text) if suffix == ".json" else _yaml(text)
        except ValueError as error:
            raise ValueError(
                f"is not valid {'JSON' if suffix == '.json' else 'YAML'}: {error}"
            ) from error
        is_bare_lines = isinstance(data, str) and suffix != ".json"
        return parse_lines(text) if is_bare_lines else _names_part(data)
    if assigned := re.fullmatch(r"\s*(?:\w+\s*=\s*)?([(\[{].*)", text, re.DOTALL):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError):  # as in Python's source
            if names_in(data := _names_part(ast.literal_eval(assigned[1]))):
                return data
    # A pipe has no suffix.
    if text.lstrip().startswith(("[", "{")) or "\nnames:" in f"\n{text}":
        for read in (json.loads, _yaml):
            with suppress(ValueError):
                if names_in(data := _names_part(read(text))) or text.lstrip()[0] == "{":
                    return data
    return parse_lines(text)


def read_labels(path: Path) -> tuple[str, ...]:
    text = read_text(path, "labels file")
    try:
        names = names_in(_parsed(text, path.suffix.lower()))
    except RecursionError:
        names = None
    except ValueError as error:
        raise InputError(f"The labels file {path} {error}.") from error
    if not (names and any(names)):
        raise InputError(
            f"The labels file {path} holds no names; write one a line, or a list in a .json file."
        )
    found = NamesFromFile(names)
    found.path = path
    return found
