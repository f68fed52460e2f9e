"""Reads a camera through FFmpeg's capture devices."""

import sys
from dataclasses import replace
from typing import Any, Protocol

import av
from av.container import InputContainer

from maskscope.app.media.cameras.log_parsing import AvFoundation, DirectShow
from maskscope.app.media.cameras.modes import Camera, CameraProblem, Mode, best, matching
from maskscope.app.media.cameras.v4l2 import V4l2
from maskscope.app.media.live_source import LiveSource, Timeouts
from maskscope.interop.system.errors import InputError


class Driver(Protocol):
    def cameras(self) -> list[Camera]:
        """Lists the cameras without their modes, which take longer to find."""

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
    """Opens camera `number`, or the first. `request` is a --camera-mode value."""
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
        """Switches to `mode`, from any thread. If the camera refuses, the previous mode stays."""
        self._wanted = mode
        self._reconnect()

    def _find_again(self) -> Camera:
        """Finds the camera by its name, since replugging may change its number."""
        known = self.camera
        same_name = [camera for camera in self._driver.cameras() if camera.name == known.name]
        if not same_name:
            raise InputError(CameraProblem.UNPLUGGED.of(known))
        found = min(same_name, key=lambda camera: camera.device != known.device)
        return replace(found, modes=known.modes)

    def _connect(self) -> InputContainer:
        if self._received:
            self.camera = self._find_again()
        wanted = self._wanted
        try:
            container = self._driver.open(self.camera, wanted)
        except InputError:
            self._wanted = self.mode
            raise
        self.mode = wanted
        return container

    def _disconnect_reason(self, error: av.FFmpegError | None) -> str:
        if error is None:
            return CameraProblem.UNPLUGGED.of(self.camera)
        return self._driver.explain(self.camera, error)

    def _detach(self, packet: "av.Packet[Any]") -> "av.Packet[Any]":
        """Copies the packet, since a raw frame would point into a buffer that V4L2 unmaps."""
        copy: av.Packet[Any] = av.Packet(packet.size)
        copy.update(packet)  # type: ignore[arg-type]
        copy.stream, copy.is_keyframe = packet.stream, packet.is_keyframe
        return copy
