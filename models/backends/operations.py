"""Infers the shapes of a graph's values, and estimates each node's arithmetic from them."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import onnx
from onnx import TensorProto, helper

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.backends.backend import subgraphs

_PRODUCTS = ("Conv", "MatMul", "Gemm", "Attention", "Einsum", "LSTM", "GRU")
_PER_VALUE = 50  # moving a value takes about as long as this many operations
_SMALL_WEIGHT = 1024
_NUMPY_TYPES = set(range(TensorProto.UINT64 + 1)) - {TensorProto.STRING}  # NumPy has these too


class ShapeInference:
    def __init__(self, model: Any, feed: Mapping[str, HostArray]) -> None:
        """Runs shape inference. Large weights are declared as inputs, which avoids copying them."""
        weights, info = model.graph.initializer, helper.make_tensor_value_info
        inputs = [
            info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape) for n, a in feed.items()
        ]
        inputs += [
            info(t.name, t.data_type, t.dims) for t in weights if math.prod(t.dims) > _SMALL_WEIGHT
        ]
        small = [tensor for tensor in weights if math.prod(tensor.dims) <= _SMALL_WEIGHT]
        graph = helper.make_graph(model.graph.node, "bare", inputs, [], small)
        bare = helper.make_model(graph, opset_imports=model.opset_import)
        with suppress(onnx.shape_inference.InferenceError, ValueError):
            bare = onnx.shape_inference.infer_shapes(bare, data_prop=True)
        self.non_tensors: set[str] = set()  # values that are not tensors of NumPy's types
        self._shapes = {tensor.name: tuple(tensor.dims) for tensor in small}
        self._default_size = max((array.size for array in feed.values()), default=1)  # if unknown
        for value in (*bare.graph.input, *bare.graph.value_info):
            kind, tensor = value.type.WhichOneof("value"), value.type.tensor_type
            if kind not in (None, "tensor_type") or tensor.elem_type not in _NUMPY_TYPES:
                self.non_tensors.add(value.name)
            if tensor.HasField("shape") and all(axis.dim_value > 0 for axis in tensor.shape.dim):
                self._shapes[value.name] = tuple(axis.dim_value for axis in tensor.shape.dim)

    def operations(self, node: Any) -> float:
        size = math.prod(self._shapes.get(node.output[0], [self._default_size]))
        inner = sum(self.operations(each) for graph in subgraphs(node) for each in graph.node)
        if not any(word in node.op_type for word in _PRODUCTS) or len(node.input) < 2:
            return _PER_VALUE * size + inner
        first, second = (self._shapes.get(name) for name in node.input[:2])
        if "Conv" in node.op_type and second:
            return size * (_PER_VALUE + 2 * math.prod(second[1:]))
        return size * (_PER_VALUE + 2 * (first[-1] if first else second[0] if second else 256))
