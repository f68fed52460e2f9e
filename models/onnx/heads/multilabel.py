"""An output with a sigmoid, or its logit, for each class, and no channel for the background."""

from dataclasses import replace

from maskscope.interop.cuda.arrays import Array
from maskscope.interop.frames.result import MAX_CLASSES, Layer, Scores
from maskscope.interop.frames.sampling import Placement
from maskscope.models.onnx.heads.base import Head, Reading
from maskscope.models.onnx.output_spec import OutputSpec
from maskscope.models.onnx.output_values import ValueStats


class MultilabelHead(Head):
    kind, noun = "multilabel", "a mask for each class"
    has_classes = takes_scores = takes_range = True

    def accepts(self, channels: int) -> bool:
        return 1 < channels < MAX_CLASSES

    def with_levels(
        self, output: OutputSpec, stats: ValueStats, probabilities: bool | None, has_range: bool
    ) -> OutputSpec:
        limits = output.sigmoid_range
        if not limits and stats.is_integer and stats.low >= 0 and 1 < stats.high <= 255:
            limits = 0, 255
        if probabilities is None:
            probabilities = bool(limits) or (stats.in_unit_range and not output.is_before_sigmoid)
        is_scaled = probabilities and limits != (0, 1)
        return replace(output, probabilities=probabilities, limits=limits if is_scaled else None)

    def holds_probabilities(self, reading: Reading) -> bool:
        return reading.output.probabilities or bool(reading.limits)

    def rescaling(self, reading: Reading) -> tuple[float, float] | None:
        return reading.to_unit_range

    def class_names(
        self, output: OutputSpec, names: tuple[str, ...]
    ) -> tuple[tuple[str, ...], int]:
        channels = output.shape_chw[0]
        return ("background", *names) if len(names) == channels else names, channels + 1

    def layer(self, values_chw: Array, reading: Reading, placement: Placement | None) -> Layer:
        given = self.holds_probabilities(reading)
        return Scores(values_chw, given, reading.names, is_multilabel=True, placement=placement)
