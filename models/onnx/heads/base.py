"""What each kind of model output must say about itself."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from maskscope.interop.cuda.arrays import Array
from maskscope.interop.frames.result import Layer
from maskscope.interop.frames.sampling import Placement
from maskscope.models.onnx.output_spec import OutputSpec
from maskscope.models.onnx.output_values import ValueStats


@dataclass(frozen=True)
class Reading:
    """How to read the output that is shown, once the user's choices have been applied."""

    output: OutputSpec
    names: tuple[str, ...]
    limits: tuple[float, float] | None
    bgr: bool

    @property
    def to_unit_range(self) -> tuple[float, float] | None:
        """The rescaling that turns the limits into 0 and 1, if they are not."""
        low, high = self.limits or (0, 1)
        return None if (low, high) == (0, 1) else (float(low), 1 / (high - low))


class Head(ABC):
    """Turns one kind of output into a layer. The same code serves the host and CUDA."""

    kind: ClassVar[str]  # its word in `--kind`, the TOML file and the window
    noun: ClassVar[str]  # for messages
    has_classes: ClassVar[bool] = False
    takes_scores: ClassVar[bool] = False  # `--scores` applies to it
    takes_range: ClassVar[bool] = False  # `--range` applies to it

    def accepts(self, channels: int) -> bool:
        return channels == 1

    def recognise(self, output: OutputSpec) -> str | None:
        """Returns the reason if the output is certainly of this kind, whatever its values."""
        return None

    def with_levels(
        self, output: OutputSpec, stats: ValueStats, probabilities: bool | None, has_range: bool
    ) -> OutputSpec:
        """Returns the output with its range of values, and whether those are probabilities.

        `probabilities` and `has_range` are what the user has said.
        """
        return output

    def class_names(
        self, output: OutputSpec, names: tuple[str, ...]
    ) -> tuple[tuple[str, ...], int]:
        """Returns the names that were given as a list from class 0, and the number of classes."""
        return (), 0

    def holds_probabilities(self, reading: Reading) -> bool:
        return reading.output.probabilities

    def rescaling(self, reading: Reading) -> tuple[float, float] | None:
        """Returns what to subtract from the values and then multiply them by, if anything."""
        return None

    @abstractmethod
    def layer(
        self, values_chw: Array, reading: Reading, placement: Placement | None
    ) -> Layer | None:
        """Wraps one frame's values, which may lie on the GPU."""
