"""Writes `--images`: each frame's upright picture."""

from maskscope.app.exports.sink import Frame, Pixels, Sink
from maskscope.app.media.picture_writer import write_picture


class ImageSink(Sink):
    def encode(self, frame: Frame, pixels: Pixels) -> None:
        write_picture(self.file_for(frame, f".{self.outputs.image_format}"), pixels.rgba)
