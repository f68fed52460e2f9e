"""Downloads from the Hugging Face hub, with progress reports and a way to stop waiting."""

import errno
import io
import textwrap
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any

from maskscope.interop.system.errors import MaskscopeError, UnavailableError
from maskscope.models.model import Progress

# Is called with a status line a few times a second. It may raise to stop waiting.
_REPORT_EVERY_S = 0.2
_DISK_ERRORS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.ENOTDIR


class DownloadError(Exception):
    """Raised when a download fails. Its message gives the cause in a few words."""

    @property
    def is_not_found(self) -> bool:
        from huggingface_hub.errors import RepositoryNotFoundError

        return isinstance(self.__cause__, RepositoryNotFoundError)

    @property
    def is_gated(self) -> bool:
        from huggingface_hub.errors import GatedRepoError

        return isinstance(self.__cause__, GatedRepoError)


def download_with_progress(
    repository: str, download: Callable[..., Path], progress: Progress
) -> Path:
    """Runs `download` on a thread, reports its progress, and returns its result.

    `download` must pass its keyword arguments on to `hf_hub_download`.
    """
    from huggingface_hub import logging
    from tqdm import tqdm

    # Our own error message reports a failure, so the hub's warnings would repeat it.
    logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    bars: list[Any] = []
    finished: Future[Path] = Future()

    def hidden_bar(**options: Any) -> Any:
        bars.append(
            tqdm(total=options.get("total"), initial=options.get("initial", 0), file=io.StringIO())
        )
        return bars[-1]

    def work() -> None:
        try:
            finished.set_result(download(tqdm_class=hidden_bar))
        except Exception as error:  # the client has no base class for them
            finished.set_exception(error)

    def status() -> tuple[int, int]:
        return max(((bar.total or 0, bar.n) for bar in list(bars)), default=(0, 0))

    # A daemon, because the client cannot be interrupted and must not delay our exit.
    threading.Thread(target=work, name="download", daemon=True).start()
    while not finished.done():
        total, done = status()
        amount = f": {done / 1e6:.0f} of {total / 1e6:.0f} MB" if total >= 1e6 else ""
        progress(f"Downloading {repository}{amount}")
        wait([finished], _REPORT_EVERY_S)
    error = finished.exception()
    if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
        raise UnavailableError(
            f"{repository} cannot be kept in the Hugging Face cache ({error.strerror}); make room "
            "there, or set HF_HOME to a folder that can be written."
        ) from error
    if error and not isinstance(error, MaskscopeError):
        total, done = status()
        cause = textwrap.shorten(str(error.__cause__ or error).split(". ")[0], 200, placeholder="…")
        cause = cause.rstrip(".") or type(error).__name__
        raise DownloadError(f"it broke off; {cause}" if done < total else cause) from error
    return finished.result()
