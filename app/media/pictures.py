"""Plays picture files as a sequence."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path

from maskscope.app.media.levels import FileSource, survey_indices
from maskscope.app.media.samples import Samples
from maskscope.app.media.stills import Still, StillReader
from maskscope.app.media.suffixes import COMMON_PICTURES, SPECIALIST_PICTURES
from maskscope.interop.frames.picture import Picture
from maskscope.interop.system.errors import InputError

SUFFIXES = (*COMMON_PICTURES, *SPECIALIST_PICTURES)
_RATE = 25.0
_FILES_SEARCHED_FOR_STACKS = 500  # in a row; opening every file of a long clip would take seconds


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def natural_key(name: str | Path) -> tuple[list[int | str], str]:
    """Returns a sort key that puts 2 before 10."""
    parts = re.split(r"(\d+)", str(name).casefold())
    return [int(part) if n % 2 else part for n, part in enumerate(parts)], str(name)


class PictureSource(FileSource):
    """Plays picture files in the order given, and each stack among them page by page.

    A file that is given several times in a row is a stack of that many pages, even if it is gone.
    """

    def __init__(
        self,
        name: str,
        files: Sequence[Path],
        first_pages_only: bool = False,
        notes: Sequence[str] = (),
    ) -> None:
        super().__init__(name, _RATE)
        self.files: list[Path] = []
        self.paths: list[Path] = []  # the file of each frame
        self.pages: list[int | None] = []  # each frame's page, or None if it has the file to itself
        self._reader = StillReader()
        since_stack = 0
        for file, repeats in groupby(files):
            count = len(list(repeats))
            if count == 1 and not first_pages_only and since_stack < _FILES_SEARCHED_FOR_STACKS:
                count = self._reader.count_pages(file)
            since_stack = since_stack + 1 if count == 1 else 0
            self.files.append(file)
            self.paths += [file] * count
            self.pages += range(count) if count > 1 else [None]
        self._reader.close()
        self._warned_of: set[str] = set()
        self._substitute: tuple[range, Still] | None = None  # and the frames that it stands in for
        for note in notes:
            self._warn(note)

    @property
    def length(self) -> int:
        return len(self.paths)

    def stem(self, index: int) -> str:
        """Returns the name that a frame's labels and outputs have, such as stack_00002."""
        stem, page = self.paths[index].stem, self.pages[index]
        return stem if page is None else f"{stem}_{page:05}"

    def picture(self, index: int) -> Picture | None:
        if index >= len(self.paths):
            return None
        try:
            still, is_substitute = self._read(index), False
        except InputError as error:
            if not (neighbour := self._neighbour(index)):
                raise
            self._note_damage(f"Frame {index} is left out: {error}")
            still, is_substitute = neighbour, True
        else:
            if still.has_more and self.pages[index] is None:
                words = "holds several pictures; only the first is shown."
                self._warn_once("pages", f"{self.paths[index]} {words}")
            if still.note:
                self._warn_once("bands", still.note)
        self.has_levels |= still.samples is not None
        return replace(
            still.picture(self._levels_for(still.samples, index) if still.samples else None),
            timestamp=index / _RATE,
            index=index,
            stem=self.stem(index),
            is_substitute=is_substitute,
        )

    def _read(self, index: int) -> Still:
        return self._reader.read(self.paths[index], self.pages[index] or 0)

    def _warn_once(self, topic: str, warning: str) -> None:
        if topic not in self._warned_of:
            self._warned_of.add(topic)
            self._warn(warning)

    def _neighbour(self, index: int) -> Still | None:
        """Returns the last picture before an unreadable one, or else the first after it."""
        for other in chain(range(index, -1, -1), range(index + 1, self.length)):
            if self._substitute and other in self._substitute[0]:
                gap, still = self._substitute
                self._substitute = range(gap.start, max(gap.stop, index + 1)), still
                return still
            if other != index:
                with suppress(InputError):
                    still = self._read(other)
                    gap = range(other + 1, index + 1) if other < index else range(other)
                    self._substitute = gap, still
                    return still
        return None

    def _survey(self, pixels: int) -> Iterator[Samples]:
        for index in survey_indices(self.length, pixels):
            with suppress(InputError):
                if samples := self._read(index).samples:
                    yield samples

    def close(self) -> None:
        self._reader.close()
