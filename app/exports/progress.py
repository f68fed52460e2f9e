"""How far the window's export has got."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from maskscope.app.exports.outputs import Outputs


def summary_of(outputs: Outputs, frames: int) -> str:
    paths: list[Path] = [*(path for path, _ in outputs.folders.values()), *outputs.files.values()]
    return f"{frames} frame{'s' * (frames != 1)} in {', '.join(map(str, paths))}"


@dataclass
class Progress:
    """One thread writes it, and the window reads it."""

    doing: str
    done: int = 0
    total: int | None = None
    seconds_left: float | None = None
    is_stopping: bool = False
    summary: str = ""
    warnings: list[str] = field(default_factory=list)
    outcome: tuple[str, bool] | None = None  # what to say, and whether it failed
    _began: tuple[float, int] = (0.0, 0)

    def advance(self, doing: str, done: int, total: int | None) -> None:
        now = time.monotonic()
        if doing != self.doing or done < self.done:
            self._began, self.seconds_left = (now, done), None
        elif total and done > self._began[1]:
            self.seconds_left = (total - done) * (now - self._began[0]) / (done - self._began[1])
        self.doing, self.done, self.total = doing, done, total

    def end(self, words: str, has_failed: bool = False) -> None:
        self.outcome = words, has_failed
