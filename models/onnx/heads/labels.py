"""An output with one channel of class ids."""

from maskscope.interop.cuda.arrays import Array
from maskscope.interop.frames.result import MAX_CLASSES, Form, Layer, Scores
from maskscope.interop.frames.sampling import Placement
from maskscope.models.onnx.heads.base import Head, Reading
from maskscope.models.onnx.output_spec import OutputSpec

_BYTE_IDS = 256


class LabelsHead(Head):
    kind, noun = "labels", "a label map"
    has_classes = True

    def recognise(self, output: OutputSpec) -> str | None:
        is_argmax = output.id_limit and output.shape_chw[0] == 1
        return f"an ArgMax chooses among {output.id_limit}" if is_argmax else None

    def class_names(
        self, output: OutputSpec, names: tuple[str, ...]
    ) -> tuple[tuple[str, ...], int]:
        return names, output.id_limit or min(len(names), MAX_CLASSES)

    def layer(self, values_chw: Array, reading: Reading, placement: Placement | None) -> Layer:
        names = reading.names
        limit = min(reading.output.id_limit or max(_BYTE_IDS, len(names)), MAX_CLASSES)
        return Scores(values_chw, False, names, (), Form.LABELS, limit, placement=placement)
