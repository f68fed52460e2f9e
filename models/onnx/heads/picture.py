"""An output that is a picture in grey, RGB or RGBA."""

from dataclasses import replace

from maskscope.interop.cuda.arrays import Array
from maskscope.interop.frames.result import Field, Form, Layer
from maskscope.interop.frames.sampling import Placement
from maskscope.models.onnx.heads.base import Head, Reading
from maskscope.models.onnx.output_spec import OutputSpec
from maskscope.models.onnx.output_values import ValueStats


class PictureHead(Head):
    kind, noun = "picture", "a picture"
    takes_range = True

    def accepts(self, channels: int) -> bool:
        return channels in (1, 3, 4)

    def with_levels(
        self, output: OutputSpec, stats: ValueStats, probabilities: bool | None, has_range: bool
    ) -> OutputSpec:
        return replace(output, limits=(0, 1) if output.dtype == bool else stats.picture_limits)

    def layer(self, values_chw: Array, reading: Reading, placement: Placement | None) -> Layer:
        return Field(values_chw, Form.PICTURE, reading.limits, reading.bgr, placement=placement)
