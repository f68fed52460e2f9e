"""The ground truth of a source: its label pictures, and what their values mean."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from maskscope.app.media.source import Source
from maskscope.app.scoring.class_mapping import Classes, ClassMapping
from maskscope.app.scoring.class_table import (
    ClassTable,
    parse_table,
    tables_above,
    tables_in,
)
from maskscope.app.scoring.conventions import Note, sample_of
from maskscope.app.scoring.label_folder import listings
from maskscope.app.scoring.label_picture import LabelPicture, read_label_picture
from maskscope.app.scoring.map_options import map_file, read_given
from maskscope.app.scoring.matching import match
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.picture import Picture
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import read_text


@dataclass(frozen=True)
class TruthRequest:
    """The ground-truth options. The texts are as typed, and empty for the defaults."""

    folder: Path  # or a single file
    ignore: str = ""
    mapping: str = ""
    pattern: str = ""

    @property
    def is_coco(self) -> bool:
        return self.folder.suffix.lower() == ".json"

    def files(self) -> Iterable[Path]:
        """Yields every file that scoring may read. It opens none of them, and never raises."""
        if path := map_file(self.mapping):
            yield path
        if os.path.isfile(self.folder):
            yield self.folder
        yield from tables_above(self.folder)
        with suppress(InputError):
            for listing in listings(self.folder):
                yield from (listing.folder / name for name in listing.names)
                yield from tables_in(listing.folder)


class Truth:
    """A source's label pictures. It never changes once made. `notes` says what was assumed."""

    def __init__(self, request: TruthRequest, source: Source) -> None:
        if source.live:
            raise InputError(
                f"{source.name} is live, so no label picture can belong to its frames."
            )
        given = read_given(request.mapping, request.ignore)
        matches = match(request.folder, source, request.pattern.strip())
        self.request, self.files, self._pages = request, matches.files, matches.pages
        self.notes = list(matches.notes)
        sample = sample_of(list(self.files), self._read)
        self._mapping = ClassMapping(sample, given, given.table or self._table_near(sample))

    def _read(self, index: int) -> LabelPicture:
        return read_label_picture(self.files[index], self._pages.get(index, 0))

    def _table_near(self, sample: list[LabelPicture]) -> ClassTable | None:
        """Returns the nearest class table. A file may have such a name and be something else."""
        root = self.request.folder
        inside = (folder for folder in sample[0].path.parents if folder.is_relative_to(root))
        for path in (*chain.from_iterable(map(tables_in, inside)), *tables_above(root)):
            try:
                table = parse_table(read_text(path, "class table"), path.name)
                table.require_values_of(sample)
                return table
            except InputError as error:
                self.notes.append(f"{path} is not used. {error}")
        return None

    def ids(self, picture: Picture, classes: Classes, note: Note) -> HostArray | None:
        """Returns the picture's true ids as the model's or `IGNORED`, or None if it has none.

        `note` is told what is assumed in giving them.
        """
        if picture.index not in self.files:
            return None
        labels = self._read(picture.index)
        height, width = labels.values.shape
        if (width, height) != picture.size:
            raise InputError(
                f"{labels.path} is {width}×{height} and its frame "
                f"{picture.size[0]}×{picture.size[1]}; save label pictures at the frames' size."
            )
        return self._mapping.ids(labels, classes, note)
