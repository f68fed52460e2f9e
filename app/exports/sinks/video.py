"""Writes `--video`: the styled view as H.264, with the source's sound."""

from contextlib import ExitStack
from pathlib import Path

import av

from maskscope.app.exports.outputs import Outputs, object_path
from maskscope.app.exports.sink import Frame, Pixels, Sink, styled_view
from maskscope.app.media.encodings import H264, Encoding
from maskscope.app.media.video_writer import VideoWriter
from maskscope.interop.cuda.arrays import HostArray
from maskscope.render.display import Display
from maskscope.render.style import Style, View

Drawn = dict[int | None, HostArray]  # RGBA by id, or under None for all objects in one file
_Converted = dict[VideoWriter, av.VideoFrame]


class VideoSink(Sink):
    """A subclass gives other pictures, and another encoding."""

    encodes_in_order = True

    def __init__(self, path: Path, outputs: Outputs) -> None:
        super().__init__(path, outputs)
        self._writers: dict[int | None, VideoWriter] = {}

    @property
    def _encoding(self) -> Encoding:
        return H264

    def _render(self, frame: Frame, display: Display, style: Style) -> Drawn:
        if style.view == View.CUTOUT:
            self._warn_of_alpha()
        return {None: styled_view(self.clip, display, style)}

    def _prepared(self, rgba: HostArray) -> HostArray:
        return rgba

    def _warn_of_alpha(self) -> None:
        self.warn(
            f"The alpha is dropped in {self.path}, since H.264 has none: what is transparent turns "
            "black. Cut-outs (--cutout) keep it, and --view picture shows the whole scene."
        )

    def draw(self, frame: Frame, display: Display, style: Style) -> Drawn:
        drawn, clip = self._render(frame, display, style), self.clip
        for number in drawn.keys() - self._writers.keys():
            path = self.path if number is None else object_path(self.path, number)
            height, width = drawn[number].shape[:2]
            self._writers[number] = VideoWriter(
                path,
                clip.source,
                (width, height),
                self._encoding,
                self.outputs.every,
                clip.is_whole,
            )
        return drawn

    def encode(self, frame: Frame, pixels: Pixels) -> _Converted:
        frames = {self._writers[number]: rgba for number, rgba in pixels.drawn.items()}
        return {w: w.converter.convert(self._prepared(rgba)) for w, rgba in frames.items()}

    def encode_in_order(self, frame: Frame, encoded: _Converted) -> None:
        for writer, converted in encoded.items():
            writer.add(converted, frame.timestamp)

    def append(self, frame: Frame, encoded: None) -> None:
        for converter in (writer.converter for writer in self._writers.values()):
            if converter.has_dropped_alpha:
                self._warn_of_alpha()
            if converter.has_other_sizes:
                width, height = converter.size
                self.warn(
                    f"The frames of {self.clip.source.name} differ in size. In {self.path} they "
                    "keep their shape, and are scaled to fit into the first one's "
                    f"{width}x{height}."
                )

    def end_clip(self, last_frame_lasts: int) -> None:
        for writer in self._writers.values():
            writer.finish(last_frame_lasts)
            for loss in writer.losses:
                self.warn(f"In {self.path}, {loss}.")

    def close(self) -> None:
        with ExitStack() as steps:
            for writer in self._writers.values():
                steps.callback(writer.close)
        self.is_written = any(writer.is_written for writer in self._writers.values())
