"""What a backend answered to a test pattern, for the CPU to confirm."""

from collections.abc import Callable
from dataclasses import dataclass

from maskscope.models.backends.host import HostBackend

COMPARE = "`maskscope compare` looks for the node at fault"


@dataclass(frozen=True)
class TrialAnswer:
    key: str  # the model, the pattern and the answer, so that a new driver's answer is judged anew
    judge: Callable[[HostBackend], list[str]]  # runs the CPU, and gives the warnings
    warnings: tuple[str, ...] = ()  # that need no second opinion
