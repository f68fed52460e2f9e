"""Ends the process where closing in order would hang or crash. The work is saved before."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from maskscope.app.runtime.console import tell

TIMEOUT_S = 8.0


def exit_now(code: int, message: str) -> NoReturn:
    """No destructor runs."""
    with suppress(OSError, ValueError):
        tell(message)
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(code)


@contextmanager
def exit_if_stuck(code: int) -> Iterator[None]:
    """Neither a model that is loading nor one that hangs can be interrupted."""
    words = "Leaving a model that is still loading or running. The work was saved first."
    timer = threading.Timer(TIMEOUT_S, exit_now, (code, words))
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
