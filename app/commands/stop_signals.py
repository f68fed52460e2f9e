"""Turns Ctrl-C, a request to terminate, or the parent window's exit into an orderly stop."""

import _thread
import os
import queue
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_STOPS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


class StopSignals:
    """Takes the next of `actions` for each stop signal, and calls it on another thread.

    When none is left, it raises `KeyboardInterrupt`.
    """

    def __init__(self) -> None:
        self.actions: list[Callable[[], None]] = []
        self.is_requested = False
        self._due: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()

    def _on_signal(self, *_: object) -> None:
        self.is_requested = True
        if not self.actions:
            raise KeyboardInterrupt
        self._due.put(self.actions.pop(0))  # the thread that was interrupted may hold any lock

    def _run_actions(self) -> None:
        while action := self._due.get():
            action()

    def _await_end_of(self, pipe: int) -> None:
        while os.read(pipe, 256):
            pass
        if not self.is_requested:
            self._on_signal() if self.actions else _thread.interrupt_main()

    @contextmanager
    def listening(self, is_watched: bool) -> Iterator[None]:
        """Handles the signals during the block.

        With `is_watched`, the end of standard input also stops: the parent closes it to cancel,
        and so does the parent's death.
        """
        with ExitStack() as stack:
            for number in _STOPS:
                is_nohup = number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN
                if not is_nohup:
                    stack.callback(signal.signal, number, signal.signal(number, self._on_signal))
            stack.callback(self._due.put, None)
            threading.Thread(target=self._run_actions, name="stopper", daemon=True).start()
            if is_watched:
                # On Windows a library that looks at standard input would wait behind our read.
                pipe, nothing = os.dup(0), os.open(os.devnull, os.O_RDONLY)
                os.dup2(nothing, 0)
                threading.Thread(target=self._await_end_of, args=[pipe], daemon=True).start()
            yield
