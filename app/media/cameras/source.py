"""A camera, through FFmpeg's capture devices."""

import sys
from dataclasses import replace
from typing import Any, Protocol

import av
from av.container import InputContainer

from maskscope.app.media.cameras.logged import AvFoundation, DirectShow
from maskscope.app.media.cameras.modes import Camera, Mode, Refusal, best, matching
from maskscope.app.media.cameras.v4l2 import V4l2
from maskscope.app.media.live import LiveSource, Timeouts
from maskscope.interop.system.errors import InputError


class Driver(Protocol):
    def cameras(self) -> list[Camera]:
        """Without their modes, which take longer to find."""

    def modes(self, camera: Camera) -> tuple[Mode, ...]: ...

    def open(self, camera: Camera, mode: Mode | None) -> InputContainer: ...

    def explain(self, camera: Camera, error: av.FFmpegError) -> str: ...


def _driver() -> Driver:
    drivers: dict[str, Driver] = {"win32": DirectShow(), "darwin": AvFoundation()}
    return drivers.get(sys.platform, V4l2())


def list_cameras() -> list[Camera]:
    driver = _driver()
    return [replace(camera, modes=driver.modes(camera)) for camera in driver.cameras()]


def open_camera(number: int | None, request: str | None, timeouts: Timeouts) -> "CameraSource":
    """With no `number`, the first. `request` is a mode's spelling, or the start of one."""
    driver = _driver()
    cameras = driver.cameras()
    camera = next((camera for camera in cameras if number in (None, camera.number)), None)
    if camera is None:
        others = ", ".join(camera.label for camera in cameras)
        remedy = f"plug it in, or choose from {others}" if others else "plug one in"
        raise InputError(f"There is no camera{'' if number is None else f' {number}'}; {remedy}.")
    if camera.problem:
        raise InputError(camera.problem)
    camera = replace(camera, modes=driver.modes(camera))
    mode = matching(camera, request) if request else best(camera.modes)
    return CameraSource(driver, camera, mode, timeouts)


class CameraSource(LiveSource):
    def __init__(
        self, driver: Driver, camera: Camera, mode: Mode | None, timeouts: Timeouts
    ) -> None:
        super().__init__(camera.name, timeouts)
        self.camera, self.mode = camera, mode
        self._driver, self._wanted = driver, mode
        self._thread.start()

    def use_mode(self, mode: Mode) -> None:
        """Any thread may ask. If the camera refuses, the mode before it goes on."""
        self._wanted = mode
        self._renew()

    def _found_again(self) -> Camera:
        """Plugged in again, it may have another number."""
        known = self.camera
        alike = [camera for camera in self._driver.cameras() if camera.name == known.name]
        if not alike:
            raise InputError(Refusal.UNPLUGGED.of(known))
        found = min(alike, key=lambda camera: camera.device != known.device)
        return replace(found, modes=known.modes)

    def _connect(self) -> InputContainer:
        if self._received:
            self.camera = self._found_again()
        wanted = self._wanted
        try:
            container = self._driver.open(self.camera, wanted)
        except InputError:
            self._wanted = self.mode
            raise
        self.mode = wanted
        return container

    def _why_lost(self, error: av.FFmpegError | None) -> str:
        if error is None:
            return Refusal.UNPLUGGED.of(self.camera)
        return self._driver.explain(self.camera, error)

    def _own(self, packet: "av.Packet[Any]") -> "av.Packet[Any]":
        """V4L2 lends its own buffers, and unmaps them on closing. A raw frame would keep one."""
        copy: av.Packet[Any] = av.Packet(packet.size)
        copy.update(packet)  # type: ignore[arg-type]
        copy.stream, copy.is_keyframe = packet.stream, packet.is_keyframe
        return copy
