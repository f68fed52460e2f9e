"""Tells which format a file or a folder of annotations has, and reads it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from maskscope.app.imports import coco, png, yolo
from maskscope.app.imports.labels import Defaults, Labels, TrackCollector
from maskscope.app.imports.masks import Size
from maskscope.app.imports.target import Target
from maskscope.app.media.pictures import is_picture
from maskscope.app.scoring.class_table import tables_above, tables_in
from maskscope.app.scoring.label_folder import LOSSLESS, SUFFIXES, listings
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import require_file

_SAMPLED = 3
_FORMATS = "PNG masks, a COCO .json file or YOLO segmentation"


def _coco_files(folder: Path) -> list[Path]:
    found = (f.folder / name for f in listings(folder, (".json",)) for name in f.names)
    return [
        file for file in found if len(file.relative_to(folder).parts) < 3 and coco.is_coco(file)
    ]


def _resolve(path: Path) -> yolo.DataSet | Path:
    """Returns a YOLO data set, a COCO file, or a label picture or a folder of them."""
    if os.path.isdir(path):
        if data := yolo.in_folder(path):
            return data
        if len(files := _coco_files(path)) > 1:
            raise InputError(f"{path} holds {files[0].name} and {files[1].name}; give one of them.")
        if not (files or any(listing.names for listing in listings(path))):
            raise InputError(f"The folder {path} holds no annotations; give {_FORMATS}.")
        return files[0] if files else path
    require_file(path, "annotation file")
    if (suffix := path.suffix.lower()) in yolo.YAML:
        return yolo.described_by(path)
    if suffix == ".txt":
        return yolo.of_file(path)
    if suffix not in (".json", *SUFFIXES):
        raise InputError(f"{path} is in no format that can be imported; give {_FORMATS}.")
    return path


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json" and not os.path.isdir(path)


def read_annotations(path: Path, target: Target, defaults: Defaults) -> Labels:
    """Reads all of them, or raises `InputError`."""
    found, collector = _resolve(path), TrackCollector(path, defaults)
    if isinstance(found, yolo.DataSet):
        yolo.read(found, target, collector)
    elif _is_json(found):
        coco.read(found, target, collector)
    else:
        png.read(found, target, collector)
    return collector.labels(target.times)


def are_annotations(path: Path, frame_size: Size, any_size: bool) -> bool:
    """Tells whether a picture or a folder holds labels, and is not meant to be played.

    Masks count only at the frame's size, unless `any_size` is set.
    """
    pictures = [path]
    if os.path.isdir(path):
        try:
            pictures = sorted(p for p in path.iterdir() if is_picture(p) and p.name[0] != ".")
            if not pictures:  # so it cannot be played
                if yolo.in_folder(path) or _coco_files(path):
                    return True
                pictures = [f.folder / f.names[0] for f in listings(path) if f.names][:1]
        except (OSError, InputError):  # opening it says why
            return False
    sample = pictures[:: len(pictures) // _SAMPLED + 1]
    return bool(sample) and all(
        each.suffix.lower() in LOSSLESS and png.looks_like_mask(each, frame_size, any_size)
        for each in sample
    )


def annotation_files(path: Path) -> Iterator[Path]:
    """Yields every file that `read_annotations` may read. It never raises."""
    with suppress(InputError):
        if isinstance(found := _resolve(path), yolo.DataSet):
            yield from (*found.labels, *filter(None, [found.names_file]))
            return
        yield from () if _is_json(found) else tables_above(found)
        if os.path.isfile(found):
            yield found
            return
        for listing in listings(found):
            yield from (listing.folder / name for name in listing.names)
            yield from tables_in(listing.folder)
