"""Holds a backend's output for a test pattern, so that it can be checked against the CPU's."""

from collections.abc import Callable
from dataclasses import dataclass

from maskscope.models.backends.host import HostBackend

COMPARE_HINT = "`maskscope compare` looks for the node at fault"


@dataclass(frozen=True)
class TrialResult:
    key: str  # covers model, pattern and output, so a new driver's output is checked again
    check_on_cpu: Callable[[HostBackend], list[str]]  # runs the CPU and returns any warnings
    warnings: tuple[str, ...] = ()  # found without running the CPU


def joined(*results: TrialResult) -> TrialResult | None:
    """Returns one that checks several models."""
    if not results:
        return None
    return TrialResult(
        " ".join(result.key for result in results),
        lambda cpu: [warning for result in results for warning in result.check_on_cpu(cpu)],
        tuple(warning for result in results for warning in result.warnings),
    )
