"""Extends the graph builder with the sizes that SAM 2.1's stages share."""

from maskscope.models.backends.backend import CPU
from maskscope.models.nn.builder import Builder
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.network import STRIDE


class SamBuilder(Builder):
    weights: Checkpoint

    def __init__(self, weights: Checkpoint, size: int, backend: str = CPU) -> None:
        super().__init__("sam2", weights, backend)
        self.config, self.size, self.side = weights.config, size, size // STRIDE
