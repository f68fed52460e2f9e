"""Lists pictures as release 0.1 did, since its projects number their frames that way.

It shares no code with today's listing, and must never change.
"""

import glob
import os
import re
from pathlib import Path

_SUFFIXES = (
    *(".avif", ".bmp", ".heic", ".heif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm"),
    *(".tif", ".tiff", ".webp"),
)


def _key(path: Path) -> tuple[list[int | str], str]:
    parts = re.split(r"(\d+)", str(path).casefold())
    return [int(part) if n % 2 else part for n, part in enumerate(parts)], str(path)


def released_files_of(text: str) -> list[Path]:
    """Returns the files of a path, a folder or a pattern, in the order in which they played."""
    if os.path.isdir(text):
        found = Path(text).iterdir()
    elif re.search(r"[*?]", text) and not os.path.exists(text):
        found = (Path(name) for name in glob.glob(text))  # noqa: PTH207
    else:
        return [Path(text)]
    visible = (path for path in found if not path.name.startswith("."))
    return sorted((p for p in visible if p.suffix.lower() in _SUFFIXES and p.is_file()), key=_key)
