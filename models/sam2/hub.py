"""Finds SAM 2.1's weights in the Hugging Face cache, or downloads them into it."""

import io
import logging
import textwrap
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

from maskscope.interop.errors import InputError, UnavailableError
from maskscope.models.sam2.checkpoint import CONFIG, WEIGHTS, Checkpoint
from maskscope.models.sam2.request import REPOSITORIES, SamRequest

# Gets a line to show, a few times a second. It may raise to stop waiting.
Progress = Callable[[str], None]
_REPORT_EVERY_S = 0.2


def fetch(request: SamRequest, progress: Progress = lambda _: None) -> Checkpoint:
    """Uses the network only if the weights are missing or damaged."""
    if isinstance(request.origin, Path):
        return Checkpoint(request.origin)
    from huggingface_hub import try_to_load_from_cache

    repository = REPOSITORIES[request.origin]
    cached = try_to_load_from_cache(repository, WEIGHTS)
    if isinstance(cached, str):
        with suppress(InputError):
            return Checkpoint(Path(cached).parent)
    try:
        return Checkpoint(_download(repository, isinstance(cached, str), progress))
    except _DownloadError as error:
        raise UnavailableError(
            f"{request.name} could not be downloaded ({error}); check the network and try again, "
            f"or save {CONFIG} and {WEIGHTS} from huggingface.co/{repository} in a folder and "
            "give that with --model."
        ) from error


class _DownloadError(Exception):
    """In a few words, why."""


def _both_files(repository: str, **options: Any) -> Path:
    from huggingface_hub import hf_hub_download

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # our message says it once
    folder = Path(hf_hub_download(repository, CONFIG, **options)).parent
    # The folder is named after the revision, and both files must come from the same one.
    hf_hub_download(repository, WEIGHTS, revision=folder.name, **options)
    return folder


def _download(repository: str, again: bool, progress: Progress) -> Path:
    from tqdm import tqdm

    bars: list[Any] = []
    finished: Future[Path] = Future()

    def unseen_bar(**options: Any) -> Any:
        bars.append(
            tqdm(total=options.get("total"), initial=options.get("initial", 0), file=io.StringIO())
        )
        return bars[-1]

    def work() -> None:
        try:
            finished.set_result(
                _both_files(repository, force_download=again, tqdm_class=unseen_bar)
            )
        except Exception as error:  # the client has no base class for them
            finished.set_exception(error)

    def status() -> tuple[int, int]:
        return max(((bar.total or 0, bar.n) for bar in list(bars)), default=(0, 0))

    # A daemon, because the client cannot be interrupted and must not keep us from leaving.
    threading.Thread(target=work, name="download", daemon=True).start()
    while not finished.done():
        total, done = status()
        amount = f": {done / 1e6:.0f} of {total / 1e6:.0f} MB" if total >= 1e6 else ""
        progress(f"Downloading {repository}{amount}")
        wait([finished], _REPORT_EVERY_S)
    if error := finished.exception():
        total, done = status()
        cause = textwrap.shorten(str(error.__cause__ or error).split(". ")[0], 200, placeholder="…")
        cause = cause.rstrip(".") or type(error).__name__
        raise _DownloadError(f"it broke off; {cause}" if done < total else cause) from error
    return finished.result()
