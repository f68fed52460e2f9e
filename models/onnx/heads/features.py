"""An encoder's output. The model runs, and nothing is shown."""

from maskscope.interop.cuda.arrays import Array
from maskscope.interop.frames.sampling import Placement
from maskscope.models.onnx.heads.base import Head, Reading


class FeaturesHead(Head):
    kind, noun = "features", "features"

    def accepts(self, channels: int) -> bool:
        return True

    def layer(self, values_chw: Array, reading: Reading, placement: Placement | None) -> None:
        return None
