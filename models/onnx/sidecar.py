"""Reads and writes the TOML file beside a model, whose keys are the command line's options."""

import os
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import (
    is_pipe,
    read_text,
    require_file,
    write_atomically,
    writing,
)
from maskscope.models.onnx.choices import Choices, option_name, parse, parse_value, tensor_choice
from maskscope.models.onnx.labels import names_in, read_labels

VERSION = 1
_KEYS = {option_name(key): key for key in Choices.__dataclass_fields__}


def sidecar_of(model: Path) -> Path:
    return model.with_suffix(".maskscope.toml")


def _text_of(path: Path) -> str:
    if is_pipe(path):
        require_file(path, "settings file")
    has_text = os.path.exists(path) and path.stat().st_size
    return "\n".join(read_text(path, "settings file").splitlines()) if has_text else ""


def _as_option_text(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    return ",".join(map(_as_option_text, value)) if isinstance(value, list | tuple) else str(value)


def _value(path: object, folder: Path, key: str, value: object) -> Any:
    subject = f"{option_name(key)} in {path}"
    if key == "labels":
        is_file = isinstance(value, str | os.PathLike)
        names = read_labels(folder / _as_option_text(value)) if is_file else names_in(value)
        if names is None:
            raise InputError(f"{subject} takes a list of names, or the name of a file.")
        return names
    if key == "tensor" and isinstance(value, list | tuple):
        return tensor_choice(list(map(str, value)))
    if key not in ("values", "states"):
        return parse(key, _as_option_text(value), subject)
    if not isinstance(value, Mapping):
        raise InputError(f"{subject} must be a table: [{option_name(key)}], then NAME = VALUE.")
    if key == "states":
        return {name: str(output) for name, output in value.items()}
    texts = {name: _as_option_text(given) for name, given in value.items()}
    return {name: parse_value(text, folder, f"{name} in {path}") for name, text in texts.items()}


def _table(text: str) -> dict[str, Any]:
    return {key.lower(): value for key, value in tomllib.loads(text).items()}


def _choices(path: Path, text: str) -> Choices:
    try:
        table = _table(text)
    except ValueError as error:  # also for a number of thousands of digits
        raise InputError(f"{path} is not valid TOML: {error}; correct or delete it.") from error
    if (version := table.pop("version", VERSION)) not in (VERSION, str(VERSION)):
        raise InputError(
            f"{path} has version {version!r}, and this maskscope reads {VERSION}; update maskscope."
        )
    if isinstance(labels := table.get("labels"), str):
        require_file(path.parent / labels, "labels file")  # no pipe, since it is read at each load
    return from_table(table, path, path.parent)


def from_table(table: Mapping[str, object], path: object, folder: Path) -> Choices:
    """Parses a table of settings. Errors name `path`, and file names are relative to `folder`."""
    values = {}
    for name, value in table.items():
        if not (key := _KEYS.get(name.replace("_", "-"))):
            raise InputError(f"{path} has the unknown key {name!r}; use {', '.join(_KEYS)}.")
        values[key] = _value(path, folder, key, value)
    return Choices(**values)


def read_sidecar(model: Path) -> Choices:
    path = sidecar_of(model)
    return _choices(path, _text_of(path))


def referenced_files(model: Path) -> list[Path]:
    """Returns the labels file and the pictures that the model's sidecar names, unread."""
    path, files = sidecar_of(model), list[Path]()
    with suppress(InputError, ValueError, OSError):  # `read_sidecar` reports the error
        table = _table(_text_of(path))
        if isinstance(labels := table.get("labels"), str):
            files.append(path.parent / labels)
        files += from_table({"set": table.get("set", {})}, path, path.parent).pictures
    return files


def _file_text(file: Path, folder: Path | None) -> str:
    """Names a file from `folder`, so that the two can be moved together."""
    with suppress(ValueError):  # on another drive of Windows
        file = Path(os.path.relpath(file, folder.resolve())) if folder else file
    return file.as_posix()


def _toml_value(key: str, value: Any, folder: Path | None) -> Any:
    if value == ():
        return {"crop": "none", "classes": "all"}.get(key, "auto")
    if key == "size":
        return f"{value[0]}x{value[1]}"
    if key == "scale" and value == 1 / 255:
        return "1/255"
    if key == "values":
        return {
            name: _file_text(given, folder) if isinstance(given, Path) else list(given)
            for name, given in value.items()
        }
    if isinstance(value, str):
        return str(value)
    return list(value) if isinstance(value, tuple) else value


def as_table(choices: Choices, folder: Path | None = None) -> dict[str, Any]:
    """Returns what `from_table` reads. Without a `folder`, files are named by their whole path."""
    return {
        option_name(key): _toml_value(key, value, folder) for key, value in choices.explicit.items()
    }


def write_sidecar(model: Path, choices: Choices) -> Path:
    """Saves `choices`, keeping comments and unchanged entries. A broken file is left alone."""
    import tomlkit

    path = sidecar_of(model)
    text = _text_of(path)
    before, after = _choices(path, text).explicit, choices.explicit
    document = tomlkit.parse(text + "\n" if text else f"version = {VERSION}\n")
    for name, key in _KEYS.items():
        if before.get(key) == after.get(key):
            continue
        name = next((own for own in document if own.lower() in (key, name)), name)
        if key in after:
            document[name] = _toml_value(key, after[key], path.parent)
        else:
            # Keep it as a comment: it described another output, and may have been work to write.
            item: Any = document.item(name)
            line = " ".join(tomlkit.dumps({name: item.unwrap()}).splitlines())
            document.add(tomlkit.comment(f"before: {line} {item.trivia.comment}".strip()))
            del document[name]
    with writing(path):
        write_atomically(path, tomlkit.dumps(document).encode())
    return path
