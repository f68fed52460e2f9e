"""Expands a pattern of file names: a glob, or a numbered sequence such as shot.%04d.exr."""

import glob
import os
import re
from pathlib import Path

from maskscope.app.media.pictures import is_picture

_COUNTER = re.compile(r"(?:%0?(\d{0,2})d|(#+))(?![^\W_])")
_RANGE = re.compile(r"\[[^]]*\w-\w[^]]*\]")
_CHOICE = re.compile(r"\{([^{}]*,[^{}]*)\}")


def is_pattern(text: str) -> bool:
    """Returns whether `text` is a pattern. The name of a file that exists never is."""
    path = Path(text)
    is_sequence = is_picture(path) and (_COUNTER.search(path.name) or _RANGE.search(path.name))
    is_choice = is_picture(path) and _CHOICE.search(path.name)
    return bool(re.search(r"[*?]", text) or is_sequence or is_choice) and not os.path.exists(text)


def _glob(pattern: str) -> set[Path]:
    if is_picture(path := Path(pattern)):  # cameras write .JPG
        suffix = "".join(f"[{c.lower()}{c.upper()}]" for c in path.suffix[1:])
        pattern = f"{os.path.splitext(pattern)[0]}.{suffix}"  # noqa: PTH122
    return {Path(name) for name in glob.glob(pattern, recursive=True)}  # noqa: PTH207


def _matches(pattern: str) -> set[Path]:
    """Reads brackets as a set of characters, else as themselves; and {a,b} as a choice."""
    literal = re.sub(r"\[[\[*?]\]|\[", lambda m: "[[]" if m[0] == "[" else m[0], pattern)
    found = _glob(pattern) or (_glob(literal) if literal != pattern else set())
    if not found and (choice := _CHOICE.search(pattern)):
        before, after = pattern[: choice.start()], pattern[choice.end() :]
        return {path for word in choice[1].split(",") for path in _matches(before + word + after)}
    return found


def expand(pattern: str) -> set[Path]:
    path = Path(pattern)
    counters = [] if re.search(r"[*?]", path.name) else list(_COUNTER.finditer(path.stem))
    if not counters:
        return _matches(pattern)
    last = counters[-1]
    before, after = path.stem[: last.start()], path.stem[last.end() :]
    width = int(last[1] or 1) if last[2] is None else len(last[2])
    stem = re.compile(rf"{re.escape(before)}\d{{{width},}}{re.escape(after)}")
    return {p for p in _matches(str(path.with_stem("*"))) if stem.fullmatch(p.stem)}
