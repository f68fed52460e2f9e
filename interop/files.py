"""Atomic writes, the cache, and checks on the files that users name."""

import hashlib
import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from maskscope.interop.errors import InputError


def cache_folder() -> Path:
    return Path(os.environ.get("MASKSCOPE_CACHE") or platformdirs.user_cache_dir("maskscope"))


def write_atomically(path: Path, data: bytes) -> None:
    """Leaves either the old file or the whole new one."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        if partial.exists():
            partial.unlink()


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
