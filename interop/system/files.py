"""Atomic writes, the cache, and checks on the files that users name."""

import hashlib
import json
import os
import stat
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import platformdirs

from maskscope.interop.system.errors import InputError, MaskscopeError

_MAX_TEXT_BYTES = 1 << 24
_TAG, _partials = uuid.uuid4().hex[:12], count()


def cache_folder() -> Path:
    return Path(os.environ.get("MASKSCOPE_CACHE") or platformdirs.user_cache_dir("maskscope"))


def config_folder() -> Path:
    return Path(os.environ.get("MASKSCOPE_CONFIG") or platformdirs.user_config_dir("maskscope"))


def absolute_path(path: Path) -> Path:
    """Resolves the path, but a file that is a link keeps its own name."""
    return path.resolve() if os.path.isdir(path) else path.parent.resolve() / path.name


def partial_of(path: Path) -> Path:
    """Returns a new hidden name beside `path`, which nothing mistakes for a finished file."""
    return path.with_name(f".{_TAG}-{os.getpid()}-{next(_partials)}.partial")


def require_writable(folder: Path) -> None:
    """Raises `OSError` unless a file can be created in the folder.

    It creates one, since on Windows `os.access` ignores permissions and `tempfile` can hang.
    """
    (probe := partial_of(folder / "probe")).touch(exist_ok=False)
    probe.unlink()


def is_writable(folder: Path) -> bool:
    with suppress(OSError):
        require_writable(folder)
        return True
    return False


def sync_file(path: Path) -> None:
    """Returns once the file's content is on the disk."""
    with path.open("r+b") as file:  # Windows syncs only what is open for writing
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Puts the folder's names on the disk. Windows and some network shares cannot."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _rename_synced(partial: Path, path: Path) -> None:
    sync_file(partial)
    partial.replace(path)
    sync_folder(path.parent)


def publish(partial: Path, path: Path) -> None:
    """Syncs a finished file and names it `path`. If that is locked, it takes a spare and raises."""
    try:
        _rename_synced(partial, path)
    except PermissionError as error:
        spare = partial.rename(path.with_stem(f"{path.stem}-{uuid.uuid4().hex[:6]}"))
        raise MaskscopeError(
            f"{path} is in use or protected, so the new file is {spare.name}, beside it."
        ) from error


@contextmanager
def replacing(path: Path, sync: bool = True) -> Iterator[Path]:
    """Yields a hidden file to write, which becomes `path` if the block ends well.

    Without `sync` it is much faster, but a power cut may leave an empty file.
    """
    partial = partial_of(path)
    try:
        yield partial
        _rename_synced(partial, path) if sync else partial.replace(path)
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise


def write_atomically(path: Path, data: bytes, sync: bool = True) -> None:
    """Leaves either the old file or the whole new one."""
    with replacing(path, sync) as partial:
        partial.write_bytes(data)


@contextmanager
def writing(path: Path | str) -> Iterator[None]:
    """Turns an `OSError` into an error that names the file."""
    try:
        yield
    except OSError as error:
        raise MaskscopeError(f"{path} cannot be written: {error.strerror or error}.") from error


def cached(path: Path, recipe: bytes, build: Callable[[], bytes]) -> bytes:
    """Returns the cached bytes, or builds them if they are damaged or from another `recipe`."""

    def checksum(data: bytes) -> bytes:
        digest = hashlib.sha256(recipe)
        digest.update(data)
        return digest.digest()

    with suppress(OSError), path.open("rb") as file:
        stored_checksum, data = file.read(hashlib.sha256().digest_size), file.read()
        if checksum(data) == stored_checksum:
            return data
    data = build()
    with suppress(OSError):  # a read-only cache costs only the next build
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, checksum(data) + data, sync=False)
    return data


def stamp_of(path: Path) -> tuple[int, ...] | None:
    """Returns a value that changes when the file does."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _json_path(kind: str, key: str) -> Path:
    return cache_folder() / kind / f"{hashlib.sha256(os.fsencode(key)).hexdigest()[:32]}.json"


def write_cached_json(kind: str, key: str, value: object) -> None:
    """Stores a JSON value in the cache, unless that is read-only."""
    with suppress(OSError):
        _json_path(kind, key).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(_json_path(kind, key), json.dumps(value).encode(), sync=False)


def read_cached_json(kind: str, key: str) -> Any:
    """Returns what `write_cached_json` stored, or None."""
    with suppress(OSError, ValueError):
        return json.loads(_json_path(kind, key).read_bytes())
    return None


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"The {kind} {path} does not exist; check the path.") from None
    except OSError as error:
        raise InputError(f"The {kind} {path} cannot be read: {error.strerror}.") from error


def _read_start(path: Path, kind: str, count: int) -> bytes:
    with _reading(path, kind), path.open("rb") as file:
        data = file.read(count)
    if not data:
        raise InputError(f"The {kind} {path} is empty (0 bytes); copy or download it again.")
    return data


def is_pipe(path: Path) -> bool:
    """Returns whether `path` can be read only once, as a FIFO, a socket or a terminal can."""
    with suppress(OSError, ValueError):
        mode = path.stat().st_mode
        return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or stat.S_ISCHR(mode)
    return False


def require_file(path: Path, kind: str) -> None:
    """Raises unless `path` is a file with something in it, which can be read again and again."""
    if is_pipe(path):
        raise InputError(
            f"The {kind} {path} is a pipe or a device, and can be read only once; "
            "save it as a file first."
        )
    _read_start(path, kind, 1)


def read_small_file(path: Path, kind: str) -> bytes:
    """Returns the whole of a file or a pipe."""
    data = _read_start(path, kind, _MAX_TEXT_BYTES + 1)
    if len(data) > _MAX_TEXT_BYTES:
        raise InputError(f"The {kind} {path} is not a small text file; save it as UTF-8 text.")
    return data


def read_text(path: Path, kind: str) -> str:
    """Reads UTF-8 or UTF-16, with or without a byte-order mark."""
    data = read_small_file(path, kind)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"The {kind} {path} is not UTF-8 text (line {line}); save it as UTF-8."
        ) from error
    if "\0" in text:
        raise InputError(f"The {kind} {path} is not a small text file; save it as UTF-8 text.")
    return text
