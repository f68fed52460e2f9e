"""Opens cameras on Linux. FFmpeg lists no frame rates, so the modes come from V4L2 itself."""

import errno
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from maskscope.app.media.cameras.modes import Camera, CameraProblem, Mode, sorted_modes
from maskscope.app.media.container import open_container
from maskscope.interop.system.errors import InputError

_NUMBERS = range(128)
_REMEDY = "add yourself to the group video, and log in again"
# From linux/videodev2.h: each request's direction and number, and its structure.
_QUERYCAP = 2, 0, struct.Struct("16x32s36xII12x")
_ENUM_FMT = 3, 2, struct.Struct("II36xI16x")
_ENUM_FRAMESIZES = 3, 74, struct.Struct("9I8x")
_ENUM_FRAMEINTERVALS = 3, 75, struct.Struct("11I8x")
_CAPTURE = _DISCRETE = 1
_HAS_DEVICE_CAPS = 1 << 31
_FORMATS = {
    b"MJPG": "mjpeg",
    b"JPEG": "mjpeg",
    b"H264": "h264",
    b"HEVC": "hevc",
    b"YUYV": "yuyv422",
    b"UYVY": "uyvy422",
    b"NV12": "nv12",
    b"YU12": "yuv420p",
    b"RGB3": "rgb24",
    b"BGR3": "bgr24",
    b"GREY": "gray",
    b"Y16 ": "gray16le",
}
_USUAL_SIZES = ((640, 480), (1280, 720), (1920, 1080))
_USUAL_RATE = Fraction(30)


@contextmanager
def _opened(device: str) -> Iterator[int]:
    descriptor = os.open(device, os.O_RDWR | os.O_NONBLOCK)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _ioctl(
    descriptor: int, request: tuple[int, int, struct.Struct], *given: int
) -> tuple[Any, ...]:
    """Runs an ioctl with `given` as the structure's first fields. Returns () if it fails."""
    import fcntl  # Windows has none

    direction, number, layout = request
    data = bytearray(struct.pack(f"{len(given)}I", *given).ljust(layout.size, b"\0"))
    try:
        fcntl.ioctl(descriptor, direction << 30 | layout.size << 16 | ord("V") << 8 | number, data)
    except OSError:
        return ()
    return layout.unpack(data)


def _enumerate(descriptor: int, request: tuple[int, int, struct.Struct], *given: int) -> list[Any]:
    """Repeats an enumerating ioctl with index 0, 1, ... and returns all its answers."""
    return list(takewhile(bool, (_ioctl(descriptor, request, index, *given) for index in count())))


def _sizes(descriptor: int, code: int) -> Iterator[tuple[int, int]]:
    for _, _, kind, *fields in _enumerate(descriptor, _ENUM_FRAMESIZES, code):
        if kind == _DISCRETE:
            yield fields[0], fields[1]
            continue
        narrowest, widest, _, lowest, highest, _ = fields
        for width, height in (*_USUAL_SIZES, (widest, highest)):
            if narrowest <= width <= widest and lowest <= height <= highest:
                yield width, height


def _rates(descriptor: int, code: int, size: tuple[int, int]) -> Iterator[Fraction]:
    for *_, kind, seconds, frames, _, _, _, _ in _enumerate(
        descriptor, _ENUM_FRAMEINTERVALS, code, *size
    ):
        if seconds and frames:  # for a range, this is its fastest rate
            rate = Fraction(frames, seconds)
            yield from (rate,) if kind == _DISCRETE else (rate, min(rate, _USUAL_RATE))


class V4l2:
    def cameras(self) -> list[Camera]:
        return [camera for number in _NUMBERS if (camera := self._camera(number))]

    def _camera(self, number: int) -> Camera | None:
        device = f"/dev/video{number}"
        try:
            with _opened(device) as descriptor:
                answer = _ioctl(descriptor, _QUERYCAP)
        except PermissionError:
            name = device
            with suppress(OSError):
                name = Path(f"/sys/class/video4linux/video{number}/name").read_text().strip()
            problem = CameraProblem.FORBIDDEN.of(Camera(number, name, device), _REMEDY)
            return Camera(number, name, device, problem=problem)
        except OSError as error:
            is_busy = error.errno == errno.EBUSY
            return Camera(number, device, device) if is_busy else None
        card, all_caps, device_caps = answer or (b"", 0, 0)
        if not (device_caps if all_caps & _HAS_DEVICE_CAPS else all_caps) & _CAPTURE:
            return None  # a webcam has a second node, for metadata
        return Camera(number, card.split(b"\0")[0].decode(errors="replace"), device)

    def modes(self, camera: Camera) -> tuple[Mode, ...]:
        with suppress(OSError), _opened(camera.device) as descriptor:
            return sorted_modes(
                Mode(size, rate, name)
                for _, _, code in _enumerate(descriptor, _ENUM_FMT, _CAPTURE)
                if (name := _FORMATS.get(code.to_bytes(4, "little")))
                for size in _sizes(descriptor, code)
                for rate in _rates(descriptor, code, size)
            )
        return ()

    def open(self, camera: Camera, mode: Mode | None) -> InputContainer:
        options = {**mode.options, "input_format": mode.format} if mode else {}
        try:
            return open_container(camera.device, options, format="v4l2")
        except av.FFmpegError as error:
            raise InputError(self.explain(camera, error)) from error

    def explain(self, camera: Camera, error: av.FFmpegError) -> str:
        if error.errno == errno.EBUSY:
            return CameraProblem.BUSY.of(camera)
        if error.errno in (errno.EACCES, errno.EPERM):
            return CameraProblem.FORBIDDEN.of(camera, _REMEDY)
        if error.errno in (errno.ENODEV, errno.ENOENT, errno.ENXIO):
            return CameraProblem.UNPLUGGED.of(camera)
        return f"{camera.label} fails ({error.strerror}); try another mode or USB port."
