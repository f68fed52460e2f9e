"""Reads a file of class names: one a line, class 0 first."""

import codecs
from pathlib import Path

from maskscope.interop.errors import InputError
from maskscope.interop.files import require_file


def read_labels(path: Path) -> tuple[str, ...]:
    require_file(path, "labels file")
    data = path.read_bytes()
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"The labels file {path} is not UTF-8 text (byte {error.start}); save it as UTF-8."
        ) from error
    names = tuple(line.strip() for line in text.splitlines() if line.strip())
    if not names or "\0" in text:
        raise InputError(f"The labels file {path} holds no names; write one a line, as UTF-8.")
    return names
