"""An ONNX graph as a row of steps, any run of which can be made a model of its own."""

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
from maskscope.models.backends.operations import Inferred
from maskscope.models.backends.slices import pack

# The first operand that decides the shape of the result.
_SHAPED_BY = {
    **dict.fromkeys(("ConstantOfShape", "Range", "NonZero", "Unique", "NonMaxSuppression"), 0),
    **dict.fromkeys(("BlackmanWindow", "HammingWindow", "HannWindow", "MelWeightMatrix"), 0),
    **dict.fromkeys(("Col2Im", "CenterCropPad", "AffineGrid", "DFT", "STFT"), 1),
    **dict.fromkeys(("SplitToSequence", "SequenceAt", "SequenceErase"), 1),
    **dict.fromkeys(("MaxUnpool", "SequenceInsert"), 2),
    **dict.fromkeys(("Reshape", "Resize", "Upsample", "Expand", "Tile", "Slice", "Split"), 1),
    **dict.fromkeys(("Pad", "TopK", "OneHot", "Compress", "Squeeze", "Unsqueeze"), 1),
}
_MAKE_NO_TENSOR = {
    *("SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert", "SequenceMap"),
    *("SplitToSequence", "Optional"),
}
# Inside a piece they are views or get fused, but as its outputs they are copies.
_FREE_INSIDE = {"Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity", "Transpose"}
_ANY_CUT = 4
_SMALL, _SMALL_STEPS = 10e9, 24  # the most operations and steps in a small piece
_KNOWN_DOMAINS = "", "ai.onnx", "com.microsoft"
_RANDOM = "Random", "Bernoulli", "Multinomial"

Form = tuple[int, tuple[int, ...]]  # ONNX's number for the type, and the shape


def form_of(value: Any) -> Form:
    if isinstance(value, np.ndarray):
        return helper.np_dtype_to_tensor_dtype(value.dtype), value.shape
    return value.element_type(), tuple(value.shape())


def _reads(node: Any) -> list[str]:
    """With what its subgraphs read from outside."""
    names = list(node.input)
    for graph in subgraphs(node):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own |= {name for inner in graph.node for name in inner.output}
        names += [name for inner in graph.node for name in _reads(inner) if name not in own]
    return [name for name in dict.fromkeys(names) if name]


def _shaping(step: Any, is_ours: bool) -> Sequence[str]:
    """The operands whose values may decide the shape of its result."""
    if subgraphs(step) or (step.domain not in _KNOWN_DOMAINS and not is_ours):
        return _reads(step)
    first = 1 if step.op_type.startswith("Reduce") else _SHAPED_BY.get(step.op_type)
    return () if first is None else step.input[first:]


def _plain(model: OnnxModel) -> Any:
    """With its functions spelled out, its nodes in order, and a node behind each output."""
    proto = model.proto()
    if proto.functions:
        with suppress(RuntimeError, ValueError):  # then each stays one step
            proto = inliner.inline_local_functions(proto)
    graph, outputs = proto.graph, [info.name for info in proto.graph.output]
    for tensor in graph.initializer:
        if (name := tensor.name) in outputs:
            tensor.name = f"{name}:stored"
            graph.node.append(helper.make_node("Identity", [tensor.name], [name]))
    if (nodes := _needed(_in_order(graph.node), outputs)) != list(graph.node):
        ordered = onnx.GraphProto(node=nodes)
        del graph.node[:]
        graph.node.extend(ordered.node)
    return proto


def _needed(nodes: Sequence[Any], outputs: Iterable[str]) -> list[Any]:
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.output):
            wanted.update(_reads(node))
            kept.append(node)
    return kept[::-1]


def _in_order(nodes: Sequence[Any]) -> list[Any]:
    """ONNX asks for it, but converters append their casts at the end."""
    maker = {name: n for n, node in enumerate(nodes) for name in node.output}
    waits = [{maker[name] for name in _reads(node) if name in maker} for node in nodes]
    readers: list[list[int]] = [[] for _ in nodes]
    for n, makers in enumerate(waits):
        for made in makers:
            readers[made].append(n)
    ready, ordered = [n for n, makers in enumerate(waits) if not makers], []
    while ready:
        ordered.append(nodes[done := heapq.heappop(ready)])
        for n in readers[done]:
            waits[n].remove(done)
            if not waits[n]:
                heapq.heappush(ready, n)
    return ordered


class Graph:
    """A value in `constants` is the same on every run, so a later piece may hold it as a weight."""

    def __init__(self, model: OnnxModel, feed: Mapping[str, HostArray]) -> None:
        self.model, self.proto = model, _plain(model)
        graph, inferred = self.proto.graph, Inferred(self.proto, feed)
        self.outputs = [info.name for info in graph.output]
        self.weights = {tensor.name: tensor for tensor in graph.initializer}
        nodes = list(graph.node)
        # These cannot be handed from one piece to the next.
        self.odd = inferred.odd | {n.output[0] for n in nodes if n.op_type in _MAKE_NO_TENSOR}
        literals = [n for n in nodes if n.op_type == "Constant" and n.output[0] not in self.outputs]
        self._literals = {node.output[0]: node for node in literals}
        self.steps = [node for node in nodes if node.output[0] not in self._literals]
        known = {info.name for info in graph.input} | {n for s in self.steps for n in s.output}
        self._flowing = known - self.weights.keys()
        self._last_read = {name: n for n, step in enumerate(self.steps) for name in _reads(step)}
        self._last_read |= dict.fromkeys(self.outputs, len(self.steps))
        self.constants = self._constants(shapes_too=model.has_fixed_inputs)
        varies = self._flowing - self.constants
        self.is_static = model.has_fixed_inputs and all(
            varies.isdisjoint(_shaping(step, model.is_ours)) for step in self.steps
        )
        if not self.is_static:
            self.constants = self._constants(shapes_too=False)
        self.cut_prices = self._cut_prices()
        self.operations = [inferred.operations(s) * self.computes(s) for s in self.steps]

    def _cut_prices(self) -> list[float]:
        """Before each step. Where few tensors are alive, there is also little to be fused."""
        changes, count = [0.0] * (len(self.steps) + 2), len(self.steps)
        barred = [False] * count
        for n, step in enumerate(self.steps):
            for name in step.output if self.computes(step) else ():
                last = min(self._last_read.get(name, n), count)
                price = 3 if step.op_type in _FREE_INSIDE else 1
                changes[n + 1] += price
                changes[last + 1] -= price
            for name in self.odd.intersection(step.output):
                last = min(self._last_read.get(name, n), count - 1)
                barred[n + 1 : last + 1] = [True] * (last - n)
        alive = zip(accumulate(changes), barred, strict=False)
        return [math.inf if is_barred else _ANY_CUT + price for price, is_barred in alive]

    def _constants(self, shapes_too: bool) -> set[str]:
        found: set[str] = set()
        for step in self.steps:
            is_shape = shapes_too and step.op_type in ("Shape", "Size")
            is_settled = all(name in found for name in _reads(step) if name in self._flowing)
            if is_shape or (is_settled and not step.op_type.startswith(_RANDOM)):
                found.update(step.output)
        return found - set(self.outputs)

    def small_pieces(self) -> list[int]:
        """The bounds of pieces that are safe to run before anything is known of the device."""
        sizes = [count and max(count, _SMALL / _SMALL_STEPS) for count in self.operations]
        return pack(sizes, _SMALL, self.cut_prices)

    def computes(self, step: Any) -> bool:
        """On every run."""
        return step.output[0] not in self.constants

    def node(self, step: Any) -> Node:
        return Node(step.name or step.output[0], step.op_type)

    def gives(self, span: range) -> list[str]:
        """What later steps read of it, and the model's outputs."""
        made = (name for step in self.steps[span.start : span.stop] for name in step.output)
        return [name for name in made if self._last_read.get(name, -1) >= span.stop]

    def is_read_from(self, name: str, step: int) -> bool:
        return self._last_read.get(name, -1) >= step

    def piece(
        self,
        span: range,
        outputs: Sequence[str],
        forms: Mapping[str, Form],
        constants: Mapping[str, HostArray],
    ) -> tuple[OnnxModel, list[str]]:
        """With the names of its inputs. `forms` and `constants` tell of the steps before."""
        steps, held = self.steps[span.start : span.stop], dict(constants)
        for step in steps if self.is_static else ():
            # Otherwise a tensor would have to be passed in, only to be measured.
            if step.op_type == "Shape" and step.input[0] in forms and not self.computes(step):
                ends = {attribute.name: attribute.i for attribute in step.attribute}
                shape = forms[step.input[0]][1][ends.get("start") : ends.get("end")]
                held |= (
                    {} if step.output[0] in outputs else {step.output[0]: np.array(shape, np.int64)}
                )
        steps = _needed([step for step in steps if step.output[0] not in held], outputs)
        made = {name for step in steps for name in step.output}
        read = dict.fromkeys(name for step in steps for name in _reads(step) if name not in made)
        inputs = [name for name in read if name in forms and name not in held]

        def declared(name: str) -> Any:
            element, shape = forms[name]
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
        model = OnnxModel(self.model.name, proto.SerializeToString(), is_ours=self.model.is_ours)
        return model, inputs
