"""Reads masks from label pictures, in which each value or colour is an object."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from maskscope.app.imports.labels import TrackCollector
from maskscope.app.imports.masks import Size, placed
from maskscope.app.imports.target import Target, ambiguous
from maskscope.app.scoring import affixes
from maskscope.app.scoring.class_table import (
    ClassTable,
    parse_table,
    plain,
    tables_above,
    tables_in,
)
from maskscope.app.scoring.conventions import Convention, sample_of
from maskscope.app.scoring.label_folder import listings
from maskscope.app.scoring.label_picture import (
    BLACK,
    LabelPicture,
    colour_of,
    count_pages,
    read_label_picture,
)
from maskscope.app.scoring.map_options import Given
from maskscope.app.scoring.matching import AmbiguousLabelsError, Matches, match
from maskscope.interop.frames.bitmap import Bitmap, box_of
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import read_text
from maskscope.models.tracking.prompts import MAX_ID, MAX_OBJECTS
from maskscope.render import palette

_VOID = 255
_THREADS = 4
_EDGE_SHARE = 0.1  # of the pixels; in a photo most differ from their neighbour
_Key = int | str  # an id, or a colour


class _Frame(NamedTuple):
    size: Size
    masks: dict[_Key, tuple[Bitmap, str]]  # each with its category
    notes: list[str]


def _masks_of(picture: LabelPicture, wanted: list[int]) -> Iterator[Bitmap]:
    values, size = picture.values, (picture.values.shape[1], picture.values.shape[0])
    left, top, right, bottom = box_of(values) if 0 not in wanted else (0, 0, *size)
    values = values[top:bottom, left:right]
    return (placed(values == value, left, top, size) for value in wanted)


class _Reader:
    """Reads the label pictures of one set alike. Any thread may use it."""

    def __init__(self, root: Path, matches: Matches, mask_id: int) -> None:
        self._matches, self._mask_id = matches, mask_id
        sample = sample_of(list(matches.files), self._picture)
        self._convention = Convention(sample, Given({}, None, None))
        self._table = _table_near(root, sample)

    def _picture(self, frame: int) -> LabelPicture:
        return read_label_picture(self._matches.files[frame], self._matches.pages.get(frame, 0))

    def _category(self, picture: LabelPicture, value: int, key: _Key) -> str:
        names = self._table.names if self._table else {}
        return names.get(picture.colours[value]) or names.get(value) or names.get(key) or ""

    def _key(self, picture: LabelPicture, value: int, notes: list[str]) -> _Key | None:
        """Returns the object that the value stands for, or None for the background."""
        if not picture.has_ids:
            return None if picture.colours[value] == BLACK else picture.colours[value]
        if value == _VOID and picture.palette[_VOID:] == (colour_of(*palette.colour_of(_VOID)),):
            return value  # our own masks have no void, and may have an object with this id
        if self._convention.takes_as_one(picture, value):
            return self._mask_id
        if value == _VOID:
            notes.append(f"The value {_VOID} beside other ids is void, and counts as background.")
            return None
        return value or None

    def read(self, frame: int) -> _Frame:
        picture, notes = self._picture(frame), list[str]()
        if doubt := self._convention.doubt(picture, None):
            raise InputError(
                f"{picture.path} {doubt.partition(';')[0]}; save the masks as grey PNGs with 0 for "
                "the background."
            )
        picture, objects = self._convention.apply(picture, notes.append), {}
        for value in picture.colours:
            if (key := self._key(picture, value, notes)) is not None:
                category = self._category(picture, value, key)
                if plain(category) != "background":
                    objects[value] = key, category
        if len(objects) > MAX_OBJECTS:
            raise InputError(
                f"{picture.path} shows {len(objects)} objects, and at most {MAX_OBJECTS} can be "
                "tracked; check that it is a mask with one value or colour for each."
            )
        masks = zip(objects.values(), _masks_of(picture, list(objects)), strict=True)
        height, width = np.shape(picture.values)
        return _Frame((width, height), {key: (mask, name) for (key, name), mask in masks}, notes)


def _class_tables(root: Path, picture: Path) -> Iterator[Path]:
    inside = (folder for folder in picture.parents if folder.is_relative_to(root))
    return chain(*map(tables_in, inside), tables_above(root))


def _table_near(root: Path, sample: list[LabelPicture]) -> ClassTable | None:
    """Returns the nearest class table that names the pictures' values."""
    if affixes.means_by_product(sample[0].path.parent.name):  # instances, whose ids are no classes
        return None
    for path in _class_tables(root, sample[0].path):
        with suppress(InputError):  # a file may have such a name and be something else
            table = parse_table(read_text(path, "class table"), path.name)
            table.require_values_of(sample)
            return table
    return None


def looks_like_mask(path: Path, frame_size: Size, any_size: bool) -> bool:
    """Tells a label picture from one to look at: it has 0 and a few other values, in even areas.

    One in RGB, or of one value, must have the frame's size, or it may well be a drawing.
    """
    with suppress(InputError, OSError):
        values = (picture := read_label_picture(path)).values
        with Image.open(path) as image:
            is_rgb = len(image.getbands()) > 2
        changes = int(np.count_nonzero(values[:, 1:] != values[:, :-1]))
        fits = values.shape[::-1] == frame_size or (any_size and not is_rgb and changes > 0)
        is_even = len(picture.colours) <= MAX_ID + 1 and changes < _EDGE_SHARE * values.size
        has_zero = BLACK in picture.colours.values() or (picture.has_ids and 0 in picture.colours)
        return fits and is_even and has_zero
    return False


def _match(path: Path, target: Target, collector: TrackCollector) -> Matches:
    if os.path.isfile(path) and count_pages(path) == 1:
        return Matches({collector.defaults.frame: path})
    try:
        matches = match(path, target.source)
    except AmbiguousLabelsError as error:
        raise ambiguous(path, error.frame, *error.paths) from None
    if os.path.isdir(path):
        used = set(matches.files.values())
        folders = {file.parent for file in used}
        listed = (
            f.folder / name for f in listings(path) if f.folder in folders for name in f.names
        )
        if unused := target.without_frames(file for file in listed if file not in used):
            collector.note(target.leave_out(path, unused, matches.files))
    for note in matches.notes:
        if "belong to no frame" not in note:
            collector.note(note)
    return matches


def read(path: Path, target: Target, collector: TrackCollector) -> None:
    """Reads a folder or a stack of label pictures, or a single one."""
    matches = _match(path, target, collector)
    target.use_frames(matches.files)
    reader = _Reader(path, matches, collector.defaults.mask_id)
    threads = ThreadPoolExecutor(_THREADS, "import")
    try:
        frames = threads.map(reader.read, target.times)
        for index, frame in zip(target.frames(), frames, strict=True):
            file = matches.files[index]
            target.require_size(index, frame.size, file)
            for key, (mask, category) in frame.masks.items():
                collector.add(
                    key, index, mask, file, key if isinstance(key, int) else None, category
                )
            for note in frame.notes:
                collector.note(note)
    finally:
        threads.shutdown(cancel_futures=True)
