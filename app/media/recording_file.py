"""Gives a muxer a file that plays as far as it got, however the recording ends."""

import os
from contextlib import suppress
from pathlib import Path

from maskscope.interop.system.files import partial_of, publish


class RecordingFile:
    """A file for PyAV to write to. It is hidden until `show`.

    A write that fails cuts it back to the last `commit`, since a torn packet stops some players.
    """

    def __init__(self, path: Path) -> None:
        self.is_shown = False
        self._path, self._partial = path, partial_of(path)
        self._file = self._partial.open("wb", buffering=0)
        self._whole_bytes = 0
        self._error: Exception | None = None

    def write(self, data: bytes) -> int:
        """Never raises, which is left to `commit`. After a failure it drops everything."""
        left = memoryview(data)
        try:
            while left and not self._error:
                left = left[self._file.write(left) :]
        except OSError as error:
            self._error = error
            with suppress(OSError):
                self._file.truncate(self._whole_bytes)
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        return offset if self._error else self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._whole_bytes if self._error else self._file.tell()

    def commit(self) -> None:
        """Notes that the file plays as it is, or raises the error of a write that failed."""
        if self._error:
            raise self._error
        self._whole_bytes = self.tell()

    def show(self) -> None:
        """Gives the file its name, under which it then grows."""
        if self.is_shown:
            return
        self._file.close()  # Windows renames no file that is open
        try:
            publish(self._partial, self._path)
            self.is_shown = True
            self._file = self._path.open("r+b", buffering=0)
            self._file.seek(self._whole_bytes)
        except Exception as error:
            self._error = error
            raise

    def finish(self) -> None:
        self.commit()
        os.fsync(self._file.fileno())
        self.show()

    def close(self) -> None:
        """Removes the file, unless it has its name."""
        self._file.close()
        self._partial.unlink(missing_ok=True)
