"""An output with one channel of measurements, such as depth."""

from maskscope.interop.cuda.arrays import Array
from maskscope.interop.frames.result import Field, Form, Layer
from maskscope.interop.frames.sampling import Placement
from maskscope.models.onnx.heads.base import Head, Reading


class ScalarHead(Head):
    kind, noun = "scalar", "a scalar map"
    takes_range = True

    def layer(self, values_chw: Array, reading: Reading, placement: Placement | None) -> Layer:
        return Field(values_chw, Form.SCALAR, reading.limits, placement=placement)
