"""Opens cameras on Windows and macOS, where FFmpeg reports modes and errors only in its log."""

import re
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from fractions import Fraction

import av
from av.container import InputContainer

from maskscope.app.media.cameras.modes import Camera, CameraProblem, Mode, sorted_modes
from maskscope.app.media.container import open_container
from maskscope.interop.system.errors import InputError

_log_level_lock = threading.Lock()  # FFmpeg has one log level for the whole process


def _open_with_log(
    driver: str, device: str, options: dict[str, str]
) -> tuple[InputContainer | av.FFmpegError, str]:
    """Opens a device. Returns the container or the error, and what FFmpeg logged meanwhile."""
    opened: InputContainer | av.FFmpegError
    with _log_level_lock, av.logging.Capture(local=False) as lines:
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


def _rate_for_interval(logged: Fraction) -> str:
    """DirectShow counts a frame in 100 ns. FFmpeg logs six digits of the rate, and rounds down."""
    interval = int(10**7 / logged + Fraction(1, 5))
    return f"{10**7 / (interval + 0.5):.7f}"


class _LogParsingDriver(ABC):
    """A camera driver whose modes and errors are parsed from FFmpeg's log."""

    driver: str
    remedy: str
    list_options: dict[str, str]  # the options that make FFmpeg log the modes and then fail
    error_patterns: dict[str, CameraProblem]

    @abstractmethod
    def device(self, name: str) -> str: ...

    @abstractmethod
    def modes_in(self, log: str) -> tuple[Mode, ...]: ...

    def options(self, mode: Mode | None) -> dict[str, str]:
        return mode.options if mode else {}

    def cameras(self) -> list[Camera]:
        found = []
        with _log_level_lock, suppress(av.FFmpegError):
            found = [d for d in av.enumerate_input_devices(self.driver) if "video" in d.media_types]
        return [Camera(n, d.description, self.device(d.name)) for n, d in enumerate(found)]

    def modes(self, camera: Camera) -> tuple[Mode, ...]:
        opened, log = _open_with_log(self.driver, camera.device, self.list_options)
        if isinstance(opened, InputContainer):
            opened.close()
        return self.modes_in(log)

    def open(self, camera: Camera, mode: Mode | None) -> InputContainer:
        opened, log = _open_with_log(self.driver, camera.device, self.options(mode))
        if isinstance(opened, InputContainer):
            return opened
        raise InputError(self.error_from_log(camera, log)) from opened

    def error_from_log(self, camera: Camera, log: str) -> str:
        for pattern, problem in self.error_patterns.items():
            if pattern.lower() in log.lower():
                return problem.of(camera, self.remedy)
        last_line = log.strip().rpartition("\n")[2] or "no reason given"
        return f"{camera.label} does not open ({last_line}); try another mode, or {self.remedy}."

    def explain(self, camera: Camera, error: av.FFmpegError) -> str:
        """Reports the camera as unplugged, since neither driver gives a cause once it runs."""
        return CameraProblem.UNPLUGGED.of(camera)


class DirectShow(_LogParsingDriver):
    driver = "dshow"
    remedy = "allow desktop apps the camera in Windows' privacy settings"
    list_options = {"list_options": "true"}  # noqa: RUF012
    error_patterns = {  # noqa: RUF012
        "Could not run graph": CameraProblem.BUSY,
        "Unable to BindToObject": CameraProblem.FORBIDDEN,
        "Could not find video device": CameraProblem.UNPLUGGED,
    }

    def device(self, name: str) -> str:
        return f"video={name}"

    def modes_in(self, log: str) -> tuple[Mode, ...]:
        line = r"(?:vcodec|pixel_format)=(\w+)\s+min s=\S+ fps=\S+ max s=(\d+)x(\d+) fps=([\d.]+)"
        return sorted_modes(
            Mode((int(width), int(height)), _rate(rate), name)
            for name, width, height, rate in re.findall(line, log)
        )

    def options(self, mode: Mode | None) -> dict[str, str]:
        """Returns FFmpeg's options for a mode.

        PyAV cannot ask for a codec, so a compressed mode is selected only by its size and rate.
        That works where no raw format offers them.
        """
        raw = {"pixel_format": mode.format} if mode and not mode.is_compressed else {}
        rate = {"framerate": _rate_for_interval(mode.rate)} if mode else {}
        return {
            **super().options(mode),
            **raw,
            **rate,
            "rtbufsize": "64M",  # 1080p overflows the default
        }


class AvFoundation(_LogParsingDriver):
    driver = "avfoundation"
    remedy = "allow your terminal the camera in System Settings, Privacy & Security"
    list_options = {"video_size": "2x2"}  # noqa: RUF012
    error_patterns = {  # noqa: RUF012
        "Could not lock": CameraProblem.BUSY,
        "Failed to create AV capture input device": CameraProblem.FORBIDDEN,
        "Invalid device index": CameraProblem.UNPLUGGED,
        "device not found": CameraProblem.UNPLUGGED,
    }

    def device(self, name: str) -> str:
        return f"{name}:none"

    def cameras(self) -> list[Camera]:
        return [c for c in super().cameras() if not c.name.startswith("Capture screen")]

    def modes_in(self, log: str) -> tuple[Mode, ...]:
        return sorted_modes(
            Mode((int(width), int(height)), _rate(rate))
            for width, height, rate in re.findall(r"(\d+)x(\d+)@\[[\d.]+ ([\d.]+)\]fps", log)
        )

    def options(self, mode: Mode | None) -> dict[str, str]:
        return {"framerate": "30", **super().options(mode)}  # most refuse the default, 29.97
