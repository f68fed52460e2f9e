"""Describes cameras and their modes, and chooses a mode."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from fractions import Fraction

from maskscope.interop.system.errors import InputError

_FULL_RATE = 30
_FULL_HD = 1920 * 1080
_CODECS = ("mjpeg", "h264", "hevc")  # from the least delay to the most


@dataclass(frozen=True)
class Mode:
    size: tuple[int, int]
    rate: Fraction
    format: str = ""  # FFmpeg's name of a pixel format or a codec, where the driver gives one

    @property
    def is_compressed(self) -> bool:
        return self.format in _CODECS

    @property
    def option_value(self) -> str:
        """The mode in the syntax of --camera-mode."""
        return f"{self.size[0]}x{self.size[1]}@{float(self.rate):.4g}:{self.format}".rstrip(":")

    @property
    def options(self) -> dict[str, str]:
        """The FFmpeg options that select this size and rate on any capture device."""
        return {"video_size": f"{self.size[0]}x{self.size[1]}", "framerate": str(self.rate)}

    def __str__(self) -> str:
        return f"{self.size[0]}×{self.size[1]} at {float(self.rate):.4g} FPS {self.format}".rstrip()


@dataclass(frozen=True)
class Camera:
    number: int
    name: str
    device: str  # as FFmpeg names it
    modes: tuple[Mode, ...] = ()
    problem: str | None = None

    @property
    def label(self) -> str:
        return f"{self.name} (camera:{self.number})"


class CameraProblem(Enum):
    """A reason why a camera cannot be used. Each value is the template of a message."""

    BUSY = "{label} is in use by another program; close that program."
    FORBIDDEN = "You may not use {label}; {remedy}."
    UNPLUGGED = "{label} is unplugged; plug it in again."

    def of(self, camera: Camera, remedy: str = "") -> str:
        return self.value.format(label=camera.label, remedy=remedy)


def _pixels(mode: Mode) -> int:
    return mode.size[0] * mode.size[1]


def _delay(mode: Mode) -> int:
    return _CODECS.index(mode.format) + 1 if mode.is_compressed else 0


def sorted_modes(modes: Iterable[Mode]) -> tuple[Mode, ...]:
    """Sorts modes with the largest and fastest first, and removes duplicates."""
    return tuple(
        sorted(set(modes), key=lambda m: (-_pixels(m), m.size, -m.rate, _delay(m), m.format))
    )


def best(modes: Sequence[Mode]) -> Mode | None:
    """Returns the largest mode up to 1080p that reaches the full frame rate.

    Over USB 2, that may be a compressed mode only.
    """
    if not modes:
        return None
    enough = 0.95 * min(_FULL_RATE, max(float(mode.rate) for mode in modes))
    return max(
        (mode for mode in modes if mode.rate >= enough),
        key=lambda m: (
            _pixels(m) if _pixels(m) <= _FULL_HD else -_pixels(m),
            m.size[0],  # a Mac lists each size in portrait too
            m.rate,
            -_delay(m),
        ),
    )


def matching(camera: Camera, request: str) -> Mode:
    """Returns the best mode that matches a --camera-mode value, or raises `InputError`."""
    found = re.fullmatch(r"(\d{1,9})[x×](\d{1,9})(?:@(\d+(?:\.\d+)?))?(?::(\w+))?", request.lower())
    if not found:
        raise InputError(
            f"--camera-mode takes WxH[@FPS][:FORMAT], such as 1280x720@30:mjpeg, not {request!r}."
        )
    fitting = [
        mode
        for mode in camera.modes
        if mode.size == (int(found[1]), int(found[2]))
        and abs(mode.rate - float(found[3] or mode.rate)) < 0.1
        and found[4] in (None, mode.format)
    ]
    if chosen := best(fitting):
        return chosen
    offered = ", ".join(mode.option_value for mode in main_modes(camera.modes)) or "none"
    raise InputError(f"{camera.label} has no mode {request}; it lists {offered}.")


def main_modes(modes: Sequence[Mode]) -> list[Mode]:
    """Drops the slow rates of each size and format, which make up most of a camera's modes."""
    fastest = {(mode.size, mode.format): mode for mode in reversed(modes)}
    return [m for m in modes if m is fastest[m.size, m.format] or m.rate >= 0.95 * _FULL_RATE]
