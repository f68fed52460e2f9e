"""An output with one channel of opacity."""

from dataclasses import replace

from maskscope.interop.frames.result import Form
from maskscope.models.onnx.heads.mask import ForegroundHead
from maskscope.models.onnx.output_spec import OutputSpec
from maskscope.models.onnx.output_values import ValueStats


class MatteHead(ForegroundHead):
    kind, noun, form = "matte", "a matte", Form.MATTE

    def with_levels(
        self, output: OutputSpec, stats: ValueStats, probabilities: bool | None, has_range: bool
    ) -> OutputSpec:
        limits = None
        if stats.are_bytes:
            limits = (0, 1) if output.dtype == bool else stats.picture_limits
        return replace(output, probabilities=True, limits=limits)
