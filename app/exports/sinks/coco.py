"""Writes `--coco`: one COCO file for all clips."""

import os
import shutil
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from maskscope.app.exports.coco_writer import CocoWriter, LabelMap
from maskscope.app.exports.outputs import Outputs
from maskscope.app.exports.polygons import polygons_of
from maskscope.app.exports.rle import Changes
from maskscope.app.exports.sink import Clip, Frame, Pixels, Sink
from maskscope.app.media.pictures import PictureSource
from maskscope.app.media.source import Source
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import writing
from maskscope.interop.system.stdout_path import STDOUT


def _names_with_folders(source: Source) -> dict[Path, str]:
    """Returns each picture's path below the folder of them all, if their names alone repeat."""
    files = source.files if isinstance(source, PictureSource) else []
    if len({file.name for file in files}) == len(files):
        return {}
    root = os.path.commonpath([file.absolute() for file in files])
    return {file: file.absolute().relative_to(root).as_posix() for file in files}


class CocoSink(Sink):
    def __init__(self, path: Path, outputs: Outputs) -> None:
        super().__init__(path, outputs)
        self._writer: CocoWriter | None = None
        self._file, self._parts, self._is_first_frame = path, ExitStack(), True

    def begin_clip(self, clip: Clip) -> None:
        super().begin_clip(clip)
        if clip.source.live and self.path == STDOUT:
            raise InputError("--coco - would lose a recording that is cut off; name a file.")
        if self._writer is None:
            if self.path == STDOUT:
                folder = self._parts.enter_context(tempfile.TemporaryDirectory(prefix="maskscope-"))
                self._file = Path(folder, "coco.json")
            self._writer = self._parts.enter_context(closing(CocoWriter(self._file)))
        self._names = _names_with_folders(clip.source)
        # A recording's frame must not wait for the next one, nor the window for the disk.
        self._is_first_frame, self.encodes_in_order = True, clip.source.live

    def encode(self, frame: Frame, pixels: Pixels) -> list[LabelMap]:
        return [
            LabelMap(
                Changes.of(ids), tracks, polygons_of(ids, tracks) if self.outputs.polygons else None
            )
            for ids, tracks in frame.label_maps(pixels)
        ]

    def encode_in_order(self, frame: Frame, encoded: list[LabelMap]) -> None:
        self._add(frame, encoded)

    def append(self, frame: Frame, encoded: list[LabelMap]) -> None:
        if not self.encodes_in_order:
            self._add(frame, encoded)

    def _add(self, frame: Frame, maps: list[LabelMap]) -> None:
        assert self._writer is not None
        if self._is_first_frame:
            clip, tracks = self.clip, frame.tracks.values()
            name = clip.name or clip.source.name
            self._writer.begin_clip(
                name, tracks, clip.source.live, clip.categories, clip.has_wide_ids
            )
            self._is_first_frame = False
        self._writer.add(self._file_name(frame), frame.index, maps)
        self.is_written = self._writer.is_written

    def _file_name(self, frame: Frame) -> str:
        """Returns the name of the exported picture, or else of a file that is this frame alone."""
        source, name = self.clip.source, f"{frame.stem}.{self.outputs.image_format}"
        if isinstance(source, PictureSource) and "images" not in self.outputs.paths:
            own = source.paths[frame.index]
            name = self._names.get(own, own.name) if own.stem == frame.stem else name
        return f"{self.clip.name}/{name}" if self.clip.name else name

    def finish(self) -> None:
        if self._writer:
            self._writer.finish()
            if self.path == STDOUT:
                with writing("Standard output"), self._file.open() as file:
                    shutil.copyfileobj(file, sys.stdout)
                    sys.stdout.flush()
            self.is_written = True

    def close(self) -> None:
        self._parts.close()
