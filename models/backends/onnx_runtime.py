"""Loads ONNX Runtime, opens and binds its sessions, and turns its errors into clear messages."""

import importlib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from maskscope.interop.cuda.arrays import DeviceArray
from maskscope.interop.cuda.driver import INSTALL_CUDA_EXTRA
from maskscope.interop.system.errors import InputError, MaskscopeError, UnavailableError
from maskscope.models.backends.backend import Node, OnnxModel, Tensors
from maskscope.models.backends.packages import runtime_conflict

CUDA_PROVIDER, CPU_PROVIDER = "CUDAExecutionProvider", "CPUExecutionProvider"
_OUT_OF_MEMORY = r"Failed to allocate memory|bad.alloc|out of memory|ALLOC_FAILED"
_PAST_A_LIMIT = r"narrowing_error|Too many storage buffers|exceeds the max.* (buffer|binding) size"
_FATAL_ONLY = 4  # errors reach us as exceptions; its own log would repeat them


@cache
def ort() -> Any:
    try:
        module = importlib.import_module("onnxruntime")
        module.set_default_logger_severity(_FATAL_ONLY)
    except (ImportError, AttributeError) as error:
        cause = runtime_conflict() or f"ONNX Runtime does not load ({error}); reinstall maskscope."
        raise UnavailableError(cause) from error
    return module


def version() -> str:
    return str(ort().__version__)


def short_message(error: Exception | str) -> str:
    """Returns ONNX Runtime's message without its status codes and C++ locations."""
    text = " ".join(str(error).split())
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : (Load model from .*? failed:)?", "", text)
    text = re.sub(r"\S+\.(cc|h|cu):\d+ .*?\)( const)?( \[with .*?\])? ", "", text)
    return text.strip(" .")[:400]


def _is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(re.search(_OUT_OF_MEMORY, str(error)))


def _diagnosis(model: str, where: str, error: Exception) -> str:
    text = str(error)
    if unknown := re.search(r"No Op registered for (\S+)|(\S+)\(-?\d+\) is not a registered", text):
        return (
            f"{model} uses the operator {(unknown[1] or unknown[2]).lstrip(':')}, which ONNX "
            "Runtime does not know; export it with standard operators."
        )
    if lacking := re.search(r"Could not find an implementation for (\w+)", text):
        return (
            f"The operator {lacking[1]} of {model} does not run {where}, for its types or its "
            "opset; export it in float32, or with another opset."
        )
    if re.search(r"ValidateOpsetForDomain|Unsupported model IR version", text):
        return (
            f"{model} has a newer opset or IR version than ONNX Runtime {version()} "
            "knows; export it with an older one."
        )
    if _is_out_of_memory(error):
        asked = re.search(r"buffer of size (\d+)", text)
        amount = f", and asked for {int(asked[1]) / 1e9:,.1f} GB at once" if asked else ""
        return f"{model} is too large for memory {where}{amount}; use a smaller model or size."
    if re.search(_PAST_A_LIMIT, text):
        at = re.search(r"while running (\w+) node", text)
        which = f"A tensor of the {at[1]} node" if at else "A tensor"
        return (
            f"{which} of {model} is past the device's limit on buffers {where}; "
            "use a smaller size, or another backend."
        )
    if failed := re.search(
        r"while running (\w+) node. Name:'(.*?)' Status Message:(.*)", text, re.DOTALL
    ):
        node = f"{failed[1]} node {failed[2]!r}" if failed[2] else f"{failed[1]} node"
        return f"{model} does not run {where}: its {node} fails with: {short_message(failed[3])}."
    return f"{model} does not run {where}: {short_message(error)}."


@contextmanager
def explaining_errors(model: str, where: str) -> Iterator[None]:
    """Turns ONNX Runtime's errors into an `InputError` that names the cause and a remedy."""
    try:
        yield
    except MaskscopeError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no base class
        explained = InputError(_diagnosis(model, where, error))
        explained.is_out_of_memory = _is_out_of_memory(error)
        raise explained from error


def open_session(model: OnnxModel, provider: Any, settings: Mapping[str, str] | None = None) -> Any:
    """Opens a session on `provider`, a name or a plugin's device, without falling back."""
    options, content = ort().SessionOptions(), model.content
    name = provider if isinstance(provider, str) else provider.ep_name
    options.log_severity_level = _FATAL_ONLY
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    # Between frames, spinning workers would take the cores that decode and draw.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Memory patterns reserve a block for each input shape, and DirectML rejects them.
    options.enable_mem_pattern = not (model.is_builtin or name == "DmlExecutionProvider")
    skipped = []
    if name == CUDA_PROVIDER:
        options.intra_op_num_threads = 1
        skipped = ["MatMulAddFusion"] * model.is_builtin  # Gemm adds its bias with a slow product
    if model.weight_files and not isinstance(content, bytes):
        # It would map the files, and a new export over them would then crash the process.
        weights = [(content.parent / file).read_bytes() for file in model.weight_files]
        sizes = [len(data) for data in weights]
        options.add_external_initializers_from_files_in_memory(model.weight_files, weights, sizes)
    providers = [(name, dict(settings or {}))] if isinstance(provider, str) else None
    if providers is None:
        options.add_provider_for_devices([provider], {})
    source = content if isinstance(content, bytes) else str(content)
    session = ort().InferenceSession(
        source, options, providers, enable_fallback=False, disabled_optimizers=skipped
    )
    if session.get_providers()[0] != name:
        remedy = INSTALL_CUDA_EXTRA if name == CUDA_PROVIDER else "install its libraries"
        raise UnavailableError(f"ONNX Runtime could not start its {name}; {remedy}.")
    return session


def cpu_nodes(session: Any) -> tuple[Node, ...]:
    parts = (p for p in session.get_provider_graph_assignment_info() if p.ep_name == CPU_PROVIDER)
    return tuple(Node(node.name, node.op_type) for part in parts for node in part.get_nodes())


def bind(
    session: Any,
    inputs: Tensors,
    outputs: Tensors,
    device_outputs: Sequence[str],
    memory: str,
    ordinal: int = 0,
) -> Any:
    """Returns an I/O binding. The run itself allocates `device_outputs`, in `memory`."""
    binding = session.io_binding()
    for name in device_outputs:
        binding.bind_output(name, memory, ordinal)
    for attach, attach_value, tensors in (
        (binding.bind_input, binding.bind_ortvalue_input, inputs),
        (binding.bind_output, binding.bind_ortvalue_output, outputs),
    ):
        for name, array in tensors.items():
            if isinstance(array, DeviceArray):
                attach(name, memory, ordinal, array.dtype.type, array.shape, array.address)
            elif isinstance(array, np.ndarray):
                attach(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)
            else:
                attach_value(name, array)
    return binding


def run_binding(
    session: Any, binding: Any, device_outputs: Sequence[str], options: Any
) -> dict[str, Any]:
    """Runs a binding and returns the values named in `device_outputs`.

    Each value keeps the binding alive, so the binding's inputs are released here.
    """
    try:
        session.run_with_iobinding(binding, options)
    finally:
        binding.clear_binding_inputs()
    return dict(zip(device_outputs, binding.get_outputs(), strict=False)) if device_outputs else {}
