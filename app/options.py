"""The options that the window, shot, export and bench share. Imports nothing heavy."""

import functools
import inspect
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from maskscope.interop.errors import InputError
from maskscope.render.style import Style, View

if TYPE_CHECKING:
    from maskscope.app.editor import GivenPrompt
    from maskscope.app.settings import Settings
    from maskscope.models.description import ModelRequest
    from maskscope.models.sam2.request import SamRequest


def _model_option(name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="Model")


def _prompt_option(name: str, metavar: str, text: str) -> Any:
    panel = "SAM 2.1 prompts, on the frame at --start (repeatable; ID is 1 unless given)"
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel)


@dataclass(frozen=True)
class Options:
    source: Annotated[
        str,
        typer.Argument(
            help="A video, a picture, a folder or glob of pictures, camera:N, a stream's URL, "
            "demo or demo:gl."
        ),
    ] = "demo"
    model: Annotated[
        str,
        _model_option(
            "--model",
            "MODEL",
            "sam2, sam2-small, sam2-base, sam2-large, their folder, an .onnx file, or none.",
        ),
    ] = "sam2"
    point: Annotated[list[str] | None, _prompt_option("--point", "X,Y[,ID]", "On the object.")] = (
        None
    )
    exclude: Annotated[
        list[str] | None, _prompt_option("--exclude", "X,Y[,ID]", "Not on the object.")
    ] = None
    box: Annotated[
        list[str] | None, _prompt_option("--box", "X0,Y0,X1,Y1[,ID]", "Around the object.")
    ] = None
    precision: Annotated[
        Literal["auto", "float16", "float32"],
        _model_option("--precision", None, "Of SAM 2.1; auto is float16 on a GPU."),
    ] = "auto"
    scale: Annotated[
        str, _model_option("--scale", "S", "input = (pixel × S − M) / D, from RGB 0 to 255.")
    ] = "1/255"
    mean: Annotated[str, _model_option("--mean", "M", "One value, or three with commas.")] = "0"
    std: Annotated[str, _model_option("--std", "D", "One value, or three with commas.")] = "1"
    bgr: Annotated[bool, _model_option("--bgr", None, "The model takes blue first.")] = False
    size: Annotated[
        str | None,
        _model_option("--size", "N|WxH", "SAM 2.1: 1024, or less for speed. Free sizes: 512."),
    ] = None
    tensor: Annotated[
        str | None, _model_option("--tensor", "NAME", "The output to show; else the first.")
    ] = None
    scores: Annotated[
        Literal["auto", "logits", "probabilities"],
        _model_option("--scores", None, "What the output holds."),
    ] = "auto"
    labels: Annotated[
        Path | None, _model_option("--labels", "FILE", "Class names, one a line.")
    ] = None
    backend: Annotated[
        Literal["auto", "cuda", "cpu"],
        typer.Option(help="auto falls back and says why; a named one works or fails."),
    ] = "auto"
    display: Annotated[
        Literal["auto", "zero-copy", "copy"],
        typer.Option(help="The route to the screen, likewise."),
    ] = "auto"
    decoder: Annotated[
        Literal["auto", "gpu", "cpu"],
        typer.Option(help="Of video, likewise; auto takes NVDEC when the backend is CUDA."),
    ] = "auto"
    view: Annotated[View, typer.Option(help="How masks are drawn.")] = Style.view
    opacity: Annotated[float, typer.Option(help="Of the overlay, from 0 to 1.")] = Style.opacity
    start: Annotated[int, typer.Option(min=0, metavar="N", help="The first frame, from 0.")] = 0
    frames: Annotated[int | None, typer.Option(min=1, metavar="N", help="How many frames.")] = None
    camera_mode: Annotated[
        str | None,
        typer.Option(metavar="WxH[@FPS][:FORMAT]", help="Else the largest that has full rate."),
    ] = None
    mirror: Annotated[bool, typer.Option("--mirror", help="Mirror a camera or stream.")] = False
    verbose: Annotated[bool, typer.Option("--verbose", help="Add the traceback to an error.")] = (
        False
    )

    def settings(self) -> "Settings":
        from maskscope.app.media.opening import LiveWishes
        from maskscope.app.settings import Settings

        if not 0 <= self.opacity <= 1:
            raise InputError(f"--opacity takes a number from 0 to 1, not {self.opacity}.")
        return Settings(
            source=self.source,
            model=self._request(),
            prompts=self._prompts(),
            backend=self.backend,
            display=self.display,
            decoder=self.decoder,
            start=self.start,
            frames=self.frames,
            live=LiveWishes(self.camera_mode, self.mirror),
            view=self.view,
            opacity=self.opacity,
        )

    def _request(self) -> "ModelRequest | SamRequest | None":
        from maskscope.models.description import ModelRequest, Normalisation, ScoreKind
        from maskscope.models.labels import read_labels

        (scale,) = _numbers("--scale", self.scale, (1,))
        mean, std = _numbers("--mean", self.mean, (1, 3)), _numbers("--std", self.std, (1, 3))
        if 0 in std:
            raise InputError("--std cannot be 0: the input is divided by it.")
        size = _size(self.size) if self.size is not None else None
        names = read_labels(self.labels) if self.labels else ()
        if self._is_sam:
            return self._sam_request(size)
        if self.model == "none":
            return None
        if self.precision != "auto":
            raise InputError("--precision is for SAM 2.1; an .onnx model runs in its own.")
        how = Normalisation(scale, mean, std, self.bgr)
        return ModelRequest(Path(self.model), how, size, self.tensor, ScoreKind(self.scores), names)

    @property
    def _is_sam(self) -> bool:
        from maskscope.models.sam2.request import REPOSITORIES

        return self.model in REPOSITORIES or (self.model != "none" and Path(self.model).is_dir())

    def _sam_request(self, size: tuple[int, int] | None) -> "SamRequest":
        from maskscope.models.sam2.request import FULL_SIZE, REPOSITORIES, SamRequest

        for name in ("scale", "mean", "std", "bgr", "tensor", "scores", "labels"):
            if getattr(self, name) != getattr(Options, name):
                raise InputError(f"--{name} is not for SAM 2.1; give an .onnx file with --model.")
        if size and size[0] != size[1]:
            raise InputError("SAM 2.1 sees a square; give --size one number, such as 512.")
        origin = self.model if self.model in REPOSITORIES else Path(self.model)
        return SamRequest(origin, size[0] if size else FULL_SIZE, self.precision)

    def _prompts(self) -> "tuple[GivenPrompt, ...]":
        from maskscope.app.editor import GivenPrompt
        from maskscope.models.sam2.prompts import Point

        prompts = []
        for text in self.box or ():
            (left, top, right, bottom), number = _prompt("--box", text, "X0,Y0,X1,Y1")
            prompts.append(GivenPrompt(number, (left, top, right, bottom)))
        for option, texts in (("--point", self.point), ("--exclude", self.exclude)):
            for text in texts or ():
                (x, y), number = _prompt(option, text, "X,Y")
                prompts.append(GivenPrompt(number, Point(x, y, option == "--point")))
        if prompts and not self._is_sam:
            raise InputError(f"Prompts are for SAM 2.1, not for --model {self.model}.")
        return tuple(prompts)


def _prompt(option: str, text: str, form: str) -> tuple[list[float], int]:
    """The coordinates, and the object's id."""
    from maskscope.models.sam2.prompts import MAX_ID

    count, parts = len(form.split(",")), text.split(",")
    try:
        coordinates = [float(part) for part in parts[:count]]
        (number,) = [int(part) for part in parts[count:]] or [1]
    except ValueError:
        coordinates, number = [], 1
    if len(coordinates) != count or not all(map(math.isfinite, coordinates)):
        raise InputError(f"{option} takes {form} in pixels, and perhaps an ID, not {text!r}.")
    if not 1 <= number <= MAX_ID:
        raise InputError(f"The ID in {option} {text} must lie from 1 to {MAX_ID}.")
    return coordinates, number


def _numbers(option: str, text: str, counts: tuple[int, ...]) -> tuple[float, ...]:
    try:
        values = tuple(float(Fraction(p) if "/" in p else p) for p in text.split(","))
    except (ValueError, ArithmeticError):
        values = ()
    if len(values) not in counts or not all(map(math.isfinite, values)):
        three = ", or three with commas" if 3 in counts else ""
        raise InputError(f"{option} takes one number (such as 0.5 or 1/255){three}, not {text!r}.")
    return values


def _size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([1-9]\d{0,8})(?:[x×]([1-9]\d{0,8}))?", text.lower())
    if not match:
        raise InputError(f"--size takes N or WxH, such as 512 or 640x360, not {text!r}.")
    return int(match[1]), int(match[2] or match[1])


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the fields of `Options` in place of the command's first parameter."""
    _, *own = inspect.signature(command).parameters.values()
    shared = inspect.signature(Options).parameters.values()
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared)]

    @functools.wraps(command)
    def call(**arguments: Any) -> None:
        options = Options(**{field.name: arguments.pop(field.name) for field in fields(Options)})
        command(options, **arguments)

    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {p.name: p.annotation for p in parameters}
    return call
