"""Writes `--send`: the styled view to a pipe or a virtual camera."""

import time
from pathlib import Path

from maskscope.app.exports.outputs import Outputs
from maskscope.app.exports.sink import Clip, Frame, Sink, styled_view
from maskscope.app.media.send_target import SendTarget
from maskscope.app.media.sender import Sender
from maskscope.app.runtime.console import print_messages
from maskscope.interop.system.errors import MaskscopeError
from maskscope.render.display import Display
from maskscope.render.style import Style

_LAST_FRAME_S = 0.5  # for which a live source's last frame waits for a slow reader


class SendSink(Sink):
    """A file waits for the reader, and a live source drops what the reader is too slow for."""

    _sender: Sender | None = None

    def __init__(self, path: Path, outputs: Outputs) -> None:
        super().__init__(path, outputs)
        self._target = SendTarget(path)

    def begin_clip(self, clip: Clip) -> None:
        super().begin_clip(clip)
        source = clip.source
        if self._target.takes_new_readers:
            print_messages(f"Sending to whichever program reads {self._target.name}.")
        self._sender = Sender(self._target, source.rate / self.outputs.every, source.live)

    def draw(self, frame: Frame, display: Display, style: Style) -> None:
        assert self._sender is not None
        rgba = styled_view(self.clip, display, style)
        if not self.clip.source.live:
            self._sender.wait(self.clip.is_stopped)
        self._sender.put(rgba)
        self._report(self._sender)

    def _report(self, sender: Sender) -> None:
        if sender.converter and sender.converter.has_dropped_alpha:
            self.warn("What is sent has no alpha, so what is transparent turns black.")
        if sender.error and self.clip.source.live and len(self.outputs.paths) > 1:
            self.warn(f"{sender.error} The recording goes on.")
        elif sender.error:
            raise MaskscopeError(sender.error)

    def end_clip(self, last_frame_lasts: int) -> None:
        sender = self._sender
        assert sender is not None
        if self.clip.source.live:
            deadline = time.monotonic() + _LAST_FRAME_S
            sender.wait(lambda: time.monotonic() > deadline, until_written=True)
        else:
            sender.wait(self.clip.is_stopped, until_written=True)
            if self.clip.is_stopped():
                raise KeyboardInterrupt
        self._report(sender)
        if sender.dropped:
            self.warn(f"{sender.dropped} frames were dropped on the way to {sender.target.name}.")

    def close(self) -> None:
        self._sender.close() if self._sender else self._target.close()
