"""Writes a JSON object whose arrays grow side by side, and which is valid after every addition."""

import io
import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from maskscope.interop.system.files import partial_of, publish, replacing

_LEAST_ROOM, _CHUNK = 1 << 10, 1 << 20
_encode = json.JSONEncoder(separators=(",", ":")).encode


class _Array(NamedTuple):
    start: int = 0
    used: int = 0
    room: int = 0  # spaces fill what is not used


def _copy(read: Callable[[int], bytes], file: IO[bytes], size: int) -> None:
    for done in range(0, size, _CHUNK):
        file.write(read(min(_CHUNK, size - done)))


class GrowingJson:
    """Keeps spaces at the end of each array, and writes new entries over them.

    When they run out, a copy with half as much room again replaces the file. So the work stays
    linear, and a full disk leaves the file as it was. It is hidden until `show` or `finish`.
    """

    def __init__(self, path: Path, head: Mapping[str, object], keys: Iterable[str]) -> None:
        self.is_shown = False
        self._path, self._partial = path, partial_of(path)
        self._head, self._arrays = _encode(head)[:-1], dict.fromkeys(keys, _Array())
        self._rewrite(dict.fromkeys(self._arrays, 0))

    @property
    def _location(self) -> Path:
        return self._path if self.is_shown else self._partial

    def write(self, entries: Mapping[str, Iterable[object]], anew: Iterable[str] = ()) -> None:
        """Appends to the arrays, in the order given.

        Those in `anew` are written from their start, and must not become shorter.
        """
        kept = {key: 0 if key in anew else array.used for key, array in self._arrays.items()}
        texts = {
            key: "".join(f",\n{_encode(entry)}" for entry in each)[not kept[key] :].encode()
            for key, each in entries.items()
        }
        sizes = {key: size + len(texts.get(key, b"")) for key, size in kept.items()}
        if any(sizes[key] > array.room for key, array in self._arrays.items()):
            self._rewrite({key: size + size // 2 + _LEAST_ROOM for key, size in sizes.items()})
        with self._location.open("r+b") as file:
            for key, text in texts.items():
                file.seek(self._arrays[key].start + kept[key])
                file.write(text)
                file.flush()
                self._arrays[key] = self._arrays[key]._replace(used=sizes[key])

    def _rewrite(self, rooms: Mapping[str, int]) -> None:
        arrays, location = {}, self._location
        is_empty = not any(array.used for array in self._arrays.values())
        with (
            replacing(location, sync=self.is_shown) as partial,
            partial.open("wb") as file,
            io.BytesIO() if is_empty else location.open("rb") as old,
        ):
            file.write(self._head.encode())
            for key, (start, used, _) in self._arrays.items():
                file.write(f",\n{_encode(key)}:[".encode())
                arrays[key] = _Array(file.tell(), used, rooms[key])
                old.seek(start)
                _copy(old.read, file, used)
                _copy(lambda size: b" " * size, file, rooms[key] - used)
                file.write(b"]")
            file.write(b"}\n")
        self._arrays = arrays

    def show(self) -> None:
        """Gives the file its name, under which it then grows."""
        if not self.is_shown:
            publish(self._partial, self._path)
            self.is_shown = True

    def finish(self) -> None:
        """Takes the spaces out, and gives the file its name."""
        self._rewrite({key: array.used for key, array in self._arrays.items()})
        self.show()

    def close(self) -> None:
        with suppress(OSError):
            self._partial.unlink()
