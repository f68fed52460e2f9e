"""Treats an ONNX graph as a list of steps, and extracts any range of them as a separate model."""

import heapq
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np
import onnx
from onnx import helper, inliner, numpy_helper

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.backends.backend import Node, OnnxModel, subgraphs
from maskscope.models.backends.cut_points import pack
from maskscope.models.backends.operations import ShapeInference

# For each operator, the index of the first operand whose value decides the output's shape.
_FIRST_SHAPE_OPERAND = {
    **dict.fromkeys(("ConstantOfShape", "Range", "NonZero", "Unique", "NonMaxSuppression"), 0),
    **dict.fromkeys(("BlackmanWindow", "HammingWindow", "HannWindow", "MelWeightMatrix"), 0),
    **dict.fromkeys(("Col2Im", "CenterCropPad", "AffineGrid", "DFT", "STFT"), 1),
    **dict.fromkeys(("SplitToSequence", "SequenceAt", "SequenceErase"), 1),
    **dict.fromkeys(("MaxUnpool", "SequenceInsert"), 2),
    **dict.fromkeys(("Reshape", "Resize", "Upsample", "Expand", "Tile", "Slice", "Split"), 1),
    **dict.fromkeys(("Pad", "TopK", "OneHot", "Compress", "Squeeze", "Unsqueeze"), 1),
}
_NON_TENSOR_OPS = {
    *("SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert", "SequenceMap"),
    *("SplitToSequence", "Optional"),
}
# Inside a piece these are views or get fused, but as a piece's outputs they cost a copy.
_VIEW_OPS = {"Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity", "Transpose"}
_BASE_CUT_PRICE = 4
_SMALL_OPERATIONS, _SMALL_STEPS = 10e9, 24  # the most operations and steps in a small piece
_KNOWN_DOMAINS = "", "ai.onnx", "com.microsoft"
_RANDOM = "Random", "Bernoulli", "Multinomial"

TensorType = tuple[int, tuple[int, ...]]  # ONNX's element type and the shape


def tensor_type_of(value: Any) -> TensorType:
    if isinstance(value, np.ndarray):
        return helper.np_dtype_to_tensor_dtype(value.dtype), value.shape
    return value.element_type(), tuple(value.shape())


def _inputs_of(node: Any) -> list[str]:
    """Returns the names that a node reads, including those its subgraphs read from outside."""
    names = list(node.input)
    for graph in subgraphs(node):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own |= {name for inner in graph.node for name in inner.output}
        names += [name for inner in graph.node for name in _inputs_of(inner) if name not in own]
    return [name for name in dict.fromkeys(names) if name]


def _shape_operands(step: Any, is_builtin: bool) -> Sequence[str]:
    """Returns the operands whose values may decide the shape of the step's output."""
    if subgraphs(step) or (step.domain not in _KNOWN_DOMAINS and not is_builtin):
        return _inputs_of(step)
    first = 1 if step.op_type.startswith("Reduce") else _FIRST_SHAPE_OPERAND.get(step.op_type)
    return () if first is None else step.input[first:]


def _load_normalised(model: OnnxModel) -> Any:
    """Loads a model with its functions inlined, its nodes sorted, and a node for each output."""
    proto = model.proto()
    if proto.functions:
        with suppress(RuntimeError, ValueError):  # then each stays one step
            proto = inliner.inline_local_functions(proto)
    graph, outputs = proto.graph, [info.name for info in proto.graph.output]
    for tensor in graph.initializer:
        if (name := tensor.name) in outputs:
            tensor.name = f"{name}:stored"
            graph.node.append(helper.make_node("Identity", [tensor.name], [name]))
    if (nodes := _needed_nodes(_topological_order(graph.node), outputs)) != list(graph.node):
        ordered = onnx.GraphProto(node=nodes)
        del graph.node[:]
        graph.node.extend(ordered.node)
    return proto


def _needed_nodes(nodes: Sequence[Any], outputs: Iterable[str]) -> list[Any]:
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.output):
            wanted.update(_inputs_of(node))
            kept.append(node)
    return kept[::-1]


def _topological_order(nodes: Sequence[Any]) -> list[Any]:
    """Sorts nodes topologically.

    ONNX requires that, but converters append their casts at the end.
    """
    producer = {name: n for n, node in enumerate(nodes) for name in node.output}
    waits = [{producer[name] for name in _inputs_of(node) if name in producer} for node in nodes]
    readers: list[list[int]] = [[] for _ in nodes]
    for n, producers in enumerate(waits):
        for made in producers:
            readers[made].append(n)
    ready, ordered = [n for n, producers in enumerate(waits) if not producers], []
    while ready:
        ordered.append(nodes[done := heapq.heappop(ready)])
        for n in readers[done]:
            waits[n].remove(done)
            if not waits[n]:
                heapq.heappush(ready, n)
    return ordered


class Graph:
    """Analyses a model's data flow so that it can be cut into pieces.

    A value in `constants` is the same on every run, so a later piece may store it as a weight.
    """

    def __init__(self, model: OnnxModel, feed: Mapping[str, HostArray]) -> None:
        self.model, self.proto = model, _load_normalised(model)
        graph, inferred = self.proto.graph, ShapeInference(self.proto, feed)
        self.outputs = [info.name for info in graph.output]
        self.weights = {tensor.name: tensor for tensor in graph.initializer}
        nodes = list(graph.node)
        # These cannot be handed from one piece to the next.
        self.non_tensors = inferred.non_tensors | {
            n.output[0] for n in nodes if n.op_type in _NON_TENSOR_OPS
        }
        literals = [n for n in nodes if n.op_type == "Constant" and n.output[0] not in self.outputs]
        self._literals = {node.output[0]: node for node in literals}
        self.steps = [node for node in nodes if node.output[0] not in self._literals]
        known = {info.name for info in graph.input} | {n for s in self.steps for n in s.output}
        self._activations = known - self.weights.keys()
        self._last_read = {
            name: n for n, step in enumerate(self.steps) for name in _inputs_of(step)
        }
        self._last_read |= dict.fromkeys(self.outputs, len(self.steps))
        self.constants = self._constants(shapes_too=model.has_fixed_inputs)
        varies = self._activations - self.constants
        self.is_static = model.has_fixed_inputs and all(
            varies.isdisjoint(_shape_operands(step, model.is_builtin)) for step in self.steps
        )
        if not self.is_static:
            self.constants = self._constants(shapes_too=False)
        self.cut_prices = self._cut_prices()
        self.operations = [inferred.operations(s) * self.is_computed(s) for s in self.steps]

    def _cut_prices(self) -> list[float]:
        """Returns the cost of a cut before each step, or infinity where none is possible.

        It grows with the number of live tensors, since little is fused where few are live.
        """
        changes, count = [0.0] * (len(self.steps) + 2), len(self.steps)
        forbidden = [False] * count
        for n, step in enumerate(self.steps):
            for name in step.output if self.is_computed(step) else ():
                last = min(self._last_read.get(name, n), count)
                price = 3 if step.op_type in _VIEW_OPS else 1
                changes[n + 1] += price
                changes[last + 1] -= price
            for name in self.non_tensors.intersection(step.output):
                last = min(self._last_read.get(name, n), count - 1)
                forbidden[n + 1 : last + 1] = [True] * (last - n)
        alive = zip(accumulate(changes), forbidden, strict=False)
        return [
            math.inf if is_forbidden else _BASE_CUT_PRICE + price for price, is_forbidden in alive
        ]

    def _constants(self, shapes_too: bool) -> set[str]:
        found: set[str] = set()
        for step in self.steps:
            is_shape = shapes_too and step.op_type in ("Shape", "Size")
            is_constant = all(
                name in found for name in _inputs_of(step) if name in self._activations
            )
            if is_shape or (is_constant and not step.op_type.startswith(_RANDOM)):
                found.update(step.output)
        return found - set(self.outputs)

    def small_pieces(self) -> list[int]:
        """Returns the bounds of pieces small enough to run on a device of unknown speed."""
        sizes = [
            count and max(count, _SMALL_OPERATIONS / _SMALL_STEPS) for count in self.operations
        ]
        return pack(sizes, _SMALL_OPERATIONS, self.cut_prices)

    def is_computed(self, step: Any) -> bool:
        """Returns whether the step must be computed on every run, because it is not constant."""
        return step.output[0] not in self.constants

    def node(self, step: Any) -> Node:
        return Node(step.name or step.output[0], step.op_type)

    def live_outputs(self, span: range) -> list[str]:
        """Returns the outputs of these steps that later steps read or the model returns."""
        made = (name for step in self.steps[span.start : span.stop] for name in step.output)
        return [name for name in made if self._last_read.get(name, -1) >= span.stop]

    def is_live_at(self, name: str, step: int) -> bool:
        """Returns whether this step or a later one reads the value, or the model returns it."""
        return self._last_read.get(name, -1) >= step

    def piece(
        self,
        span: range,
        outputs: Sequence[str],
        tensor_types: Mapping[str, TensorType],
        constants: Mapping[str, HostArray],
    ) -> tuple[OnnxModel, list[str]]:
        """Returns a model of the steps in `span`, and the names of its inputs.

        `tensor_types` and `constants` describe the values that earlier steps produced.
        """
        steps, held = self.steps[span.start : span.stop], dict(constants)
        for step in steps if self.is_static else ():
            # Otherwise a tensor would have to be passed in, only to be measured.
            if (
                step.op_type == "Shape"
                and step.input[0] in tensor_types
                and not self.is_computed(step)
            ):
                ends = {attribute.name: attribute.i for attribute in step.attribute}
                shape = tensor_types[step.input[0]][1][ends.get("start") : ends.get("end")]
                held |= (
                    {} if step.output[0] in outputs else {step.output[0]: np.array(shape, np.int64)}
                )
        steps = _needed_nodes([step for step in steps if step.output[0] not in held], outputs)
        made = {name for step in steps for name in step.output}
        read = dict.fromkeys(
            name for step in steps for name in _inputs_of(step) if name not in made
        )
        inputs = [name for name in read if name in tensor_types and name not in held]

        def declared(name: str) -> Any:
            element, shape = tensor_types[name]
            return helper.make_tensor_value_info(name, element, shape if self.is_static else None)

        proto = onnx.ModelProto(ir_version=max(self.proto.ir_version, 4))
        proto.opset_import.extend(self.proto.opset_import)
        proto.functions.extend(self.proto.functions)
        graph = proto.graph
        graph.node.extend([*(self._literals[n] for n in read if n in self._literals), *steps])
        graph.input.extend(map(declared, inputs))
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        graph.initializer.extend(self.weights[name] for name in read if name in self.weights)
        graph.initializer.extend(numpy_helper.from_array(held[n], n) for n in read if n in held)
        sparse = self.proto.graph.sparse_initializer
        graph.sparse_initializer.extend(tensor for tensor in sparse if tensor.values.name in read)
        model = OnnxModel(
            self.model.name, proto.SerializeToString(), is_builtin=self.model.is_builtin
        )
        return model, inputs
