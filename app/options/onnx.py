"""Defines the options that describe the user's own ONNX model. Imports nothing heavy."""

import os
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from maskscope.interop.system.errors import InputError

if TYPE_CHECKING:
    from maskscope.models.onnx.choices import Choices

_Text = str | None


def _in(name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="An ONNX model's input")


def _out(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="An ONNX model's output")


@dataclass(frozen=True)
class OnnxOptions:
    """The options for an ONNX model, as typed. They are named as the fields of `Choices`."""

    scale: Annotated[
        _Text, _in("--scale", "S", "input = (pixel × S − M) / D, from RGB 0 to 255. Else 1/255.")
    ] = None
    mean: Annotated[_Text, _in("--mean", "M", "One value, or one for each channel. Else 0.")] = None
    std: Annotated[_Text, _in("--std", "D", "Likewise. Else 1.")] = None
    bgr: Annotated[bool | None, _in("--bgr/--rgb", None, "The order of the channels.")] = None
    size: Annotated[
        _Text,
        _in("--size", "N|WxH", "Of the input, where it is free; else 512, or for SAM 2.1 1024."),
    ] = None
    crop: Annotated[_Text, _in("--crop", "X0,Y0,X1,Y1", "The part that it sees, or none.")] = None
    fit: Annotated[_Text, _in("--fit", "FIT", "stretch, letterbox or top-left.")] = None
    pad: Annotated[_Text, _in("--pad", "GREY", "Of a letterbox's bars, from 0 to 255.")] = None
    resize: Annotated[_Text, _in("--resize", "AS", "pillow, pillow-bicubic or opencv.")] = None
    input: Annotated[_Text, _in("--input", "NAME", "The one that gets the picture, or none.")] = (
        None
    )
    layout: Annotated[_Text, _in("--layout", "AXES", "NCHW, NHWC, CHW, HWC, NHW or HW.")] = None
    values: Annotated[
        list[str] | None,
        _in("--set", "NAME=V,V", "Another input's values, or NAME=FILE for a picture. Repeatable."),
    ] = None
    states: Annotated[
        list[str] | None, _in("--state", "IN=OUT", "Feed an output back. Repeatable.")
    ] = None
    tensor: Annotated[
        list[str] | None,
        _out("--tensor", "NAME", "The one to show; else the first. Repeat it to show several."),
    ] = None
    kind: Annotated[
        _Text, _out("--kind", "KIND", "scores, mask, matte, labels, scalar, yolov8, yolox, detr...")
    ] = None
    scores: Annotated[_Text, _out("--scores", "AS", "logits or probabilities.")] = None
    output_layout: Annotated[_Text, _out("--output-layout", "AXES", "As --layout.")] = None
    range: Annotated[
        _Text, _out("--range", "LOW,HIGH", "Of a picture, a matte or a colour map; or auto.")
    ] = None
    labels: Annotated[Path | None, _out("--labels", "FILE", "Class names, one a line.")] = None
    threshold: Annotated[
        _Text, _out("--threshold", "P", "The score above which a detection counts. Else 0.3.")
    ] = None
    classes: Annotated[
        _Text, _out("--classes", "A,B", "The only classes to detect, by name or number.")
    ] = None

    @cached_property
    def _names(self) -> tuple[str, ...] | None:
        """Read once for all sources, since the file may be a pipe."""
        from maskscope.models.onnx.labels import read_labels

        return read_labels(self.labels) if self.labels else None

    def choices(self) -> "Choices":
        from maskscope.models.onnx.choices import Choices, parse, parse_value, tensor_choice

        given = {field.name: getattr(self, field.name) for field in fields(self)}
        explicit = {key: parse(key, text) for key, text in given.items() if isinstance(text, str)}
        values = _pairs("--set", "NAME=V,V or NAME=FILE", self.values)
        return Choices(
            **explicit,
            bgr=self.bgr,
            tensor=tensor_choice(self.tensor or ()),
            labels=self._names,
            values={name: parse_value(text, Path()) for name, text in values.items()} or None,
            states=_pairs("--state", "INPUT=OUTPUT", self.states) or None,
        )


def _pairs(option: str, form: str, texts: list[str] | None) -> dict[str, str]:
    for text in texts or ():
        if not all(text.rpartition("=")):
            raise InputError(f"{option} takes {form}, not {text!r}.")
    return dict(_split(text) for text in texts or ())


def _split(text: str) -> tuple[str, str]:
    """Splits NAME=VALUE. Either a tensor's name or a file's may hold another equals sign."""
    name, _, value = text.partition("=")
    return (name, value) if os.path.isfile(value) else text.rpartition("=")[::2]
