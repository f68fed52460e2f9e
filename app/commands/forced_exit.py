"""Ends the process where an orderly shutdown would hang or crash. Save the work first."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from maskscope.app.runtime.console import print_messages

TIMEOUT_S = 8.0


def exit_now(code: int, message: str) -> NoReturn:
    """Prints the message and ends the process, without running any destructor."""
    with suppress(OSError, ValueError):
        print_messages(message)
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(code)


@contextmanager
def exit_if_stuck(code: int) -> Iterator[None]:
    """Ends the process if the block takes too long, since a model cannot be interrupted."""
    message = "Leaving a model that is still loading or running. The work was saved first."
    timer = threading.Timer(TIMEOUT_S, exit_now, (code, message))
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
