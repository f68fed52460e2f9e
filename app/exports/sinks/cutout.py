"""Writes `--cutout`: an RGBA PNG for each frame, transparent around the masks."""

from dataclasses import replace

from maskscope.app.exports.sink import Frame, Pixels, Sink
from maskscope.app.media.picture_writer import write_cutout
from maskscope.interop.cuda.arrays import HostArray
from maskscope.render.display import Display
from maskscope.render.style import Style, View


class CutoutSink(Sink):
    def draw(self, frame: Frame, display: Display, style: Style) -> HostArray:
        display.draw(
            replace(style, view=View.CUTOUT, preview=None, shows_verdicts=False, beside=None)
        )
        rgba = display.read()
        if not frame.has_masks:
            rgba[...] = 0
        return rgba

    def encode(self, frame: Frame, pixels: Pixels) -> None:
        write_cutout(self.file_for(frame, ".png"), pixels.drawn)
