"""Reads a style's background file on another thread, and gives its frames to a display."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from maskscope.app.media.opening import open_source
from maskscope.app.media.source import Source
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.rgba import quick_rgba
from maskscope.interop.system.errors import InputError
from maskscope.render.display import Display
from maskscope.render.style import Style


class _Reader:
    """Plays a file in a loop, by the time of the picture in front. One thread uses it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._source: Source | None = None
        self._index: int | None = None

    def frame_at(self, seconds: float) -> HostArray | None:
        """Returns RGBA, or None if it is the frame that was returned last."""
        if self._source is None and not self.path.is_file():
            raise InputError(f"{self.path} is no file.")
        source = self._source = self._source or open_source(str(self.path))[0]
        wanted = max(round(seconds * source.rate), 0)
        for _ in range(2):  # a length may be an estimate until the end has been read
            if (index := wanted % (source.length or wanted + 1)) == self._index:
                break
            if picture := source.picture(index):
                self._index = index
                return quick_rgba(picture)
        return None

    def close(self) -> None:
        if self._source:
            self._source.close()


class BackgroundFeed:
    """It belongs to the display's thread. With `wake` it never waits, and calls that instead."""

    def __init__(self, display: Display, wake: Callable[[], None] | None = None) -> None:
        self._display, self._wake = display, wake
        self._thread = ThreadPoolExecutor(1, "background")
        self._reader: _Reader | None = None
        self._pending: Future[HostArray | None] | None = None
        self._seconds: float | None = None  # the time that was asked for last
        self._has_failed = False

    @property
    def is_busy(self) -> bool:
        return self._pending is not None

    def update(self, style: Style, seconds: float) -> bool:
        """Returns whether the display has a new frame. Raises `InputError` once for a bad file."""
        path = style.background if isinstance(style.background, Path) else None
        if path != (self._reader and self._reader.path):
            self._drop_reader()
            self._reader = _Reader(path) if path else None
        if not self._reader or self._has_failed:
            return False
        is_new = self._collect(self._reader.path)
        if style.replaces_background and not self._pending and seconds != self._seconds:
            self._pending = self._thread.submit(self._reader.frame_at, seconds)
            self._seconds = seconds
            if wake := self._wake:
                self._pending.add_done_callback(lambda _: wake())
        return self._collect(self._reader.path) or is_new

    def _collect(self, path: Path) -> bool:
        if not (pending := self._pending) or (self._wake and not pending.done()):
            return False
        self._pending = None
        try:
            if (rgba := pending.result()) is not None:
                self._display.set_background(path, rgba)
        except InputError as error:
            self._has_failed = True
            raise InputError(f"The background cannot be shown: {error}") from error
        return rgba is not None

    def _drop_reader(self) -> None:
        if self._reader:
            self._thread.submit(self._reader.close)
        self._reader, self._pending, self._seconds, self._has_failed = None, None, None, False

    def close(self) -> None:
        self._drop_reader()
        self._thread.shutdown()
