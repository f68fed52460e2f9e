"""Works out which model a name or a path stands for."""

import os
from difflib import get_close_matches
from pathlib import Path

from maskscope.interop.system.errors import InputError
from maskscope.models.catalogue.onnx_models import CATALOGUE, is_remote, locate, usual_model_in
from maskscope.models.catalogue.sam2_weights import WEIGHTS
from maskscope.models.model import ModelSpec, Progress
from maskscope.models.onnx.hints import CONFIG
from maskscope.models.sam2.spec import REPOSITORIES, SamSpec, named


def find_model(text: str, progress: Progress) -> ModelSpec:
    """Returns the model that `--model` names. An ONNX model from the hub is downloaded."""
    if origin := sam_origin(text):
        return SamSpec(origin)
    if not (is_remote(text) or os.path.lexists(text) or text.lower().endswith(".onnx")):
        wanted = text.lower().removesuffix("-tiny")
        for meant in get_close_matches(wanted, [*REPOSITORIES, *CATALOGUE, "none"], 1):
            raise InputError(f"There is no model or file {text!r}; did you mean {meant}?")
    return locate(text, progress)


def sam_origin(text: str) -> str | Path | None:
    """A folder with no ONNX file is taken for SAM's, whose own check then says what it lacks."""
    path = Path(text)
    if (name := named(text)) or is_remote(text):
        return name
    is_bare = os.path.isdir(path) and not any([*path.glob("*.onnx"), *path.glob("onnx/*.onnx")])
    return path if is_bare or is_sam_folder(path) else None


def is_sam_folder(path: Path) -> bool:
    """A repository that holds a model both as weights and as ONNX counts as an ONNX model."""
    return os.path.exists(path / WEIGHTS) and not usual_model_in(path)


def is_model(text: str) -> bool:
    """Tells a model from a source. A folder of pictures may hold a model, but hardly its config."""
    path = Path(text)
    is_repository = usual_model_in(path) and os.path.exists(path / CONFIG)
    return bool(
        path.suffix.lower() == ".onnx" or is_remote(text) or is_repository or is_sam_folder(path)
    )
