"""Writes `--cutout` and `--matte`: the objects with their alpha, or that alone."""

from dataclasses import replace
from pathlib import Path

from maskscope.app.exports.outputs import object_path
from maskscope.app.exports.sink import Frame, Pixels, Sink
from maskscope.app.exports.sinks.video import Drawn, VideoSink
from maskscope.app.media.encodings import GREY_PNG, PRORES, VP9, Encoding
from maskscope.app.media.picture_writer import cleared, write_cutout, write_matte
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.system.errors import InputError
from maskscope.render.display import Display
from maskscope.render.style import Style, View

_MAX_OBJECTS = 16  # each has its own frames under way, and its own encoder


def _cut_out(frame: Frame, display: Display, style: Style, is_per_object: bool) -> Drawn:
    style = replace(style, view=View.CUTOUT, preview=None, shows_verdicts=False, beside=None)
    hidden: dict[int | None, frozenset[int]] = {None: style.hidden}
    if is_per_object:
        if len(shown := frame.tracks.keys() - style.hidden) > _MAX_OBJECTS:
            raise InputError(
                f"--per-object writes at most {_MAX_OBJECTS} objects or classes, not {len(shown)}; "
                "hide the others in the window."
            )
        hidden = {number: frozenset(display.content.ids) - {number} for number in shown}
    drawn = {}
    for number, ids in hidden.items():
        display.draw(replace(style, hidden=ids))
        drawn[number] = display.read()
        if not frame.has_masks:
            drawn[number][...] = 0
    return drawn


class CutoutSink(Sink):
    def draw(self, frame: Frame, display: Display, style: Style) -> Drawn:
        return _cut_out(frame, display, style, self.outputs.per_object)

    def _write(self, path: Path, rgba: HostArray) -> None:
        write_cutout(path, rgba)

    def encode(self, frame: Frame, pixels: Pixels) -> None:
        for number, rgba in pixels.drawn.items():
            path = self.file_for(frame, ".png")
            if number is not None:
                (folder := object_path(path.parent, number, is_folder=True)).mkdir(exist_ok=True)
                path = folder / path.name
            self._write(path, rgba)


class MatteSink(CutoutSink):
    def _write(self, path: Path, rgba: HostArray) -> None:
        write_matte(path, rgba)


class CutoutVideoSink(VideoSink):
    @property
    def _encoding(self) -> Encoding:
        return VP9 if self.path.suffix.lower() == ".webm" else PRORES

    def _render(self, frame: Frame, display: Display, style: Style) -> Drawn:
        return _cut_out(frame, display, style, self.outputs.per_object)

    def _prepared(self, rgba: HostArray) -> HostArray:
        return cleared(rgba)


class MatteVideoSink(CutoutVideoSink):
    @property
    def _encoding(self) -> Encoding:
        return GREY_PNG
