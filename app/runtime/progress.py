"""Tracks how far a long task has got, and how fast it goes."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Progress:
    """The progress of a long task. One thread writes it, and the window reads it."""

    doing: str
    done: int = 0
    total: int | None = None
    rate: float | None = None  # frames a second, since it began what it is `doing`
    is_stopping: bool = False
    warnings: list[str] = field(default_factory=list)
    outcome: tuple[str, bool] | None = None  # what to say, and whether it failed
    now: Callable[[], float] = time.monotonic
    _began: tuple[float, int] | None = None

    def advance(self, doing: str, done: int, total: int | None) -> None:
        now = self.now()
        if self._began is None or doing != self.doing or done < self.done:
            self._began, self.rate = (now, done), None
        elif done > self.done and now > self._began[0]:
            self.rate = (done - self._began[1]) / (now - self._began[0])
        self.doing, self.done, self.total = doing, done, total

    @property
    def seconds_left(self) -> float | None:
        return max(self.total - self.done, 0) / self.rate if self.total and self.rate else None

    def end(self, message: str, has_failed: bool = False) -> None:
        self.outcome = message, has_failed
