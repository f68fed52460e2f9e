"""Reads a picture file, or plays several as a sequence."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from maskscope.app.media.source import Source
from maskscope.app.media.stills import count_pages, read_page
from maskscope.interop.frames.picture import Picture
from maskscope.interop.system.errors import InputError

SUFFIXES = (
    *(".avif", ".bmp", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
    *(".heic", ".heif"),
)
_RATE = 25.0


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def natural_key(name: str | Path) -> tuple[list[int | str], str]:
    """Returns a sort key that puts 2 before 10."""
    parts = re.split(r"(\d+)", str(name).casefold())
    return [int(part) if n % 2 else part for n, part in enumerate(parts)], str(name)


def in_natural_order(paths: Iterable[Path]) -> list[Path]:
    """Returns the picture files among `paths` that are not hidden, in natural order."""
    visible = (p for p in paths if is_picture(p) and not p.name.startswith(".") and p.is_file())
    return sorted(visible, key=natural_key)


class PictureSource(Source):
    """Plays picture files in the order given, and each stack among them page by page."""

    def __init__(self, name: str, files: Sequence[Path], first_pages_only: bool = False) -> None:
        super().__init__(name, _RATE)
        self.files = tuple(files)
        self.paths: list[Path] = []  # the file of each frame
        self.pages: list[int | None] = []  # each frame's page, or None if it has the file to itself
        for file in files:
            count = 1 if first_pages_only else count_pages(file)
            self.paths += [file] * count
            self.pages += range(count) if count > 1 else [None]
        self._warned_of_more = False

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
            picture, has_more = read_page(self.paths[index], self.pages[index] or 0)
            if has_more and self.pages[index] is None and not self._warned_of_more:
                self._warned_of_more = True
                self._warn(f"{self.paths[index]} holds several pictures; only the first is shown.")
        except InputError as error:
            if not (substitute := self._neighbour(index)):
                raise
            self._note_damage(f"Frame {index} is left out: {error}")
            picture = replace(substitute, is_substitute=True)
        return replace(picture, timestamp=index / _RATE, index=index, stem=self.stem(index))

    def _neighbour(self, index: int) -> Picture | None:
        for other in chain(reversed(range(index)), range(index + 1, self.length)):
            with suppress(InputError):
                return read_page(self.paths[other], self.pages[other] or 0)[0]
        return None
