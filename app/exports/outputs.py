"""Describes what one export is to write, and where. Imports nothing heavy."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from maskscope.app.exports.kinds import KINDS, ExportKind
from maskscope.app.playback.pacing import Pace
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.stdout_path import STDOUT


def object_path(path: Path, number: int | str, is_folder: bool = False) -> Path:
    """Returns where `--per-object` puts one object of an output."""
    return path / f"object-{number}" if is_folder else path.with_stem(f"{path.stem}-{number}")


@dataclass(frozen=True)
class Outputs:
    """The paths and settings of one export. The fields after `paths` are named as their options."""

    paths: Mapping[str, Path] = field(default_factory=dict)  # by the name of their kind
    every: int = 1
    image_format: str = "jpg"
    renew: bool = False
    pace: Pace = Pace.EVERY_FRAME
    force: bool = False
    polygons: bool = False
    validation: float = 0
    reviewed: bool = False
    per_object: bool = False

    @property
    def kinds(self) -> dict[ExportKind, Path]:
        given = ((kind, self.paths[name]) for name, kind in KINDS.items() if name in self.paths)
        return {kind.writing_to(path): path for kind, path in given}

    @property
    def split(self) -> dict[ExportKind, Path]:
        """Those that have a file or a folder for each object."""
        return {k: path for k, path in self.kinds.items() if k.splits_objects and self.per_object}

    @property
    def folders(self) -> dict[ExportKind, tuple[Path, str]]:
        """Each folder that has a file for each frame, with the suffix of those."""
        return {
            kind: (path, kind.suffixes[0].format(image_format=self.image_format))
            for kind, path in self.kinds.items()
            if kind.has_frame_files
        }

    @property
    def data_sets(self) -> dict[ExportKind, Path]:
        return {kind: path for kind, path in self.kinds.items() if kind.members}

    @property
    def files(self) -> dict[ExportKind, Path]:
        kinds = self.kinds.items()
        return {k: path for k, path in kinds if not (k.is_folder or k.is_stream or path == STDOUT)}

    @property
    def only_sends(self) -> bool:
        return all(kind.is_stream for kind in self.kinds)

    @property
    def needs_gl(self) -> bool:
        return any(kind.needs_gl for kind in self.kinds)

    @property
    def needs_masks(self) -> bool:
        return any(kind.needs_masks for kind in self.kinds)

    @property
    def needs_picture(self) -> bool:
        return any(kind.needs_picture for kind in self.kinds)

    @property
    def saves_project(self) -> bool:
        return any(kind.is_project for kind in self.kinds)

    def summary(self, frames: int) -> str:
        paths: list[object] = [path for kind, path in self.kinds.items() if kind.is_folder]
        paths += [object_path(p, "*") if k in self.split else p for k, p in self.files.items()]
        paths += [path for kind, path in self.kinds.items() if kind.is_stream and path != STDOUT]
        paths += ["standard output"] * (STDOUT in self.paths.values())
        return f"{frames} frame{'s' * (frames != 1)} in {', '.join(map(str, paths))}"

    def within(self, name: str) -> "Outputs":
        """Returns the outputs of one clip of several, which has a subfolder in each folder."""
        kinds = (kind for kind in self.kinds if kind.is_folder and not kind.joins_clips)
        folders = {kind.name: self.paths[kind.name] / name for kind in kinds}
        return replace(self, paths={**self.paths, **folders})

    def arguments(self) -> list[str]:
        """Returns the command line that asks for these outputs."""
        values = {**self.paths, **{f.name: getattr(self, f.name) for f in fields(self)[1:]}}
        options = {f"--{name.replace('_', '-')}": value for name, value in values.items() if value}
        return [option if v is True else f"{option}={v}" for option, v in options.items()]

    def check(self, sources: int) -> None:
        """Raises `InputError` unless they can be written from that many sources."""
        if not self.paths:
            *most, last = (kind.option for kind in KINDS.values())
            raise InputError(f"There is nothing to write; give {', '.join(most)} or {last}.")
        if self.polygons and "coco" not in self.paths:
            raise InputError("--polygons is for --coco; give that too.")
        if not 0 <= self.validation < 1:
            raise InputError(
                f"--validation takes a share from 0 to below 1, as in 0.2; not {self.validation:g}."
            )
        if self.validation and "yolo" not in self.paths:
            raise InputError("--validation is for --yolo; give that too.")
        if self.per_object and not self.split:
            raise InputError("--per-object is for --cutout and --matte; give one of them too.")
        if list(self.paths.values()).count(STDOUT) > 1:
            raise InputError("Only one output can go to standard output (-).")
        for kind, path in self.kinds.items():
            if path == STDOUT and not kind.takes_stdout:
                needed = "folder" if kind.is_folder else "file"
                raise InputError(
                    f"{kind.option} cannot write to standard output (-); name a {needed}."
                )
            if sources > 1 and kind.one_source:
                raise InputError(f"{kind.option} takes one source; export each by itself.")
            if kind.suffixes and not (kind.is_folder or path.suffix.lower() in kind.suffixes):
                suffixes = ", ".join(kind.suffixes) + ", or a folder" * bool(kind.video_sink)
                raise InputError(f"{kind.option} takes a name in {suffixes}, not {path}.")
