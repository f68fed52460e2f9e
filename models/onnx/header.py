"""Reads and checks an ONNX file's inputs, outputs and metadata without a backend."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import require_file, stamp_of
from maskscope.models.backends.backend import stored_tensors
from maskscope.models.onnx.output_origins import Origins, axis_of

OLDEST_OPSET = 7
_LARGEST_FILE = 1 << 31  # protobuf's limit
_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"

Shape = tuple[int | None, ...]  # None for a free axis


def format_shape(shape: Shape | None) -> str:
    """Formats a shape for a message, as in 1×3×?×?."""
    if shape is None:
        return "any shape"
    return "×".join("?" if n is None else str(n) for n in shape) or "a scalar"


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: Shape | None
    dtype: np.dtype[Any] | None  # None for a sequence or a map
    id_limit: int | None = None  # exclusive upper bound of integers, if the graph shows one
    sigmoid_range: tuple[int, int] | None = None  # of 0 and 1, after a sigmoid or a comparison
    is_before_sigmoid: bool = False  # another output is its sigmoid
    is_0_or_255: bool = False  # the graph makes it as 255 times a choice between two


@dataclass(frozen=True)
class Header:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    opset: int | None
    metadata: Mapping[str, str]  # with keys in lower case
    weight_files: Mapping[str, int]  # each with its minimum size in bytes
    is_low_precision: bool = False  # it computes in float16, or is quantised


def _tensor(info: Any, id_limit: int | None = None) -> Tensor:
    import onnx

    if not isinstance(info.name, str):  # protobuf gives bytes for what is not UTF-8
        raise TypeError("a name is damaged")
    kind, shape, dtype = info.type.tensor_type, None, None
    if kind.HasField("shape"):
        shape = tuple(axis.dim_value if axis.dim_value > 0 else None for axis in kind.shape.dim)
    with suppress(KeyError):
        dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))
    return Tensor(info.name, shape, dtype, id_limit)


def _weight_files(model: Any) -> dict[str, int]:
    files: dict[str, int] = {}
    for tensor in stored_tensors(model):
        if tensor.data_location == tensor.EXTERNAL:
            entries = {entry.key: entry.value for entry in tensor.external_data}
            end = int(entries.get("offset", 0)) + int(entries.get("length", 0))
            files[entries["location"]] = max(end, files.get(entries["location"], 0))
    return files


def _is_low_precision(model: Any) -> bool:
    """Returns whether the model computes in float16 or is quantised.

    Storage alone does not count.
    """
    import onnx

    graph, half = model.graph, (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)
    types = [info.type.tensor_type.elem_type for info in (*graph.input, *graph.output)]
    types += [a.i for n in graph.node if n.op_type == "Cast" for a in n.attribute if a.name == "to"]
    is_quantised = any(re.search("Quantize|QLinear|Integer", node.op_type) for node in graph.node)
    return is_quantised or any(kind in half for kind in types)


def _gather_table_length(graph: Any, name: str) -> int | None:
    """Returns the length of the table that the input `name` indexes, if there is one."""
    tables = {tensor.name: tensor.dims for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Gather" and node.input[1] == name and node.input[0] in tables:
            return int(tables[node.input[0]][axis_of(node)])
    return None


def _output(origins: Origins, info: Any) -> Tensor:
    tensor = _tensor(info, origins.argmax_classes(info.name))
    return replace(
        tensor,
        sigmoid_range=origins.sigmoid_range(info.name, tensor.dtype),
        is_before_sigmoid=origins.is_before_sigmoid(info.name),
        is_0_or_255=origins.is_0_or_255(info.name),
    )


@lru_cache(maxsize=2)
def _parsed(path: Path, stamp: object) -> Header | None:
    import onnx

    try:
        model = onnx.load_model(path, "protobuf", load_external_data=False)
        graph, stored = model.graph, {tensor.name for tensor in model.graph.initializer}
        fed = [info for info in graph.input if info.name not in stored]
        origins = Origins(model)
        header = Header(
            tuple(_tensor(info, _gather_table_length(graph, info.name)) for info in fed),
            tuple(_output(origins, info) for info in graph.output),
            next((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), None),
            {entry.key.lower(): entry.value for entry in model.metadata_props},
            _weight_files(model),
            _is_low_precision(model),
        )
    except MemoryError:
        raise
    except Exception:  # each protobuf implementation raises its own
        return None
    return header if header.outputs and model.opset_import else None


def require_memory(model: str, what: str, size: int) -> None:
    """Raises if `size` bytes are not free. Linux would grant them, then kill the process on use."""
    import psutil

    free = psutil.virtual_memory().available
    for limit in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            free = min(free, int(Path(limit).read_text()))
    if size > free:
        raise InputError(
            f"{model} is too large for memory: its {what} take {size / 1e9:,.1f} GB, and "
            f"{free / 1e9:,.1f} GB are free; use a smaller model."
        )


def parse_header(path: Path) -> Header:
    """Parses the model file, without checking that its external weight files exist."""
    require_file(path, "model")
    size, header = path.stat().st_size, None
    if size < _LARGEST_FILE:
        require_memory(path.name, "weights", size)
        header = _parsed(path.absolute(), stamp_of(path))
    if header is None:
        raise InputError(
            f"The model {path} is not an ONNX file, or is truncated; export or download it again."
        )
    for location in header.weight_files:
        place = PureWindowsPath(location)  # it takes either slash, and drives
        if place.anchor or ".." in place.parts or "\0" in location:
            raise _outside_folder_error(path, location)
    return header


def _outside_folder_error(path: Path, location: str) -> InputError:
    return InputError(
        f"{path.name} names the weight file {location!r}, which leaves the model's folder; "
        "export it with its weights beside it."
    )


def read_header(path: Path) -> Header:
    """Parses the model file, and checks its opset and its external weight files."""
    header = parse_header(path)
    if header.opset and header.opset < OLDEST_OPSET:
        raise InputError(
            f"{path.name} has opset {header.opset}, and ONNX Runtime needs {OLDEST_OPSET} or "
            "later; export it again, or use onnx.version_converter."
        )
    # In the hub's cache the model is a link too, and both lead into one folder of blobs.
    folders, total = (path.parent.resolve(), path.resolve().parent), path.stat().st_size
    for location, min_size in header.weight_files.items():
        file = path.parent / location
        if not any(Path(os.path.realpath(file)).is_relative_to(folder) for folder in folders):
            raise _outside_folder_error(path, location)
        if not os.path.isfile(file):
            raise InputError(f"The weight file {file} is missing; copy it along with {path.name}.")
        if (size := file.stat().st_size) < min_size:
            raise InputError(
                f"The weight file {file} has only {size:,} of {min_size:,} bytes; copy it again."
            )
        total += size
    require_memory(path.name, "weights", total)
    return header
