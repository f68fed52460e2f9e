"""Atomic writes, the cache, and checks on the files that users name."""

import codecs
import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import platformdirs

from maskscope.interop.system.errors import InputError, MaskscopeError

_LONGEST_TEXT = 1 << 24
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
_TAG, _partials = uuid.uuid4().hex[:12], count()


def cache_folder() -> Path:
    return Path(os.environ.get("MASKSCOPE_CACHE") or platformdirs.user_cache_dir("maskscope"))


def config_folder() -> Path:
    return Path(os.environ.get("MASKSCOPE_CONFIG") or platformdirs.user_config_dir("maskscope"))


def absolute_path(path: Path) -> Path:
    """Resolves the path, but a file that is a link keeps its own name."""
    return path.resolve() if os.path.isdir(path) else path.parent.resolve() / path.name


def partial_of(path: Path) -> Path:
    """A new name beside it, which nothing takes for a finished file."""
    return path.with_name(f".{_TAG}-{os.getpid()}-{next(_partials)}.partial")


def require_writable(folder: Path) -> None:
    """By trying: on Windows `os.access` ignores permissions, and `tempfile` retries for hours."""
    (probe := partial_of(folder / "probe")).touch(exist_ok=False)
    probe.unlink()


def is_writable(folder: Path) -> bool:
    with suppress(OSError):
        require_writable(folder)
        return True
    return False


def publish(partial: Path, path: Path) -> None:
    """For a file that took long to make. Windows replaces none that a player has open."""
    try:
        partial.replace(path)
    except PermissionError as error:
        spare = partial.rename(path.with_stem(f"{path.stem}-{uuid.uuid4().hex[:6]}"))
        raise MaskscopeError(
            f"{path} is in use or protected, so the new file is {spare.name}, beside it."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a hidden file to write, which becomes `path` if the block ends well."""
    partial = partial_of(path)
    try:
        yield partial
        partial.replace(path)
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise


def write_atomically(path: Path, data: bytes) -> None:
    """Leaves either the old file or the whole new one."""
    with replacing(path) as partial:
        # Each system call passes the GIL on, and Python's own `open` makes three more.
        descriptor, rest = os.open(partial, _CREATE, 0o666), memoryview(data)
        try:
            while rest:
                rest = rest[os.write(descriptor, rest) :]
        finally:
            os.close(descriptor)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names the file in a failure."""
    try:
        yield
    except OSError as error:
        raise MaskscopeError(f"{path} cannot be written: {error.strerror or error}.") from error


def cached(path: Path, recipe: bytes, build: Callable[[], bytes]) -> bytes:
    """Builds again if the file is missing or damaged, or was made to another `recipe`."""

    def seal(data: bytes) -> bytes:
        digest = hashlib.sha256(recipe)
        digest.update(data)
        return digest.digest()

    with suppress(OSError), path.open("rb") as file:
        stored_seal, data = file.read(hashlib.sha256().digest_size), file.read()
        if seal(data) == stored_seal:
            return data
    data = build()
    with suppress(OSError):  # a read-only cache costs only the next build
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, seal(data) + data)
    return data


def stamp_of(path: Path) -> tuple[int, ...] | None:
    """Changes when the file does."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _note(kind: str, key: str) -> Path:
    return cache_folder() / kind / f"{hashlib.sha256(os.fsencode(key)).hexdigest()[:32]}.json"


def remember(kind: str, key: str, value: object) -> None:
    """A read-only cache costs only finding it out again."""
    with suppress(OSError):
        _note(kind, key).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(_note(kind, key), json.dumps(value).encode())


def recall(kind: str, key: str) -> Any:
    """What was remembered, or None."""
    with suppress(OSError, ValueError):
        return json.loads(_note(kind, key).read_bytes())
    return None


def require_file(path: Path, kind: str) -> None:
    """Raises unless `path` is a readable file with something in it."""
    try:
        with path.open("rb") as file:
            empty = not file.read(1)
    except FileNotFoundError:
        raise InputError(f"The {kind} {path} does not exist; check the path.") from None
    except OSError as error:
        raise InputError(f"The {kind} {path} cannot be read: {error.strerror}.") from error
    if empty:
        raise InputError(f"The {kind} {path} is empty (0 bytes); copy or download it again.")


def read_text(path: Path, kind: str) -> str:
    """As editors save it: UTF-8 with or without a byte-order mark, or UTF-16 with one."""
    require_file(path, kind)
    with path.open("rb") as file:
        data = file.read(_LONGEST_TEXT + 1)
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"The {kind} {path} is not UTF-8 text (line {line}); save it as UTF-8."
        ) from error
    if "\0" in text or len(data) > _LONGEST_TEXT:
        raise InputError(f"The {kind} {path} is not a small text file; save it as UTF-8 text.")
    return text
