"""The cameras of Windows and macOS, whose modes and refusals FFmpeg gives only in its log."""

import re
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from fractions import Fraction

import av
from av.container import InputContainer

from maskscope.app.media.cameras.modes import Camera, Mode, Refusal, in_order
from maskscope.app.media.container import open_container
from maskscope.interop.system.errors import InputError

_log_level = threading.Lock()  # it is one for the whole process


def _open_with_log(
    driver: str, device: str, options: dict[str, str]
) -> tuple[InputContainer | av.FFmpegError, str]:
    opened: InputContainer | av.FFmpegError
    with _log_level, av.logging.Capture(local=False) as lines:
        before = av.logging.get_level()
        av.logging.set_level(av.logging.INFO)
        try:
            opened = open_container(device, options, format=driver)
        except av.FFmpegError as error:
            opened = error
        finally:
            av.logging.set_level(before)
    return opened, "".join(text for _, _, text in lines)


def _rate(text: str) -> Fraction:
    return Fraction(text).limit_denominator(100_000)


class _Logged(ABC):
    driver: str
    remedy: str
    listing: dict[str, str]  # the options that make it log its modes, and fail
    signs: dict[str, Refusal]

    @abstractmethod
    def device(self, name: str) -> str: ...

    @abstractmethod
    def modes_in(self, log: str) -> tuple[Mode, ...]: ...

    def options(self, mode: Mode | None) -> dict[str, str]:
        return mode.options if mode else {}

    def cameras(self) -> list[Camera]:
        found = []
        with _log_level, suppress(av.FFmpegError):
            found = [d for d in av.enumerate_input_devices(self.driver) if "video" in d.media_types]
        return [Camera(n, d.description, self.device(d.name)) for n, d in enumerate(found)]

    def modes(self, camera: Camera) -> tuple[Mode, ...]:
        opened, log = _open_with_log(self.driver, camera.device, self.listing)
        if isinstance(opened, InputContainer):
            opened.close()
        return self.modes_in(log)

    def open(self, camera: Camera, mode: Mode | None) -> InputContainer:
        opened, log = _open_with_log(self.driver, camera.device, self.options(mode))
        if isinstance(opened, InputContainer):
            return opened
        raise InputError(self.refusal_in(camera, log)) from opened

    def refusal_in(self, camera: Camera, log: str) -> str:
        for sign, refusal in self.signs.items():
            if sign.lower() in log.lower():
                return refusal.of(camera, self.remedy)
        last_words = log.strip().rpartition("\n")[2] or "no reason given"
        return f"{camera.label} does not open ({last_words}); try another mode, or {self.remedy}."

    def explain(self, camera: Camera, error: av.FFmpegError) -> str:
        """Neither gives a cause once it runs."""
        return Refusal.UNPLUGGED.of(camera)


class DirectShow(_Logged):
    driver = "dshow"
    remedy = "allow desktop apps the camera in Windows' privacy settings"
    listing = {"list_options": "true"}  # noqa: RUF012
    signs = {  # noqa: RUF012
        "Could not run graph": Refusal.BUSY,
        "Unable to BindToObject": Refusal.FORBIDDEN,
        "Could not find video device": Refusal.UNPLUGGED,
    }

    def device(self, name: str) -> str:
        return f"video={name}"

    def modes_in(self, log: str) -> tuple[Mode, ...]:
        line = r"(?:vcodec|pixel_format)=(\w+)\s+min s=\S+ fps=\S+ max s=(\d+)x(\d+) fps=([\d.]+)"
        return in_order(
            Mode((int(width), int(height)), _rate(rate), name)
            for name, width, height, rate in re.findall(line, log)
        )

    def options(self, mode: Mode | None) -> dict[str, str]:
        """PyAV cannot ask for a codec. Size and rate find it where no raw format reaches them."""
        raw = {"pixel_format": mode.format} if mode and not mode.is_compressed else {}
        return {**super().options(mode), **raw, "rtbufsize": "64M"}  # the default holds no 1080p


class AvFoundation(_Logged):
    driver = "avfoundation"
    remedy = "allow your terminal the camera in System Settings, Privacy & Security"
    listing = {"video_size": "2x2"}  # noqa: RUF012
    signs = {  # noqa: RUF012
        "Could not lock": Refusal.BUSY,
        "Failed to create AV capture input device": Refusal.FORBIDDEN,
        "Invalid device index": Refusal.UNPLUGGED,
        "device not found": Refusal.UNPLUGGED,
    }

    def device(self, name: str) -> str:
        return f"{name}:none"

    def cameras(self) -> list[Camera]:
        return [c for c in super().cameras() if not c.name.startswith("Capture screen")]

    def modes_in(self, log: str) -> tuple[Mode, ...]:
        return in_order(
            Mode((int(width), int(height)), _rate(rate))
            for width, height, rate in re.findall(r"(\d+)x(\d+)@\[[\d.]+ ([\d.]+)\]fps", log)
        )

    def options(self, mode: Mode | None) -> dict[str, str]:
        return {"framerate": "30", **super().options(mode)}  # most refuse the default, 29.97
