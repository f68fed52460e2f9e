"""Reads from a graph's last nodes what an output can hold. A test pattern may not show it."""

from contextlib import suppress
from typing import Any

import numpy as np

_ID_PRESERVING_OPS = {"Cast", "Identity", "Reshape", "Resize", "Squeeze", "Transpose", "Unsqueeze"}
_RANGE_PRESERVING_OPS = {
    *_ID_PRESERVING_OPS,
    *("Clip", "Concat", "DequantizeLinear", "QuantizeLinear", "Round", "Slice", "Upsample"),
}
_COMPARISONS = {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
_SIGMOID_OPS = {"Greater", "GreaterOrEqual", "HardSigmoid", "QLinearSigmoid", "Sigmoid"}


def axis_of(node: Any) -> int:
    return next((int(attribute.i) for attribute in node.attribute if attribute.name == "axis"), 0)


class Origins:
    """Answers questions about a model's tensors, by name."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._producers = {output: node for node in model.graph.node for output in node.output}

    def _origin(self, name: str, op_types: set[str]) -> Any:
        """Returns the node that gives the tensor its values, if that is of one of the types."""
        for _ in range(8):
            if (node := self._producers.get(name)) and node.op_type in _ID_PRESERVING_OPS:
                name = node.input[0]
        return node if (node := self._producers.get(name)) and node.op_type in op_types else None

    def argmax_classes(self, name: str) -> int | None:
        """Returns the number of classes of the ArgMax that produces the tensor, if any."""
        import onnx

        if not (node := self._origin(name, {"ArgMax"})):
            return None
        with suppress(onnx.shape_inference.InferenceError, IndexError):
            graph = onnx.shape_inference.infer_shapes(self._model).graph
            for info in (*graph.input, *graph.value_info, *graph.output):
                if info.name == node.input[0] and (axes := info.type.tensor_type.shape.dim):
                    return max(int(axes[axis_of(node)].dim_value), 0) or None
        return None

    def _is_sigmoid(self, name: str) -> bool:
        """Returns whether every channel comes from a sigmoid or a threshold."""
        pending, seen = [name], {name}
        while pending:
            node = self._producers.get(pending.pop())
            if node and node.op_type in _RANGE_PRESERVING_OPS:
                sources = set(node.input if node.op_type == "Concat" else node.input[:1]) - seen
                pending += sources
                seen |= sources
            elif not (node and node.op_type in _SIGMOID_OPS):
                return False
        return True

    def sigmoid_range(self, name: str, dtype: np.dtype[Any] | None) -> tuple[int, int] | None:
        """Returns the values that stand for 0 and 1, if the tensor holds sigmoids."""
        if any(map(self._is_sigmoid, self._times_255(name))):
            return 0, 255
        if not self._is_sigmoid(name):
            return None
        is_quantised = self._origin(name, {"QLinearSigmoid", "QuantizeLinear"})
        if is_quantised and dtype is not None and dtype.kind in "iu":
            return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
        return 0, 1

    def is_before_sigmoid(self, name: str) -> bool:
        """Returns whether another output is this tensor's sigmoid."""
        nodes = (self._origin(output.name, {"Sigmoid"}) for output in self._model.graph.output)
        return any(node and node.input[0] == name for node in nodes)

    def is_0_or_255(self, name: str) -> bool:
        """Returns whether it is 255 times a comparison, or times an ArgMax of two classes."""
        return any(
            self._origin(choice, _COMPARISONS) or self.argmax_classes(choice) == 2
            for choice in self._times_255(name)
        )

    def _times_255(self, name: str) -> list[str]:
        """Returns the tensor of which this one is 255 times, if there is one."""
        node = self._origin(name, {"Mul"})
        pairs = (node.input, node.input[::-1]) if node else ()
        return [other for factor, other in pairs if self._is_255(factor)]

    def _is_255(self, name: str) -> bool:
        from onnx import numpy_helper

        tensors = [tensor for tensor in self._model.graph.initializer if tensor.name == name]
        if node := self._origin(name, {"Constant"}):
            tensors = [attribute.t for attribute in node.attribute if attribute.name == "value"]
        inline = (tensor for tensor in tensors if tensor.data_location != tensor.EXTERNAL)
        return any(set(t.dims) <= {1} and numpy_helper.to_array(t).item() == 255 for t in inline)
