"""Lists the files that a local ffconcat or HLS playlist makes FFmpeg read."""

import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import is_pipe, read_small_file

_CONCAT, _HLS = b"ffconcat version", b"#EXTM3U"


def _named_in(path: Path) -> list[str]:
    with path.open("rb") as file:
        if not (start := file.read(len(_CONCAT))).startswith((_CONCAT, _HLS)):
            return []
    text = os.fsdecode(read_small_file(path, "playlist"))
    if start == _CONCAT:
        return [shlex.split(rest)[0] for rest in re.findall(r"^\s*file\s+(\S.*)", text, re.M)]
    lines = (line.strip() for line in text.splitlines() if not line.startswith("#"))
    return [*filter(None, lines), *re.findall(r'URI="([^"]+)"', text)]


def with_listed_files(path: Path) -> list[Path]:
    """Returns the file, and if it is a playlist, those that it names directly or through others."""
    files, seen = [path], {os.path.realpath(path)}
    for file in files:
        with suppress(OSError, ValueError, InputError):  # opening the source reports it
            for name in [] if is_pipe(file) else _named_in(file):
                if (real := os.path.realpath(listed := file.parent / name)) not in seen:
                    seen.add(real)
                    files.append(listed)
    return files
