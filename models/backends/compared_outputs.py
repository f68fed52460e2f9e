"""A model's answers on several backends, gathered for comparison."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.result import Layer
from maskscope.models.backends.backend import OnnxModel


class GraphAnswers(NamedTuple):
    """One graph's input, with the graph as each backend ran it and what each answered."""

    models: Sequence[OnnxModel]
    feed: dict[str, HostArray]
    answers: Sequence[dict[str, Any]]


class Answers(NamedTuple):
    """What a model answered to one picture on several backends."""

    graphs: Sequence[GraphAnswers]
    layers: Sequence[Layer | None]  # what each backend would show
    tolerance: float
