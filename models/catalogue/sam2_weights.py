"""Finds SAM 2.1's weights in the Hugging Face cache, or downloads them into it."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from maskscope.interop.system.errors import InputError, UnavailableError
from maskscope.models.catalogue.download import DownloadError, download_with_progress
from maskscope.models.model import Progress

CONFIG, WEIGHTS = "config.json", "model.safetensors"
_Opened = TypeVar("_Opened")


def cached(repository: str) -> Path | None:
    """Returns the folder of the cache that holds the weights, if they have been downloaded."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(OSError):
        if isinstance(weights := try_to_load_from_cache(repository, WEIGHTS), str):
            return Path(weights).parent
    return None


def fetch(
    repository: str, title: str, open_folder: Callable[[Path], _Opened], progress: Progress
) -> _Opened:
    """Opens the cached weights, downloading them if they are missing or `open_folder` fails."""
    if folder := cached(repository):
        with suppress(InputError):
            return open_folder(folder)
    download = partial(_download_files, repository, force_download=folder is not None)
    try:
        return open_folder(download_with_progress(repository, download, progress))
    except DownloadError as error:
        raise UnavailableError(
            f"{title} could not be downloaded ({error}); check the network and try again, "
            f"or save {CONFIG} and {WEIGHTS} from huggingface.co/{repository} in a folder and "
            "give that with --model."
        ) from error


def _download_files(repository: str, **options: Any) -> Path:
    from huggingface_hub import hf_hub_download

    folder = Path(hf_hub_download(repository, CONFIG, **options)).parent
    # The folder is named after the revision, and both files must come from the same one.
    hf_hub_download(repository, WEIGHTS, revision=folder.name, **options)
    return folder
