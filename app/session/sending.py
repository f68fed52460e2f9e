"""Sends the window's styled view to a pipe or a virtual camera."""

from dataclasses import replace

from maskscope.app.media.send_target import SendTarget
from maskscope.app.media.sender import Sender
from maskscope.app.runtime.messages import Messages
from maskscope.render.display import Display
from maskscope.render.style import Style


class Sending:
    """It belongs to the GL thread, and never waits for the reader."""

    def __init__(self, display: Display, messages: Messages) -> None:
        self._display, self._messages = display, messages
        self.target: SendTarget | None = None
        self._sender: Sender | None = None  # from the first frame on, whose source sets the rate
        self._sent_style: Style | None = None

    def start(self, target: SendTarget) -> None:
        """Takes ownership of the target."""
        self.stop()
        self.target = target

    def update(self, style: Style, rate: float, is_new: bool) -> None:
        """Sends what the display holds, if that or the style has changed."""
        assert self.target is not None
        sender = self._sender = self._sender or Sender(self.target, rate, drops=True)
        style = replace(style, preview=None)
        if sender.error:
            self._messages.warn(f"{sender.error} {self.status}.")
            self.stop()
        elif is_new or style != self._sent_style:
            self._display.draw(style)
            sender.put(self._display.read())
            self._sent_style = style

    @property
    def status(self) -> str:
        if not (sender := self._sender):
            return ""
        waits = "No reader; " * (not (sender.has_reader or sender.error))
        return f"{waits}{sender.sent} frames sent, {sender.dropped} dropped"

    def stop(self, waits: bool = False) -> None:
        if self._sender:
            self._sender.close(waits)
        elif self.target:
            self.target.close()
        self.target = self._sender = self._sent_style = None

    def close(self) -> str | None:
        """Returns a message on what was sent, if anything was."""
        message = f"{self._sender.target.name}: {self.status}." if self._sender else None
        self.stop(waits=True)
        return message
