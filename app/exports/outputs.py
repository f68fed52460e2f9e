"""What an export is to write, as its options say it. Imports nothing heavy."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from maskscope.app.media.suffixes import CONTAINERS
from maskscope.app.playback.pacing import Pace
from maskscope.interop.system.errors import InputError


def _option(name: str, metavar: str | None, text: str, **more: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="Outputs", **more)


@dataclass(frozen=True)
class Outputs:
    masks: Annotated[Path | None, _option("--masks", "DIR", "Palette PNGs of ids.")] = None
    images: Annotated[Path | None, _option("--images", "DIR", "The matching frames.")] = None
    coco: Annotated[
        Path | None, _option("--coco", "F.json", "RLE, boxes, areas, categories and tracks.")
    ] = None
    video: Annotated[
        Path | None, _option("--video", "F.mp4", "The styled view as H.264, with the sound.")
    ] = None
    cutout: Annotated[Path | None, _option("--cutout", "DIR", "RGBA PNGs, soft-edged.")] = None
    save_project: Annotated[
        Path | None, _option("--save-project", "F.maskscope", "The objects, with their masks.")
    ] = None
    every: Annotated[int, _option("--every", "N", "Keep one frame in N.", min=1)] = 1
    image_format: Annotated[
        Literal["jpg", "png"], _option("--image-format", None, "Of --images.")
    ] = "jpg"
    renew: Annotated[bool, _option("--renew", None, "Track a project's outdated frames again.")] = (
        False
    )
    pace: Annotated[
        Pace, _option("--pace", None, "realtime lets a recording drop what the model misses.")
    ] = Pace.EVERY_FRAME
    force: Annotated[bool, _option("--force", None, "Replace what exists.")] = False

    @property
    def folders(self) -> dict[str, tuple[Path, str]]:
        """By option, with the suffix of their files."""
        every = {
            "--masks": (self.masks, ".png"),
            "--images": (self.images, f".{self.image_format}"),
            "--cutout": (self.cutout, ".png"),
        }
        return {option: (path, suffix) for option, (path, suffix) in every.items() if path}

    @property
    def files(self) -> dict[str, Path]:
        every = {"--coco": self.coco, "--video": self.video, "--save-project": self.save_project}
        return {option: path for option, path in every.items() if path}

    @property
    def draws(self) -> bool:
        return bool(self.video or self.cutout)

    @property
    def needs_masks(self) -> bool:
        return bool(self.masks or self.coco or self.cutout)

    def summary(self, frames: int) -> str:
        paths = [*(path for path, _ in self.folders.values()), *self.files.values()]
        return f"{frames} frame{'s' * (frames != 1)} in {', '.join(map(str, paths))}"

    def within(self, name: str) -> "Outputs":
        """For one clip of several."""
        masks, images, cutout = (f and f / name for f in (self.masks, self.images, self.cutout))
        return replace(self, masks=masks, images=images, cutout=cutout)

    def arguments(self) -> list[str]:
        """As a command line would give it."""
        values = {field.name.replace("_", "-"): getattr(self, field.name) for field in fields(self)}
        return [f"--{name}" if v is True else f"--{name}={v}" for name, v in values.items() if v]

    def require_sense(self, sources: int) -> None:
        if not (self.folders or self.files):
            raise InputError(
                "There is nothing to write; give --masks, --images, --coco, --video, --cutout or "
                "--save-project."
            )
        if sources > 1 and (self.video or self.save_project):
            option = "--video" if self.video else "--save-project"
            raise InputError(f"{option} takes one source; export each by itself.")
        if self.video and self.video.suffix.lower() not in CONTAINERS:
            raise InputError(f"--video takes a name in {', '.join(CONTAINERS)}, not {self.video}.")
        if self.save_project and self.save_project.suffix.lower() != ".maskscope":
            raise InputError(f"--save-project takes a name in .maskscope, not {self.save_project}.")
