"""Builds an ONNX graph from arithmetic on values, and provides common layers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.backends.backend import CPU, CUDA
from maskscope.models.nn.weights import Linear, Weights

_CONTRIB_OPS = ("BiasGelu", "Gelu", "MultiHeadAttention", "RotaryEmbedding")
_MICROSOFT = "com.microsoft"
_QUERY_CHUNK = 256


@dataclass(frozen=True)
class Value:
    """A tensor in a graph. A float constant that is combined with it takes its dtype."""

    graph: "Builder"
    name: str
    dtype: np.dtype[Any]

    def op(self, kind: str, *others: "Operand", **attributes: object) -> "Value":
        return self.graph.node(kind, [self, *others], self.dtype, **attributes)

    def __add__(self, other: "Operand") -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: "Operand") -> "Value":
        return self.op("Sub", other)

    def __mul__(self, other: "Operand") -> "Value":
        return self.op("Mul", other)

    def __truediv__(self, other: "Operand") -> "Value":
        return self.op("Div", other)

    def __matmul__(self, other: "Operand") -> "Value":
        return self.op("MatMul", other)

    def reshape(self, *shape: int) -> "Value":
        return self.op("Reshape", shape)

    def transpose(self, *axes: int) -> "Value":
        return self.op("Transpose", perm=axes)

    def rows(self, start: int, stop: int) -> "Value":
        return self.op("Slice", (start,), (stop,), (0,))

    def cast(self, dtype: DTypeLike) -> "Value":
        kind = np.dtype(dtype)
        if kind == self.dtype:
            return self
        return self.graph.node("Cast", [self], kind, to=helper.np_dtype_to_tensor_dtype(kind))

    def greater(self, level: "Operand") -> "Value":
        return Value(self.graph, self.op("Greater", level).name, np.dtype(bool))

    def where(self, yes: "Value", no: "Operand") -> "Value":
        return self.graph.node("Where", [self, yes, no], yes.dtype)


# A tuple is a shape or a list of axes; None skips an optional input.
Operand = Value | HostArray | float | tuple[int, ...] | None


class Builder:
    """Builds an ONNX model. Tokens are rows, so a picture has the shape side² × channels."""

    def __init__(self, name: str, weights: Weights, backend: str) -> None:
        self.weights, self.backend = weights, backend
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_MICROSOFT, 1)]
        empty = helper.make_graph([], name, [], [])
        self._model = helper.make_model(empty, opset_imports=opsets, ir_version=8)
        self._graph = self._model.graph

    def input(self, name: str, shape: Sequence[int | str], dtype: DTypeLike = np.float32) -> Value:
        kind = np.dtype(dtype)
        element = helper.np_dtype_to_tensor_dtype(kind)
        self._graph.input.append(helper.make_tensor_value_info(name, element, shape))
        return Value(self, name, kind)

    def constant(self, array: HostArray | float, dtype: DTypeLike = np.float32) -> Value:
        name, values = f"c{len(self._graph.initializer)}", np.asarray(array, dtype)
        self._graph.initializer.append(numpy_helper.from_array(values, name))
        return Value(self, name, values.dtype)

    def node(
        self, kind: str, inputs: Sequence[Operand], dtype: np.dtype[Any], **attributes: Any
    ) -> Value:
        def name_of(operand: Operand) -> str:
            if operand is None or isinstance(operand, Value):
                return operand.name if operand else ""
            if isinstance(operand, tuple):
                return self.constant(np.array(operand), np.int64).name
            return self.constant(operand, dtype).name

        name = f"{kind}{len(self._graph.node)}"
        domain = _MICROSOFT if kind in _CONTRIB_OPS else ""
        names = [name_of(operand) for operand in inputs]
        self._graph.node.append(
            helper.make_node(kind, names, [name], name, None, domain, **attributes)
        )
        return Value(self, name, dtype)

    def finish(self, **outputs: Value) -> bytes:
        for name, value in outputs.items():
            element = helper.np_dtype_to_tensor_dtype(value.dtype)
            self._graph.node.append(helper.make_node("Identity", [value.name], [name]))
            self._graph.output.append(helper.make_tensor_value_info(name, element, None))
        return bytes(self._model.SerializeToString())

    # Layers, by the name of their weights

    def linear(self, x: Value, layer: str | Linear) -> Value:
        matrix, bias = self.weights.linear(layer) if isinstance(layer, str) else layer
        return x @ matrix + bias

    def linear_gelu(self, x: Value, name: str) -> Value:
        matrix, bias = self.weights.linear(name)
        return (x @ matrix).op("BiasGelu", bias)

    def norm(self, x: Value, name: str, epsilon: float = 1e-5) -> Value:
        scale, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return x.op("LayerNormalization", scale, bias, axis=-1, epsilon=epsilon)

    def mlp(self, x: Value, name: str, layers: int) -> Value:
        for layer in ("proj_in", *(f"layers.{n}" for n in range(layers - 2))):
            x = self.linear(x, f"{name}.{layer}").op("Relu")
        return self.linear(x, f"{name}.proj_out")


def _split_heads(queries: Value, keys: Value, values: Value, heads: int, width: int) -> list[Value]:
    """Splits the inputs into heads, scaled and transposed for softmax(queries · keys) · values."""
    scaled = queries * (width // heads) ** -0.5
    permutations = (scaled, (0, 2, 1, 3)), (keys, (0, 2, 3, 1)), (values, (0, 2, 1, 3))
    return [x.reshape(0, 0, heads, -1).transpose(*axes) for x, axes in permutations]


def attention(queries: Value, keys: Value, values: Value, heads: int, width: int) -> Value:
    """Adds multi-head attention on batch × tokens × channels. The queries have `width` channels.

    WebGPU's MultiHeadAttention answers wrongly on lavapipe, and other providers lack it.
    """
    if queries.graph.backend in (CPU, CUDA):
        return queries.op("MultiHeadAttention", keys, values, num_heads=heads)
    queries, keys, values = _split_heads(queries, keys, values, heads, width)
    mixed = (queries @ keys).op("Softmax", axis=-1) @ values
    return mixed.transpose(0, 2, 1, 3).reshape(0, 0, -1)


def long_attention(
    queries: Value, keys: Value, values: Value, heads: int, shape: tuple[int, int]
) -> Value:
    """Adds attention over many tokens, for a batch of one.

    `shape` is the queries' tokens × channels.
    Except on CUDA, plain products on a few queries at a time are faster than MultiHeadAttention.
    """
    count, width = shape
    if queries.graph.backend == CUDA:
        return attention(queries, keys, values, heads, width)
    queries, keys, values = _split_heads(queries, keys, values, heads, width)
    first, *rest = (
        (queries.op("Slice", (n,), (n + _QUERY_CHUNK,), (2,)) @ keys).op("Softmax", axis=-1)
        @ values
        for n in range(0, count, _QUERY_CHUNK)
    )
    return first.op("Concat", *rest, axis=2).transpose(0, 2, 1, 3).reshape(1, count, -1)
