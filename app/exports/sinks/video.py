"""Writes `--video`: the styled view as H.264, with the source's sound."""

from dataclasses import replace

from maskscope.app.exports.sink import Clip, Frame, Pixels, Sink
from maskscope.app.media.video_writer import VideoWriter
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.system.errors import InputError
from maskscope.render.display import Display
from maskscope.render.style import Style


class VideoSink(Sink):
    encodes_in_order = True
    _writer: VideoWriter | None = None
    _has_frames = False

    def begin_clip(self, clip: Clip) -> None:
        super().begin_clip(clip)
        self._writer = VideoWriter(self.path, clip.source)

    def draw(self, frame: Frame, display: Display, style: Style) -> HostArray:
        # A recording goes on in the overlay, as the window does.
        if not self.clip.is_shown and (lack := display.content.why_not_view(style.view)):
            raise InputError(f"{lack} Give --view overlay.")
        display.draw(replace(style, preview=None))
        return display.read()

    def encode(self, frame: Frame, pixels: Pixels) -> None:
        assert self._writer is not None
        self._writer.add(pixels.drawn, frame.timestamp)
        self._has_frames = True

    def end_clip(self, last_frame_lasts: int) -> None:
        assert self._writer is not None
        self._writer.finish(last_frame_lasts)
        self.is_written = self._has_frames
        if self._writer.has_damaged_sound:
            name = self.clip.source.name
            self.warnings.append(f"The sound of {name} is damaged, so some of it is missing.")

    def close(self) -> None:
        if self._writer:
            self._writer.close()
