"""Writes `--video`: the styled view as H.264, with the source's sound."""

from dataclasses import replace

from maskscope.app.exports.sink import Clip, Frame, Pixels, Sink
from maskscope.app.media.video_writer import VideoWriter
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.system.errors import InputError
from maskscope.render.display import Display
from maskscope.render.style import Style, View


class VideoSink(Sink):
    encodes_in_order = True
    _writer: VideoWriter | None = None

    def begin_clip(self, clip: Clip) -> None:
        super().begin_clip(clip)
        self._writer = VideoWriter(self.path, clip.source, self.outputs.every, clip.is_whole)

    def draw(self, frame: Frame, display: Display, style: Style) -> HostArray:
        # A recording goes on in the overlay, as the window does.
        if not self.clip.is_shown and (lack := display.content.why_not_view(style.view)):
            raise InputError(f"{lack} Give --view overlay.")
        if style.view == View.CUTOUT:
            self._warn_of_alpha()
        display.draw(replace(style, preview=None))
        return display.read()

    def _warn_of_alpha(self) -> None:
        self.warn(
            f"The alpha is dropped in {self.path}, since H.264 has none: what is transparent turns "
            "black. Cut-outs (--cutout DIR) keep it."
        )

    def encode(self, frame: Frame, pixels: Pixels) -> None:
        assert self._writer is not None
        self._writer.add(pixels.drawn, frame.timestamp)

    def append(self, frame: Frame, encoded: None) -> None:
        assert self._writer is not None
        writer, name = self._writer, self.clip.source.name
        if writer.has_dropped_alpha:
            self._warn_of_alpha()
        if writer.has_other_sizes and writer.size:
            self.warn(
                f"The frames of {name} differ in size. In {self.path} they keep their shape, and "
                f"are scaled to fit into the first one's {writer.size[0]}x{writer.size[1]}."
            )

    def end_clip(self, last_frame_lasts: int) -> None:
        assert self._writer is not None
        self._writer.finish(last_frame_lasts)
        for loss in self._writer.losses:
            self.warn(f"In {self.path}, {loss}.")

    def close(self) -> None:
        if self._writer:
            self._writer.close()
            self.is_written = self._writer.is_written
