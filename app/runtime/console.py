"""Writes progress and warnings to standard error."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

Advance = Callable[[int, int | None], None]  # takes the frames done, and their total
Counting = AbstractContextManager[Advance]
Bar = Callable[[str], Counting]


def print_messages(*lines: str | None) -> None:
    """Prints each line that is not empty to standard error, after the program's name."""
    for line in lines:
        if line:
            print(f"maskscope: {line}", file=sys.stderr)


@contextmanager
def progress_bar(doing: str) -> Iterator[Advance]:
    """Shows a progress bar with the time that is left, if standard error is a terminal."""
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(escape(doing))
        yield lambda done, total: bar.update(task, completed=done, total=total)


class ProgressLine:
    """Rewrites one line on a terminal. A log gets a line now and then."""

    _LOG_EVERY_S = 5.0

    def __init__(self) -> None:
        self._shown: str | None = None
        self._logged_at = -math.inf

    def __call__(self, line: str | None) -> None:
        """Shows the line, or clears it for None."""
        if line == self._shown:
            return
        self._shown = line
        if sys.stderr.isatty():
            print(
                f"\r\033[Kmaskscope: {line}" if line else "\r\033[K",
                end="",
                file=sys.stderr,
                flush=True,
            )
        elif line and time.monotonic() - self._logged_at > self._LOG_EVERY_S:
            self._logged_at = time.monotonic()
            print_messages(line)
