"""Defines the options of `export`. Imports nothing heavy."""

from dataclasses import asdict, dataclass, make_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from maskscope.app.exports.kinds import KINDS, ExportKind
from maskscope.app.exports.outputs import Outputs
from maskscope.app.playback.pacing import Pace
from maskscope.interop.system.stdout_path import normalise_stdout


def _option(name: str, metavar: str | None, text: str, **more: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="Outputs", **more)


def _path_option(kind: ExportKind) -> Any:
    return Annotated[Path | None, _option(kind.option, kind.metavar, kind.help)]


_Paths = make_dataclass("_Paths", [(n, _path_option(kind), None) for n, kind in KINDS.items()])


@dataclass(frozen=True)
class ExportOptions:
    paths: _Paths  # type: ignore[valid-type]
    every: Annotated[int, _option("--every", "N", "Keep one frame in N.", min=1)] = 1
    image_format: Annotated[
        Literal["jpg", "png"], _option("--image-format", None, "Of --images and --yolo.")
    ] = "jpg"
    polygons: Annotated[
        bool, _option("--polygons", None, "Polygons in --coco, in place of RLE.")
    ] = False
    validation: Annotated[
        float,
        _option("--validation", "P", "The share of --yolo's frames for validation, such as 0.2."),
    ] = 0
    per_object: Annotated[
        bool, _option("--per-object", None, "A --cutout and --matte for each object.")
    ] = False
    reviewed: Annotated[
        bool, _option("--reviewed", None, "Only the frames of a project that are reviewed.")
    ] = False
    renew: Annotated[bool, _option("--renew", None, "Track a project's outdated frames again.")] = (
        False
    )
    pace: Annotated[
        Pace, _option("--pace", None, "realtime lets a recording drop what the model misses.")
    ] = Pace.EVERY_FRAME
    force: Annotated[bool, _option("--force", None, "Replace what exists.")] = False

    def outputs(self) -> Outputs:
        given = asdict(self)
        paths = {name: path for name, path in given.pop("paths").items() if path}
        # It is a link, which a file of that name would replace.
        paths = {name: normalise_stdout(path) for name, path in paths.items()}
        return Outputs(paths, **given)
