"""An output with one channel that tells foreground from background."""

from dataclasses import replace
from typing import ClassVar

from maskscope.interop.cuda.arrays import Array
from maskscope.interop.frames.result import Form, Layer, Scores
from maskscope.interop.frames.sampling import Placement
from maskscope.models.onnx.heads.base import Head, Reading
from maskscope.models.onnx.output_spec import OutputSpec
from maskscope.models.onnx.output_values import ValueStats


class ForegroundHead(Head):
    """What a mask and a matte have in common."""

    has_classes = takes_range = True
    form: ClassVar[Form]

    def class_names(
        self, output: OutputSpec, names: tuple[str, ...]
    ) -> tuple[tuple[str, ...], int]:
        return ("background", *names) if len(names) == 1 else names, 2

    def rescaling(self, reading: Reading) -> tuple[float, float] | None:
        return reading.to_unit_range

    def layer(self, values_chw: Array, reading: Reading, placement: Placement | None) -> Layer:
        given = self.holds_probabilities(reading)
        return Scores(values_chw, given, reading.names, form=self.form, placement=placement)


class MaskHead(ForegroundHead):
    kind, noun, form = "mask", "a mask", Form.SCORES
    takes_scores = True

    def recognise(self, output: OutputSpec) -> str | None:
        is_boolean = output.dtype == bool and output.shape_chw[0] == 1
        return "it holds true and false" if is_boolean else None

    def with_levels(
        self, output: OutputSpec, stats: ValueStats, probabilities: bool | None, has_range: bool
    ) -> OutputSpec:
        limits = None
        if stats.are_bytes:
            limits = (0, 1) if output.dtype == bool or stats.high <= 1 else stats.picture_limits
        if probabilities is not None:
            limits = limits if probabilities else None
            return replace(output, probabilities=probabilities, limits=limits)
        probabilities = stats.are_probabilities or limits is not None
        output = replace(output, probabilities=probabilities, limits=limits)
        is_plain = stats.in_unit_range or stats.is_integer or stats.is_black_and_white
        is_odd = not is_plain and (probabilities or stats.low >= 0)
        if is_odd and not has_range:
            split = sum(limits or (0, 1)) / 2 if probabilities else 0
            return output.with_warning(
                f"runs from {stats.span}, and is split at {split:g}; set --scores or --range."
            )
        return output

    def holds_probabilities(self, reading: Reading) -> bool:
        """A mask with a range is split in its middle."""
        return reading.output.probabilities or bool(reading.limits)
