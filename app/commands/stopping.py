"""Turns Ctrl-C, a request to terminate, or a watcher's going into an orderly stop."""

import _thread
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_STOPS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


class Stopper:
    """Without an `action`, and the second time, a stop is a `KeyboardInterrupt`."""

    def __init__(self) -> None:
        self.action: Callable[[], None] | None = None
        self.was_asked = False
        self._asked: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()

    def _on_signal(self, *_: object) -> None:
        action, again, self.was_asked = self.action, self.was_asked, True
        if action is None or again:
            raise KeyboardInterrupt
        self._asked.put(action)  # the thread that was interrupted may hold any lock

    def _act(self) -> None:
        if action := self._asked.get():
            action()

    def _await_end_of_input(self) -> None:
        while os.read(sys.stdin.fileno(), 256):
            pass
        if not self.was_asked:
            self._on_signal() if self.action else _thread.interrupt_main()

    @contextmanager
    def listening(self, is_watched: bool) -> Iterator[None]:
        """A watcher closes our standard input to cancel, and so does its death."""
        with ExitStack() as stack:
            for number in _STOPS:
                if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                    stack.callback(signal.signal, number, signal.signal(number, self._on_signal))
            stack.callback(self._asked.put, None)
            for listen in (self._act, *[self._await_end_of_input] * is_watched):
                threading.Thread(target=listen, name="stopper", daemon=True).start()
            yield
