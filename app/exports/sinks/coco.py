"""Writes `--coco`: one COCO file for all clips."""

from maskscope.app.exports.coco_writer import CocoWriter
from maskscope.app.exports.rle import Changes
from maskscope.app.exports.sink import Clip, Frame, Pixels, Sink
from maskscope.app.media.pictures import PictureSource


class CocoSink(Sink):
    _writer: CocoWriter | None = None
    _is_first_frame = True

    def begin_clip(self, clip: Clip) -> None:
        super().begin_clip(clip)
        self._writer, self._is_first_frame = self._writer or CocoWriter(self.path), True

    def encode(self, frame: Frame, pixels: Pixels) -> Changes:
        return Changes.of(pixels.ids)

    def append(self, frame: Frame, encoded: Changes) -> None:
        assert self._writer is not None
        if self._is_first_frame:
            categories = (track.category for track in frame.tracks.values())
            self._writer.begin_clip(self.clip.name or self.clip.source.name, categories)
            self._is_first_frame = False
        self._writer.add(self._file_name(frame), frame.index, encoded, frame.tracks)

    def _file_name(self, frame: Frame) -> str:
        """Returns the name of the exported picture, or else of the source's own."""
        source, name = self.clip.source, f"{frame.stem}.{self.outputs.image_format}"
        if isinstance(source, PictureSource) and "images" not in self.outputs.paths:
            name = source.paths[frame.index].name
        return f"{self.clip.name}/{name}" if self.clip.name else name

    def finish(self) -> None:
        if self._writer:
            self._writer.finish()
            self.is_written = True

    def close(self) -> None:
        if self._writer:
            self._writer.close()
