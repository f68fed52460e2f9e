"""Writes `--masks`: a palette PNG of ids for each frame."""

from maskscope.app.exports.sink import Frame, Pixels, Sink
from maskscope.app.media.picture_writer import write_mask


class MaskSink(Sink):
    def encode(self, frame: Frame, pixels: Pixels) -> None:
        write_mask(self.file_for(frame, ".png"), pixels.ids)
