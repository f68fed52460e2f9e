"""Writes `--masks`: a palette PNG of ids for each frame."""

import numpy as np

from maskscope.app.exports.sink import Frame, Pixels, Sink
from maskscope.app.media.picture_writer import write_mask


class MaskSink(Sink):
    def encode(self, frame: Frame, pixels: Pixels) -> None:
        ids = pixels.ids.astype(np.uint16, copy=False) if self.clip.has_wide_ids else pixels.ids
        write_mask(self.file_for(frame, ".png"), ids)
