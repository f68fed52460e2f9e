"""A camera, through FFmpeg's capture devices."""

import sys
import time
from pathlib import Path

import av

from maskscope.app.media.frames import to_picture
from maskscope.interop.errors import InputError
from maskscope.interop.picture import Orientation, Picture

_DEFAULT_RATE = 30


def _device(number: int) -> tuple[str, str, dict[str, str]]:
    """FFmpeg's format, its name for the camera, and its options."""
    if sys.platform == "darwin":
        # The default, 29.97, is a rate that most cameras refuse.
        return "avfoundation", f"{number}:none", {"framerate": str(_DEFAULT_RATE)}
    if sys.platform == "win32":
        found = [d for d in av.enumerate_input_devices("dshow") if "video" in d.media_types]
        if number >= len(found):
            raise InputError(f"There is no camera {number}; {len(found)} are plugged in.")
        return "dshow", f"video={found[number].name}", {}
    node = Path(f"/dev/video{number}")
    if not node.exists():
        raise InputError(
            f"There is no camera {number} ({node} does not exist); plug one in, or try another N "
            "in camera:N."
        )
    return "v4l2", str(node), {}


def open_camera(number: int) -> "CameraSource":
    return CameraSource(f"camera:{number}", *_device(number))


class CameraSource:
    live = True
    length: int | None = None

    def __init__(self, name: str, driver: str, device: str, options: dict[str, str]) -> None:
        self.name = name
        try:
            self._container = av.open(device, "r", format=driver, options=options)
        except av.FFmpegError as error:
            raise InputError(
                f"{name} does not open ({error.strerror}); close other programs that use it, "
                "and check that you may use it."
            ) from error
        self._stream = self._container.streams.video[0]
        self.rate = float(self._stream.average_rate or _DEFAULT_RATE)
        self._frames = self._container.decode(self._stream)
        self._count = 0
        self._start = time.monotonic()

    def picture(self, index: int) -> Picture:
        while True:
            try:
                frame = next(self._frames)
                break
            except av.BlockingIOError:  # AVFoundation has no frame yet
                self._frames = self._container.decode(self._stream)
                time.sleep(0.002)
            except (StopIteration, av.FFmpegError) as error:
                raise InputError(
                    f"{self.name} stopped sending pictures; plug it in and open it again."
                ) from error
        self._count += 1
        timestamp = time.monotonic() - self._start
        aspect = self._stream.sample_aspect_ratio
        return to_picture(frame, self._count - 1, timestamp, Orientation(), aspect)

    def close(self) -> None:
        self._container.close()
