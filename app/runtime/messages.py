"""Holds the messages that the window shows to the user."""

import sys
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

_MAX_MESSAGES = 4
CTRL = "Cmd" if sys.platform == "darwin" else "Ctrl"  # ImGui swaps the two there


@dataclass
class Message:
    text: str
    is_error: bool
    time: float
    repeats: int = 1


class Messages(deque[Message]):
    """The newest few messages. It belongs to the GL thread, but any thread may `post`."""

    def __init__(self, now: Callable[[], float], wake: Callable[[], None]) -> None:
        super().__init__(maxlen=_MAX_MESSAGES)
        self._now, self._wake = now, wake
        self._posted: deque[str] = deque()

    def say(self, text: str, is_error: bool = False) -> None:
        if self and self[-1].text == text:
            self[-1].repeats += 1
            self[-1].time = self._now()
        else:
            self.append(Message(text, is_error, self._now()))

    def warn(self, text: str) -> None:
        self.say(text, is_error=True)

    def post(self, warning: str) -> None:
        """Queues a warning, which the next `collect` shows."""
        self._posted.append(warning)
        self._wake()

    def collect(self) -> None:
        while self._posted:
            self.warn(self._posted.popleft())
