"""Finds the ONNX file that the user named by path, folder, hub address or catalogue name."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from maskscope.interop.system.errors import InputError, UnavailableError
from maskscope.models.catalogue.download import DownloadError, download_with_progress
from maskscope.models.model import Progress
from maskscope.models.onnx.header import parse_header, read_header
from maskscope.models.onnx.hints import CONFIG, PREPROCESSOR
from maskscope.models.onnx.sidecar import sidecar_of
from maskscope.models.onnx.spec import OnnxSpec

HUB = "hf:"
_DEFAULT_FILES = "onnx/model.onnx", "model.onnx"
_PART = r"(?!\.+(?:/|$))[^/\\\0]+"
_ADDRESS = re.compile(rf"hf:([\w-][\w.-]*/[\w-][\w.-]*)((?:/{_PART})*)/?")


@dataclass(frozen=True)
class Entry:
    repository: str
    purpose: str
    licence: str


CATALOGUE = {
    "person": Entry(
        "onnx-community/mediapipe_selfie_segmentation", "cuts out people", "Apache-2.0"
    ),
    "scene": Entry(
        "Xenova/segformer-b0-finetuned-ade-512-512",
        "labels the 150 classes of ADE20K",
        "non-commercial use only",
    ),
}


def is_remote(text: str) -> bool:
    return text in CATALOGUE or text.startswith(HUB)


def usual_model_in(folder: Path) -> Path | None:
    return next(filter(os.path.isfile, (folder / name for name in _DEFAULT_FILES)), None)


def _pick_model(files: list[str], holder: str, remedy: str) -> str:
    """Returns the default model among `files`, or else the only one."""
    models = sorted(file for file in files if file.lower().endswith(".onnx"))
    if usual := [name for name in _DEFAULT_FILES if name in models]:
        return usual[0]
    if not models:
        raise InputError(f"{holder} holds no .onnx file; export the model to ONNX first.")
    if len(models) > 1:
        more = ", …" * (len(models) > 8)
        raise InputError(f"{holder} holds {', '.join(models[:8])}{more}; {remedy}.")
    return models[0]


def locate(text: str, progress: Progress = lambda _: None) -> OnnxSpec:
    """Returns the model that `text` names, downloading only missing or damaged files."""
    if not is_remote(text):
        path = Path(text)
        if not os.path.isdir(path):
            return OnnxSpec(path)
        files = [f.relative_to(path).as_posix() for p in ("*", "onnx/*") for f in path.glob(p)]
        file = _pick_model(files, f"The folder {path}", "name one")
        return OnnxSpec(path / file, title=path.resolve().name if file in _DEFAULT_FILES else None)
    address = (
        f"{HUB}{CATALOGUE[text].repository}/{_DEFAULT_FILES[0]}" if text in CATALOGUE else text
    )
    if not (match := _ADDRESS.fullmatch(address)):
        raise InputError(
            f"{text} names no model on the hub; write hf:owner/repo or hf:owner/repo/file."
        )
    repository, file = match[1], match[2].lstrip("/")
    title = text if text in CATALOGUE else text.removeprefix(HUB)
    return OnnxSpec(_fetch(repository, file, progress), title=title, address=text)


def _fetch(repository: str, file: str, progress: Progress) -> Path:
    from huggingface_hub import try_to_load_from_cache

    is_damaged = False
    for name in [file] if file else _DEFAULT_FILES:
        if isinstance(cached := try_to_load_from_cache(repository, name), str):
            with suppress(InputError):
                read_header(Path(cached))
                return Path(cached)
            with suppress(InputError):
                is_damaged = True
                is_damaged = not parse_header(Path(cached))  # then only its weights are missing

    def work(**options: Any) -> Path:
        return _download(repository, file, force_download=is_damaged, **options)

    try:
        return download_with_progress(repository, work, progress)
    except DownloadError as error:
        if error.is_gated:
            raise InputError(
                f"{repository} is gated; accept its terms at huggingface.co/{repository}, and run "
                "`hf auth login`."
            ) from error
        if error.is_not_found:
            raise InputError(
                f"The hub has no repository {repository}, or it needs a login; "
                "check the name, or run `hf auth login`."
            ) from error
        raise UnavailableError(
            f"{repository} could not be downloaded ({error}); check the network and try again, or "
            f"save its files from huggingface.co/{repository} and give their folder with --model."
        ) from error


def _download(repository: str, file: str, **options: Any) -> Path:
    from huggingface_hub import hf_hub_download, list_repo_files

    files = list_repo_files(repository)
    file = file or _pick_model(files, repository, f"name one, as in {HUB}{repository}/FILE")
    if file not in files:
        models = ", ".join(name for name in files if name.endswith(".onnx")) or "no .onnx file"
        raise InputError(f"{repository} has no file {file}; it holds {models}.")
    folder, revision = PurePosixPath(file).parent, None

    def get(name: str) -> Path:
        nonlocal revision  # it names the cache's folder; all files must share one
        path = Path(hf_hub_download(repository, name, revision=revision, **options))
        revision = path.parents[name.count("/")].name
        return path

    # The model comes after these, so that finding it in the cache means that they are there.
    configs = (str(at / name) for at in (folder, folder.parent) for name in (CONFIG, PREPROCESSOR))
    for name in dict.fromkeys([*configs, sidecar_of(Path(file)).as_posix()]):
        if name in files:
            get(name)
    model = get(file)
    for location in parse_header(model).weight_files:
        if str(folder / location) in files:
            get(str(folder / location))
    return model
