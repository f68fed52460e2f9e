"""Rewrites a graph at load time to avoid operators that a provider computes wrongly."""

from dataclasses import replace
from typing import Any

from maskscope.models.backends.backend import CUDA, Backend, OnnxModel

_FIRST_WITH_RESIZE = 10


def _has_whole_scales(node: Any, graph: Any) -> bool:
    from onnx import numpy_helper

    stored = {tensor.name: tensor for tensor in graph.initializer}
    stored |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    scales = next((list(a.floats) for a in node.attribute if a.name == "scales"), None)
    if scales is None and node.input[-1] in stored:
        scales = numpy_helper.to_array(stored[node.input[-1]]).tolist()
    return scales is not None and all(float(scale).is_integer() for scale in scales)


def rewritten(model: OnnxModel, backend: Backend) -> OnnxModel:
    """Returns the model with Upsample converted to Resize if the backend needs that.

    ONNX Runtime's CUDA Upsample is only correct for integer scales; its Resize is for all.
    """
    is_old = model.opset is not None and model.opset < _FIRST_WITH_RESIZE
    if not (is_old and backend.name == CUDA and backend.execution.rewrites):
        return model
    from onnx import version_converter

    proto = model.proto()
    graph = proto.graph
    faulty = [n for n in graph.node if n.op_type == "Upsample" and not _has_whole_scales(n, graph)]
    if not faulty:
        return model
    names = ", ".join(node.name or node.output[0] for node in faulty[:3]) + ", …" * (
        len(faulty) > 3
    )
    fault = f"CUDA computes Upsample wrongly for scales that are not whole ({names})"
    try:
        content = version_converter.convert_version(proto, _FIRST_WITH_RESIZE).SerializeToString()
    except (RuntimeError, ValueError, version_converter.ConvertError):
        backend.remarks.append(f"{fault}, and the graph could not be converted; export it anew.")
        return model
    backend.remarks.append(f"{fault}, so it runs as Resize; --no-rewrite leaves it.")
    return replace(model, content=content, weight_files=(), opset=_FIRST_WITH_RESIZE)
