"""Reads default settings from a model's ONNX metadata and Hugging Face's configuration files."""

import ast
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import read_small_file
from maskscope.models.onnx.choices import Choices, Layer, parse
from maskscope.models.onnx.labels import NAME_KEYS, names_in
from maskscope.models.preprocessing.input_spec import Fit, Resize

PREPROCESSOR, CONFIG = "preprocessor_config.json", "config.json"
_METADATA = "the ONNX metadata"
_RESAMPLING = {2: Resize.PILLOW, 3: Resize.BICUBIC}  # Pillow's numbers
# ONNX's Image.NominalPixelRange, as scale, mean and std.
_PIXEL_RANGES = {
    "nominalrange_0_255": (1.0, 0.0, 1.0),
    "normalized_0_1": (1 / 255, 0.0, 1.0),
    "normalized_1_1": (1 / 255, 0.5, 0.5),
    "nominalrange_16_235": (219 / 255, -16.0, 1.0),
}
_UNSUPPORTED = {
    "do_center_crop": "a centre crop, which is not applied; give --crop",
    "do_pad": "padding, which is not applied; --fit letterbox comes close",
    "keep_aspect_ratio": "the picture's own proportions; give a --size that has them",
}


class Hints(NamedTuple):
    layers: tuple[Layer, ...]
    doubts: tuple[str, ...]


def config_paths(model: Path, name: str) -> list[Path]:
    """Returns the paths at which to look for the configuration file `name`.

    Hub repositories keep their models in onnx/, and their configuration one level up.
    """
    folder = model.absolute().parent
    return [folder / name, *([folder.parent / name] if folder.name == "onnx" else [])]


def model_type(model: Path) -> str:
    """Returns the architecture that Hugging Face's configuration names, or an empty string."""
    for path in filter(os.path.isfile, config_paths(model, CONFIG)):
        with suppress(InputError, ValueError, LookupError, TypeError):  # `read_hints` reports it
            return str(json.loads(read_small_file(path, "file"))["model_type"])
    return ""


def _number_list(key: str, value: object) -> Any:
    text = str(value).replace("'", "").strip("[]() ")
    return parse(key, re.sub(r"\s*,\s*|\s+", ",", text), key)


def _real_names(data: object) -> tuple[str, ...] | None:
    """Returns the class names in `data`, unless they are placeholders such as LABEL_0."""
    names = names_in(data)
    return None if not names or all(re.fullmatch(r"LABEL_\d+", n) for n in names) else names


def _size(config: Mapping[str, Any]) -> tuple[int, int] | None:
    size = config.get("crop_size") if config.get("do_center_crop") else config.get("size")
    if isinstance(size, dict):
        side = size.get("shortest_edge") or size.get("longest_edge")
        size = f"{size['width']}x{size['height']}" if "width" in size else side
    elif isinstance(size, list | tuple):
        size = f"{size[-1]}x{size[0]}"
    return parse("size", str(size), "size") if size else None


def _from_preprocessor(config: Mapping[str, Any], doubts: list[str]) -> Choices:
    scale = config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1
    mean = std = None
    if config.get("do_normalize") is False:
        mean, std = (0.0,), (1.0,)
    elif config.get("image_mean") is not None:
        mean = _number_list("mean", config["image_mean"])
        std = _number_list("std", config.get("image_std", 1))
    else:
        doubts.append(
            f"{PREPROCESSOR} leaves mean and std to its class's defaults; give --mean and --std."
        )
    bgr = config.get("do_flip_channel_order", config.get("do_flip_channels"))
    if bgr:  # it flips after normalising
        mean, std = mean and mean[::-1], std and std[::-1]
    resample = config.get("resample", 2)
    resample = int(resample) if str(resample).isdecimal() else resample
    if resample not in _RESAMPLING:
        doubts.append(f"{PREPROCESSOR} asks for Pillow's filter {resample}; bilinear is used.")
    maker = str(config.get("image_processor_type") or config.get("feature_extractor_type"))
    asked = {key for key in _UNSUPPORTED if config.get(key)}
    if "Detr" in maker and not config.get("pad_size"):  # it pads only to the largest of a batch
        asked.discard("do_pad")
    doubts += [f"{PREPROCESSOR} asks for {t}." for key, t in _UNSUPPORTED.items() if key in asked]
    scale = _number_list("scale", scale)
    return Choices(scale, mean, std, bgr, _size(config), resize=_RESAMPLING.get(resample))


def _from_config(config: Mapping[str, Any], _: list[str]) -> Choices:
    is_depth = "DepthEstimation" in str(config.get("architectures"))
    names = _real_names(config.get("id2label"))
    return Choices(kind="scalar" if is_depth else None, labels=names)


def _literal(text: str) -> object:
    """Parses JSON, a Python literal as Ultralytics writes them, or comma-separated names."""
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError):
            return read(text)
    return text.split(",") if "," in text else None


def _from_ultralytics(metadata: Mapping[str, str]) -> dict[str, Any]:
    """Its exports state their size, and leave the rest to the habits of its predictor."""
    settings: dict[str, Any] = {}
    if size := _size({"size": _literal(metadata.get("imgsz", ""))}):
        settings["size"] = size
    maker = f"{metadata.get('author')} {metadata.get('description')}".lower()
    if "ultralytics" in maker or {"task", "imgsz", "stride"} <= metadata.keys():
        settings |= {"scale": 1 / 255, "mean": (0.0,), "std": (1.0,), "bgr": False}
        settings["resize"] = Resize.OPENCV
        if metadata.get("task") == "depth":  # which it stretches
            settings["kind"] = "scalar"
        elif metadata.get("task") != "detect":  # whose family decides
            settings |= {"fit": Fit.LETTERBOX, "pad": 114}
    return settings


def _from_metadata(metadata: Mapping[str, str], _: list[str]) -> Choices:
    settings = _from_ultralytics(metadata)
    if order := metadata.get("image.bitmappixelformat"):
        settings["bgr"] = order.lower().startswith("bgr")
    if pixel_range := metadata.get("image.nominalpixelrange"):
        scale, mean, std = _PIXEL_RANGES[pixel_range.lower()]
        settings |= {"scale": scale, "mean": (mean,), "std": (std,)}
    for key in ("scale", "mean", "std"):
        if text := metadata.get(key) or metadata.get(f"image_{key}"):
            settings[key] = _number_list(key, text)
    if settings.get("scale", 0) > 1:  # an upscaling factor, not a scale for pixel values
        del settings["scale"]
    if "scale" not in settings and max(settings.get("mean", [0])) > 1:
        settings["scale"] = 1.0  # such a mean is in bytes
    found = (_real_names(_literal(metadata[key])) for key in NAME_KEYS if key in metadata)
    return Choices(**settings, labels=next(filter(None, found), None))


def read_hints(model: Path, metadata: Mapping[str, str]) -> Hints:
    """Reads all hints. Other people wrote these files, so a bad one is a warning, not an error."""
    layers, doubts = [], list[str]()
    readers = (
        (CONFIG, _from_config),
        (PREPROCESSOR, _from_preprocessor),
        (_METADATA, _from_metadata),
    )
    for origin, interpret in readers:
        try:
            content: Any = metadata
            if origin != _METADATA:
                if not (path := next(filter(os.path.isfile, config_paths(model, origin)), None)):
                    continue
                content = json.loads(read_small_file(path, "file"))
            layers.append(Layer(origin, interpret(content, doubts), is_hint=True))
        except (InputError, ValueError, TypeError, LookupError, AttributeError) as error:
            doubts.append(f"Nothing was taken from {origin}: {str(error).rstrip('.')}.")
    return Hints(tuple(layers), tuple(doubts))
