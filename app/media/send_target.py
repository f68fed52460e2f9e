"""Checks and opens where `--send` writes: standard output, a FIFO or a v4l2loopback camera."""

import errno
import os
import re
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import av
from av.container import OutputContainer

from maskscope.interop.system.errors import InputError
from maskscope.interop.system.stdout_path import STDOUT, normalise_stdout

_CAMERA = re.compile(r"/dev/video(\d+)")


def _make_camera(number: str) -> str:
    if sys.platform != "linux":
        return "A virtual camera needs Linux; use --bare, and capture the window with OBS."
    return (
        "Install v4l2loopback, and make one: "
        f"sudo modprobe v4l2loopback video_nr={number} card_label=maskscope exclusive_caps=1"
    )


class SendTarget:
    """Standard output is taken over at once, so that all text goes to standard error."""

    def __init__(self, path: Path) -> None:
        self.path = path = normalise_stdout(path)
        self._stdout = -1
        self._camera = _CAMERA.fullmatch(Path(os.path.realpath(path)).as_posix())
        if path == STDOUT:
            if os.isatty(1):
                raise InputError("--send - writes video, so pipe it into a program, as in | mpv -")
            self._stdout = os.dup(1)
            os.dup2(2, 1)
        elif self._camera:
            self._check_camera(self._camera[1])
        elif not path.is_fifo():
            raise InputError(
                f"--send takes -, a FIFO or /dev/videoN, and {path} is none. mkfifo makes a FIFO, "
                "and --video writes a file."
            )

    def _check_camera(self, number: str) -> None:
        try:
            os.close(os.open(self.path, os.O_RDWR))
        except FileNotFoundError as error:
            raise InputError(f"There is no {self.path}. {_make_camera(number)}") from error
        except OSError as error:
            remedy = "; join the group video" * isinstance(error, PermissionError)
            raise InputError(f"{self.path} cannot be opened: {error.strerror}{remedy}.") from error

    @property
    def name(self) -> str:
        return "standard output" if self.path == STDOUT else str(self.path)

    @property
    def is_camera(self) -> bool:
        return self._camera is not None

    @property
    def takes_new_readers(self) -> bool:
        return not (self.is_camera or self.path == STDOUT)

    def explain(self, error: OSError | av.FFmpegError) -> str:
        if isinstance(error, BrokenPipeError):
            return f"The reader of {self.name} has gone."
        cause = f"Nothing can be sent to {self.name}: {error.strerror}."
        return (
            f"{cause} It must be an idle loopback. {_make_camera('10')}" if self._camera else cause
        )

    def _open_pipe(self) -> int | None:
        if self.path == STDOUT:
            pipe, self._stdout = self._stdout, -1
            return pipe
        try:
            pipe = os.open(self.path, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno == errno.ENXIO:
                return None
            raise
        os.set_blocking(pipe, True)
        return pipe

    @contextmanager
    def opened(self) -> Iterator[OutputContainer | None]:
        """Yields None while a FIFO has no reader."""
        if self.is_camera:
            with closing(av.open(str(self.path), "w", "v4l2")) as container:
                yield container
        elif (pipe := self._open_pipe()) is None:
            yield None
        else:
            try:
                options = {"flush_packets": "1"}
                container = av.open(f"pipe:{pipe}", "w", "yuv4mpegpipe", container_options=options)
                try:
                    yield container
                finally:
                    with suppress(BrokenPipeError):
                        container.close()
            finally:
                os.close(pipe)

    def close(self) -> None:
        if self._stdout >= 0:
            os.close(self._stdout)
            self._stdout = -1
