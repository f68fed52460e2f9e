"""Reads YOLO segmentation: a text file for each frame, with a class and a polygon in each row."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from maskscope.app.imports.labels import TrackCollector
from maskscope.app.imports.linking import Linker
from maskscope.app.imports.masks import from_yolo_polygon
from maskscope.app.imports.target import Target
from maskscope.app.scoring.label_folder import listings
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import read_text
from maskscope.models.onnx.labels import names_in, read_labels

YAML = ".yaml", ".yml"
_NAME_LISTS = "classes.txt", "obj.names", "labels.txt"
_NO_LABELS = re.compile(
    r"(_?classes|labels|labelmap|(class|label)_(names|colou?rs)|readme.*|licen[cs]e|notes"
    r"|train|val|valid|trainval|test)\.txt",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
_FOLDERS_UP = 2  # from labels/train to data.yaml
_SAMPLED_FILES = 50
_SLACK = 0.01  # by which Ultralytics lets a point lie outside the picture


@dataclass(frozen=True)
class DataSet:
    root: Path
    labels: list[Path]
    names_file: Path | None


def _yaml(path: Path) -> dict[str, Any]:
    import yaml  # type: ignore[import-untyped, unused-ignore]

    try:  # all is text to this loader, so `no` stays a name
        data = yaml.load(read_text(path, "data set file"), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {error}.") from error
    if not (isinstance(data, dict) and data.keys() & {"names", "nc"}):
        raise InputError(f"{path} describes no YOLO data set, since it has neither names nor nc.")
    return data


def _names_file(folder: Path) -> Path | None:
    """Returns the nearest file that names the classes."""
    folder = Path(os.path.normpath(folder.absolute()))
    for place in (folder, *folder.parents[:_FOLDERS_UP]):
        with suppress(OSError):
            files = sorted(file for file in place.iterdir() if not file.name.startswith("."))
            for file in sorted(files, key=lambda file: file.stem.lower() != "data"):
                if file.suffix.lower() in YAML:
                    with suppress(InputError):  # data.yaml is meant, even if it is damaged
                        return file if file.stem.lower() == "data" or _yaml(file) else None
            if lists := [file for file in files if file.name.lower() in _NAME_LISTS]:
                return lists[0]
    return None


def _texts_in(root: Path) -> list[Path]:
    """Returns the text files that may be labels: those in folders called labels, if any is."""
    found = [f for f in listings(root, (".txt",)) if f.names]
    found = [f for f in found if "labels" in map(str.lower, f.parts)] or found
    return [f.folder / name for f in found for name in f.names if not _NO_LABELS.fullmatch(name)]


def _label_folders(base: Path, data: dict[str, Any]) -> Iterator[Path]:
    """Yields the folders of labels that pair with the folders of pictures in a data.yaml."""
    for split in ("train", "val", "test"):
        given = data.get(split) or []
        for entry in given if isinstance(given, list) else [given]:
            text = re.sub(r"(.*)\bimages\b", r"\1labels", str(entry).replace("\\", "/"))
            # Roboflow writes ../train for a folder that is beside the file.
            places = (
                Path(os.path.normpath(base / way)) for way in (text.removeprefix("../"), text)
            )
            yield from islice(filter(os.path.isdir, places), 1)


def described_by(path: Path) -> DataSet:
    """Returns the data set of a data.yaml."""
    data, beside = _yaml(path), Path(os.path.normpath(path.absolute().parent))
    for base in (beside / str(data.get("path") or ""), beside):
        if folders := list(dict.fromkeys(_label_folders(base, data))):
            root = Path(os.path.commonpath([folder.parent for folder in folders]))
            labels = dict.fromkeys(file for folder in folders for file in _texts_in(folder))
            return DataSet(root, list(labels), path)
    return DataSet(beside, _texts_in(beside), path)


def of_file(path: Path) -> DataSet:
    return DataSet(path.parent, [path], _names_file(path.parent))


def in_folder(folder: Path) -> DataSet | None:
    """Returns the data set, or None if the folder's text files are no rows of numbers."""
    labels = _texts_in(folder)
    for file in labels[:: len(labels) // _SAMPLED_FILES + 1]:
        with suppress(InputError):
            rows = [cells for _, cells in _lines(file)]
            if not rows or any(len(row) >= 5 and all(map(_NUMBER.fullmatch, row)) for row in rows):
                return DataSet(folder, labels, _names_file(file.parent) or _names_file(folder))
    is_named = labels and "labels" in labels[0].absolute().parts[-3:-1]
    return DataSet(folder, labels, _names_file(folder)) if is_named else None


def _lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yields the number and the cells of each line that has any, whatever separates them."""
    is_empty = os.path.isfile(path) and not path.stat().st_size
    for number, line in enumerate(
        [] if is_empty else read_text(path, "label file").splitlines(), 1
    ):
        text = line.partition("#")[0].replace('"', "").strip(", \t")
        has_decimal_commas = "." not in text and re.search(r"\d[ \t;|]+\d", text)
        if cells := re.findall(
            r"[^\s,;|]+", text.replace(",", ".") if has_decimal_commas else text
        ):
            yield number, cells


def _row(cells: list[str], names: tuple[str, ...] | None) -> tuple[str, HostArray]:
    """Returns a row's category and its points, from 0 to 1. Raises `ValueError` with the cause."""
    try:
        values = np.array(cells, np.float64)
    except ValueError:
        bad = next((cell for cell in cells if not _NUMBER.fullmatch(cell)), cells[0])
        raise ValueError(f"has {bad[:40]!r} where a number belongs") from None
    number, points = values[0], values[1:]
    if not (number >= 0 and number.is_integer()):
        raise ValueError(f"begins with {cells[0]}, which is no class number")
    if len(points) in (4, 5):
        raise ValueError("is a box, and no polygon; export the labels for segmentation")
    if len(points) % 2 or len(points) < 6:
        raise ValueError(f"has {len(points)} numbers after its class, not three or more x and y")
    if not (np.abs(points - 0.5) <= 0.5 + _SLACK).all():
        raise ValueError("has a point outside the picture; x and y run from 0 to 1")
    if names is not None and number >= len(names):
        raise ValueError(f"has the class {number:.0f}, but only {len(names)} are listed")
    name = names[int(number)] if names else ""
    return name or f"class {number:.0f}", points.reshape(-1, 2)


def _rows(path: Path, names: tuple[str, ...] | None) -> Iterator[tuple[str, HostArray]]:
    lines = list(_lines(path))
    is_data = (bool(_NUMBER.fullmatch(cells[0]) or _is_numbers(cells[1:])) for _, cells in lines)
    first = next((n for n, found in enumerate(is_data) if found), 0)  # below any titles
    seen = set[tuple[str, ...]]()
    for number, cells in lines[first:]:
        if tuple(cells) not in seen:  # Ultralytics drops a repeated row too
            seen.add(tuple(cells))
            try:
                yield _row(cells, names)
            except ValueError as error:
                raise InputError(f"Line {number} of {path} {error}.") from None


def _is_numbers(cells: list[str]) -> bool:
    return len(cells) >= 4 and all(map(_NUMBER.fullmatch, cells))


def _names(path: Path | None) -> tuple[str, ...] | None:
    if path is None or path.suffix.lower() not in YAML:
        return read_labels(path) if path else None
    if not (given := _yaml(path).get("names")):
        return None
    if (names := names_in(given)) is None:
        raise InputError(f"The names in {path} are neither a list nor a table by class number.")
    return names


def read(data: DataSet, target: Target, collector: TrackCollector) -> None:
    if not data.labels:
        raise InputError(f"{collector.path} has no label files; they belong in labels/train.")
    names, linker = _names(data.names_file), Linker(collector)
    if data.labels == [collector.path]:
        files = {collector.defaults.frame: collector.path}
    else:
        files = target.match(data.root, data.labels)
    if unused := set(data.labels) - set(files.values()):
        collector.note(target.leave_out(data.root, unused, files))
    target.use_frames(files)
    for frame in target.frames():
        size, rows = target.size(frame), _rows(files[frame], names)
        instances = [(name, from_yolo_polygon(points * size, size)) for name, points in rows]
        linker.add(frame, instances, files[frame])
