"""Finds the clips in a folder, so that the user can step from one to the next."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from maskscope.app.media.opening import names_no_file
from maskscope.app.media.patterns import is_pattern
from maskscope.app.media.pictures import is_picture, natural_key
from maskscope.app.media.suffixes import VIDEOS
from maskscope.interop.system.errors import InputError


def _holds_pictures(folder: Path) -> bool:
    return os.access(folder, os.R_OK) and any(map(is_picture, folder.iterdir()))


def clips_in(text: str | None) -> Sequence[str | None]:
    """Expands a pattern to the videos and projects that match, for shells that do not."""
    if text and not names_no_file(text) and is_pattern(text):
        found = sorted(glob.glob(text), key=natural_key)  # noqa: PTH207
        if clips := [name for name in found if name.lower().endswith((*VIDEOS, ".maskscope"))]:
            return clips
    return [text]


def neighbour(address: str | None, step: int) -> Path:
    """Returns the next (`step` 1) or previous (−1) video, picture or folder of the same kind."""
    if address is None or names_no_file(address) or is_pattern(address):
        raise InputError("Only a file or a folder has clips beside it.")
    path = Path(address)

    def is_same_kind(other: Path) -> bool:
        if os.path.isdir(path) or os.path.isdir(other):
            return os.path.isdir(path) and os.path.isdir(other) and _holds_pictures(other)
        if is_picture(path):
            return is_picture(other)
        return other.suffix.lower() in (*VIDEOS, path.suffix.lower())

    visible = {other for other in path.parent.iterdir() if not other.name.startswith(".")}
    ordered = sorted({path, *visible}, key=natural_key)[::step]
    if found := next(filter(is_same_kind, ordered[ordered.index(path) + 1 :]), None):
        return found
    raise InputError(f"{path.name} is the {'last' if step > 0 else 'first'} clip in its folder.")
