"""Recognises a source by its content, and tells a folder's own pictures from later ones."""

import errno
import glob
import hashlib
import os
import re
import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from maskscope.app.media.opening import SourceOptions, files_of, is_pattern
from maskscope.app.media.released_listing import released_files_of
from maskscope.interop.system.files import absolute_path

_PIECES, _PIECE_BYTES = 128, 1 << 19
_NEWEST_TRIED = 5
_NAMES_LISTED = 5


class StoredPicture(NamedTuple):
    name: str  # its path from the source's folder
    size: int
    crc: int  # of what the digest covers of it
    pages: int


@dataclass(frozen=True)
class Fingerprint:
    digest: str = ""  # empty if the source is no file
    pictures: tuple[StoredPicture, ...] = ()  # of a folder or a pattern, in playing order
    has_new_frames: bool = False  # release 0.1 would play other frames, or in another order

    def options_for(self, place: str | None, options: SourceOptions) -> SourceOptions:
        """Returns the options that give the same frames again, with the same numbers."""
        if not (place and self.digest):
            return options
        root = _root(place)
        frames = tuple(root / own.name for own in self.pictures for _ in range(own.pages))
        is_counted = bool(frames) or not self.has_new_frames
        return replace(options, pictures=frames or None, first_pages_only=is_counted)


class Match(NamedTuple):
    fingerprint: Fingerprint  # with the names that the pictures have now
    notes: tuple[str, ...] = ()


class ChangedPicturesError(Exception):
    """Some of a project's own pictures have other content. The message lists them."""


def _is_listed(place: str) -> bool:
    return os.path.isdir(place) or is_pattern(place)


def _root(place: str) -> Path:
    """Returns the folder itself, or the deepest one that holds all that a pattern can match."""
    path = Path(place)
    while is_pattern(str(path)):
        path = path.parent
    # A pattern's folder is escaped.
    return path if path.exists() else Path(next(glob.iglob(str(path)), path))  # noqa: PTH207


def _pieces(sizes: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Yields what the digest covers, as a file's number, an offset and a length.

    That is the whole of a small source, or else pieces spread evenly from first to last.
    """
    starts = list(accumulate(sizes, initial=0))
    total = starts[-1]
    if total <= _PIECES * _PIECE_BYTES:
        yield from ((number, 0, size) for number, size in enumerate(sizes))
        return
    for n in range(_PIECES):
        at = (total - _PIECE_BYTES) * n // (_PIECES - 1)
        number = bisect_right(starts, at) - 1
        yield number, at - starts[number], _PIECE_BYTES


def _read(file: str | Path, offset: int, length: int) -> bytes:
    with open(file, "rb", buffering=0) as opened:  # noqa: PTH123
        opened.seek(offset)
        return opened.read(length)


def fingerprint_of(place: str, frames: Sequence[Path]) -> Fingerprint:
    """Reads the source at `place`, given the file of each frame. May raise `OSError`."""
    if not frames:
        raise FileNotFoundError(errno.ENOENT, "It holds no pictures", place)
    pages = Counter(frames)
    files = list(pages)
    sizes, crcs = [file.stat().st_size for file in files], [0] * len(files)
    digest = hashlib.sha256(",".join(map(str, sizes)).encode())
    for number, offset, length in _pieces(sizes):
        digest.update(piece := _read(files[number], offset, length))
        crcs[number] = zlib.crc32(piece, crcs[number])
    found = Fingerprint(f"sha256:{digest.hexdigest()}", has_new_frames=len(frames) > len(files))
    if not _is_listed(place):
        return found
    own = dict.fromkeys(names := _names(place, files))
    released = [name for name in _names(place, released_files_of(place)) if name in own]
    return replace(
        found,
        pictures=tuple(map(StoredPicture, names, sizes, crcs, pages.values())),
        has_new_frames=found.has_new_frames or released != names,
    )


def _names(place: str, files: Sequence[Path]) -> list[str]:
    if os.path.isdir(place):
        return [file.name for file in files]
    root = _root(place).resolve()
    return [Path(os.path.relpath(absolute_path(file), root)).as_posix() for file in files]


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_LISTED
    return ", ".join(names[:_NAMES_LISTED]) + f" and {more} more" * (more > 0)


def _gone_and_changed(fingerprint: Fingerprint, root: Path) -> tuple[list[str], list[str]]:
    pictures, folder = fingerprint.pictures, f"{root}{os.sep}"
    gone, changed, crcs = set(), set(), dict[int, int]()
    for number, picture in enumerate(pictures):
        try:
            if os.stat(folder + picture.name).st_size != picture.size:  # noqa: PTH116
                changed.add(number)
        except (FileNotFoundError, NotADirectoryError):
            gone.add(number)
    for number, offset, length in _pieces([picture.size for picture in pictures]):
        if number not in gone:
            piece = _read(folder + pictures[number].name, offset, length)
            crcs[number] = zlib.crc32(piece, crcs.get(number, 0))
    changed |= {number for number, crc in crcs.items() if crc != pictures[number].crc}
    return [pictures[n].name for n in sorted(gone)], [pictures[n].name for n in sorted(changed)]


def _added_note(fingerprint: Fingerprint, place: str) -> tuple[str, ...]:
    own = {picture.name for picture in fingerprint.pictures}
    # Sorting a long listing takes a while, and most often nothing was added.
    if not own or (os.path.isdir(place) and own.issuperset(os.listdir(place))):  # noqa: PTH208
        return ()
    added = [name for name in _names(place, files_of(place)) if name not in own]
    note = f"These pictures in {place} came after the project, and are left out: {_listed(added)}."
    return (note,) if added else ()


def _likely_own(files: list[Path], saved_at: float) -> Iterator[list[Path]]:
    """Yields guesses at which pictures were there first, for a project that has no list of them."""
    times = {file: file.stat().st_mtime for file in files}
    yield [file for file in files if times[file] <= saved_at]
    shapes = {file: re.sub(r"\d+", "0", file.name) for file in files}
    for usual, _ in Counter(shapes.values()).most_common(2):
        yield [file for file in files if shapes[file] == usual]
    by_age = sorted(files, key=times.__getitem__)
    for count in range(1, _NEWEST_TRIED + 1):
        newest = set(by_age[-count:])
        yield [file for file in files if file not in newest]
        yield files[:-count]


def _listings(fingerprint: Fingerprint, place: str, saved_at: float) -> Iterator[list[Path]]:
    if fingerprint.pictures:  # they may have been renamed
        if len(files := files_of(place)) == len(fingerprint.pictures):
            pairs = zip(files, fingerprint.pictures, strict=True)
            yield [file for file, own in pairs for _ in range(own.pages)]
    else:
        yield (released := [file for file in released_files_of(place) if file != Path(place)])
        yield from _likely_own(released, saved_at)


def recognise(fingerprint: Fingerprint, place: str, saved_at: float = 0.0) -> Match | None:
    """Returns a match if the source at `place` is the fingerprint's. May raise `OSError`.

    `saved_at` is the time of the project's file.
    """
    if not _is_listed(place):
        is_same = fingerprint_of(place, [Path(place)]).digest == fingerprint.digest
        return Match(replace(fingerprint, pictures=())) if is_same else None
    gone, changed = list[str](), list[str]()
    if fingerprint.pictures:
        gone, changed = _gone_and_changed(fingerprint, _root(place))
        if not (gone or changed):
            return Match(fingerprint, _added_note(fingerprint, place))
    tried: list[list[Path]] = [[]]
    for files in _listings(fingerprint, place, saved_at):
        if files not in tried:
            tried.append(files)
            found = fingerprint_of(place, files)
            if found.digest == fingerprint.digest:
                return Match(found, _added_note(found, place))
    if changed:
        also = f"; these are gone: {_listed(gone)}" * bool(gone)
        raise ChangedPicturesError(f"These pictures differ: {_listed(changed)}{also}.")
    if len(gone) == len(fingerprint.pictures):
        return None
    note = f"These pictures of the project are gone from {place}: {_listed(gone)}."
    return Match(fingerprint, (f"{note} Their masks are kept.", *_added_note(fingerprint, place)))
