"""Lists what a folder of ground truth holds."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from maskscope.interop.system.errors import InputError

LOSSLESS = ".png", ".tif", ".tiff", ".bmp", ".pgm"
JPEG = ".jpg", ".jpeg"
SUFFIXES = *LOSSLESS, ".gif", ".pbm", ".ppm", ".webp", *JPEG
_MAX_DEPTH, _MAX_ENTRIES = 4, 1_000_000


@dataclass(frozen=True)
class Listing:
    """The pictures in one folder."""

    folder: Path
    parts: tuple[str, ...]  # the way to it from the root
    names: list[str]


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        visible = (entry for entry in entries if not entry.name.startswith("."))
        return sorted(visible, key=lambda entry: entry.name)


def listings(root: Path, suffixes: tuple[str, ...] = SUFFIXES) -> Iterator[Listing]:
    """Yields the root and then its subfolders, as they are asked for."""
    queue, seen, count = [tuple[str, ...]()], set[str](), 0
    for parts in queue:
        folder = root.joinpath(*parts)
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        try:
            entries = _entries(folder)
        except OSError as error:
            if parts and isinstance(error, PermissionError):  # such as lost+found
                continue
            raise InputError(f"The folder {folder} cannot be read: {error.strerror}.") from error
        if parts and (count := count + len(entries)) > _MAX_ENTRIES:
            raise InputError(
                f"{root} holds over {_MAX_ENTRIES:,} files; give the folder of the label pictures."
            )
        subfolders = {entry.name: (*parts, entry.name) for entry in entries if entry.is_dir()}
        names = [entry.name for entry in entries if entry.name not in subfolders]
        yield Listing(folder, parts, [name for name in names if name.lower().endswith(suffixes)])
        if len(parts) < _MAX_DEPTH:
            queue += subfolders.values()
