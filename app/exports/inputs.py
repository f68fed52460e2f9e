"""Keeps any output from replacing a file that is being read, by whatever path either is named."""

import os
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path

from maskscope.app.media.opening import files_of, names_no_file
from maskscope.app.media.playlists import with_listed_files
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import absolute_path


def source_files(source: str | None) -> Iterator[Path]:
    """Yields the files of a source. A folder is listed only once the first is asked for."""
    if source is not None and not names_no_file(source):
        files = files_of(source)
        yield from with_listed_files(files[0]) if len(files) == 1 else files


def _identity(path: str | Path) -> Hashable:
    """Returns what all names of a file share, be they links or in another case; None if absent."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    if not status.st_ino:  # some network drives number no files
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino


def require_inputs_safe(targets: Iterable[tuple[str, str | Path]], inputs: Iterable[Path]) -> None:
    """Raises `InputError` if a target is one of the inputs, which are read only if a target exists.

    Each target is a path, after the word for it in the message, such as its option.
    """
    existing = {identity: option for option, path in targets if (identity := _identity(path))}
    for path in inputs if existing else ():
        if option := existing.get(_identity(path)):
            raise InputError(
                f"{path} is a source of this run and would be lost; give another {option}."
            )


def require_no_input(option: str, path: Path | None, inputs: Iterable[Path]) -> None:
    """Does the same for one file, if it is given."""
    require_inputs_safe([(option, absolute_path(path))] if path else [], inputs)
