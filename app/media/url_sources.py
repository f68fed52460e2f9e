"""Opens a URL, which is either a live stream or a video file on a server."""

import time
from functools import partial

import av
from av.container import InputContainer

from maskscope.app.media.container import SEGMENTED, open_container
from maskscope.app.media.live_source import LiveSource, Timeouts
from maskscope.app.media.source import Source
from maskscope.app.media.video import VideoSource
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.urls import public_name

_SCHEMES = ("rtsp", "rtsps", "http", "https", "udp", "rtp", "tcp", "rtmp", "rtmps")
_OPTIONS = {
    "analyzeduration": "500000",  # in µs; the default delays opening ten times as long
    "rtsp_flags": "prefer_tcp",  # over UDP a lost packet smears the picture
    "overrun_nonfatal": "1",
}
_FILE_OPTIONS = {"reconnect": "1", "reconnect_delay_max": "4"}  # servers hang up during a pause
_NETWORK_REMEDY = "check the address and the network"


def _cause(name: str, error: av.FFmpegError, timed_out: bool) -> str:
    """Returns a message based only on the error's type, since its text holds the whole URL."""
    if timed_out or isinstance(error, TimeoutError):  # RTSP calls a time-out invalid data
        return f"{name} does not answer in time; {_NETWORK_REMEDY}."
    if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
        return f"{name} refuses the user name or password; put USER:PASSWORD@ before the host."
    if isinstance(error, av.HTTPNotFoundError):
        return f"{name} is not on its server; check the path."
    if isinstance(error, ConnectionRefusedError):
        return f"{name} refuses the connection; check the port, and that the server runs."
    if isinstance(error, av.InvalidDataError):
        return f"{name} sends something that is not a video; check the path."
    return f"{name} cannot be read ({error.strerror}); {_NETWORK_REMEDY}."


def _connect(url: str, timeouts: Timeouts, options: dict[str, str]) -> InputContainer:
    deadline = time.monotonic() + timeouts.opening
    try:
        return open_container(url, options, timeout=(timeouts.opening, timeouts.reading))
    except av.FFmpegError as error:
        cause = _cause(public_name(url), error, time.monotonic() >= deadline)
    raise InputError(cause)  # out here, so that no traceback has the URL


class StreamSource(LiveSource):
    is_compressed_video = True

    def __init__(self, url: str, timeouts: Timeouts, opened: InputContainer) -> None:
        super().__init__(public_name(url), timeouts)
        self._url, self._opened = url, [opened]
        self._thread.start()

    def _connect(self) -> InputContainer:
        return self._opened.pop() if self._opened else _connect(self._url, self._timeouts, _OPTIONS)

    def _disconnect_reason(self, error: av.FFmpegError | None) -> str:
        if isinstance(error, av.ExitError | TimeoutError):
            return f"{self.name} has sent nothing for {self._timeouts.reading:g} s."
        return f"{self.name} has stopped sending{f' ({error.strerror})' if error else ''}."


def _is_finite(container: InputContainer) -> bool:
    if container.format.name in SEGMENTED:
        return bool(container.duration)
    return container.format.name != "mpjpeg" and bool(container.size)


def open_url(url: str, timeouts: Timeouts) -> Source:
    scheme, _, rest = url.partition("://")
    scheme, name = scheme.lower(), public_name(url)
    if scheme not in _SCHEMES:
        raise InputError(f"{name} is of an unknown kind; a URL starts with {', '.join(_SCHEMES)}.")
    url = f"{scheme}://{rest}"
    container = _connect(url, timeouts, _OPTIONS)
    if not (scheme.startswith("http") and _is_finite(container)):
        return StreamSource(url, timeouts, container)
    container.close()
    return VideoSource(name, name, partial(_connect, url, timeouts, _FILE_OPTIONS))
