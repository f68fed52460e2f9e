"""An output with a channel of logits or probabilities for each class."""

from dataclasses import replace

from maskscope.interop.cuda.arrays import Array
from maskscope.interop.frames.result import Layer, Scores
from maskscope.interop.frames.sampling import Placement
from maskscope.models.onnx.heads.base import Head, Reading
from maskscope.models.onnx.output_spec import OutputSpec
from maskscope.models.onnx.output_values import ValueStats


class ScoresHead(Head):
    kind, noun = "scores", "scores"
    has_classes = takes_scores = True

    def accepts(self, channels: int) -> bool:
        return channels > 1

    def with_levels(
        self, output: OutputSpec, stats: ValueStats, probabilities: bool | None, has_range: bool
    ) -> OutputSpec:
        given = stats.are_probabilities or output.sigmoid_range == (0, 1)
        return replace(output, probabilities=given if probabilities is None else probabilities)

    def class_names(
        self, output: OutputSpec, names: tuple[str, ...]
    ) -> tuple[tuple[str, ...], int]:
        return names, output.shape_chw[0]

    def layer(self, values_chw: Array, reading: Reading, placement: Placement | None) -> Layer:
        return Scores(values_chw, reading.output.probabilities, reading.names, placement=placement)
