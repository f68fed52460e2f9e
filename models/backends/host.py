"""Implements the backends whose inputs and outputs are on the host: CPU, WebGPU and others."""

import importlib
import sys
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import nullcontext
from functools import cache, cached_property
from typing import Any

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.look_ahead import LookAhead
from maskscope.interop.profiling.meter import Meter, Traffic
from maskscope.interop.system.errors import UnavailableError
from maskscope.models.backends import onnx_runtime
from maskscope.models.backends.backend import (
    CPU,
    CUDA,
    WEBGPU,
    Backend,
    Execution,
    OnnxModel,
    Tensors,
)

_SUFFIX = "ExecutionProvider"
_NOT_LOCAL = "azure"  # it calls a web service
_WEBGPU_LOCK = threading.RLock()  # all its sessions share one command encoder


def canonical_backend(name: str) -> str:
    """Returns a backend's canonical name, given any spelling of its provider's name."""
    short = name.lower().removesuffix(_SUFFIX.lower())
    return {"directml": "dml"}.get(short, short)


def other_providers() -> dict[str, str]:
    """Returns this ONNX Runtime's other local providers, keyed by backend name."""
    found = {canonical_backend(name): name for name in onnx_runtime.ort().get_available_providers()}
    return {k: v for k, v in found.items() if k not in (CUDA, WEBGPU, CPU, _NOT_LOCAL)}


@cache
def _webgpu_devices() -> list[Any]:
    plugin = importlib.import_module("onnxruntime_ep_webgpu")
    onnx_runtime.ort().register_execution_provider_library(WEBGPU, plugin.get_library_path())
    return [d for d in onnx_runtime.ort().get_ep_devices() if d.ep_name == plugin.get_ep_name()]


def _webgpu_device() -> Any:
    try:
        with _WEBGPU_LOCK:
            devices = _webgpu_devices()
    except ImportError as error:
        raise UnavailableError("WebGPU is not installed; run pip install '.[webgpu]'.") from error
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise UnavailableError(
            f"WebGPU does not load: {onnx_runtime.short_message(error)}."
        ) from error
    if not devices:
        vulkan = ", and on Linux its Vulkan driver" * (sys.platform == "linux")
        raise UnavailableError(f"WebGPU finds no GPU; it needs one{vulkan}.")
    return min(devices, key=lambda device: device.device.type.name != "GPU")


class HostBackend(Backend):
    def __init__(
        self,
        name: str = CPU,
        execution: Execution | None = None,
        progress: Callable[[str], None] | None = None,
        meter: Meter | None = None,
    ) -> None:
        super().__init__(execution, progress)
        self.name, self.meter = name, None if name == CPU else meter
        self.session_lock, self.memory = nullcontext(), "cpu"  # where tensors stay between pieces
        self.look_ahead = LookAhead()
        self._fence: HostSession | None = None
        if name == CPU:
            self.provider: Any = onnx_runtime.CPU_PROVIDER
            self.where, self.device, self.is_gpu = "on the CPU", "the CPU", False
        elif name == WEBGPU:
            self.provider, self.session_lock, self.memory = _webgpu_device(), _WEBGPU_LOCK, WEBGPU
            self.run_lock, hardware = self.session_lock, self.provider.device
            self.where, self.is_gpu = "with WebGPU", hardware.type.name == "GPU"
            # The provider chooses among several GPUs by itself, and does not say which.
            self.device = "a GPU" if self.is_gpu else "a software adapter"
        elif name in (others := other_providers()):
            self.provider, self.is_gpu = others[name], True
            self.device = self.provider.removesuffix(_SUFFIX)
            self.where = f"with {self.device}"
        else:
            names = ", ".join([CUDA, WEBGPU, CPU, *others])
            raise UnavailableError(f"This ONNX Runtime has no such provider; it has {names}.")

    @property
    def fingerprint(self) -> str:
        if self.name != WEBGPU:
            return super().fingerprint
        device, version = self.provider.device, self.provider.ep_metadata.get("version")
        return f"{WEBGPU} {version} on {device.vendor_id}:{device.device_id}"

    @cached_property
    def run_options(self) -> Any:
        return onnx_runtime.ort().RunOptions()

    def open(self, model: OnnxModel) -> "HostSession":
        return HostSession(model, self)

    def count_transfers(self, inputs: Tensors, outputs: Sequence[object]) -> None:
        if meter := self.meter:
            for traffic, arrays in (
                (Traffic.TO_DEVICE, inputs.values()),
                (Traffic.TO_HOST, outputs),
            ):
                meter.count(traffic, sum(a.nbytes for a in arrays if isinstance(a, np.ndarray)))

    def abort(self) -> None:
        """Makes the current run and all later ones fail. Any thread may call it."""
        self.run_options.terminate = True

    def finish(self) -> None:
        """Waits for WebGPU by running a tiny model, whose result arrives after all earlier work.

        WebGPU has no call that waits for the device.
        """
        if self.name == WEBGPU:
            self._fence = self._fence or self.open(_fence())
            self._fence.run_once(["y"], {"x": np.zeros(1, np.float32)})

    def close(self) -> None:
        self.look_ahead.close()
        self.sessions += [self._fence] if self._fence else []
        super().close()


def _fence() -> OnnxModel:
    import onnx

    text = '<ir_version: 8, opset_import: ["": 17]> f (float[1] x) => (float[1] y) { y = Neg(x) }'
    return OnnxModel("fence", onnx.parser.parse_model(text).SerializeToString())


class HostSession:
    has_graph, no_graph_reason, host_inputs = False, None, ()

    def __init__(self, model: OnnxModel, backend: HostBackend) -> None:
        self._backend = backend
        with backend.session_lock:
            self._session = onnx_runtime.open_session(model, backend.provider)
        self.cpu_nodes = () if backend.name == CPU else onnx_runtime.cpu_nodes(self._session)

    def run_once(self, outputs: Sequence[str], feed: Mapping[str, HostArray]) -> list[Any]:
        with self._backend.session_lock:
            answers = list(self._session.run(outputs, feed, self._backend.run_options))
        self._backend.count_transfers(feed, answers)
        return answers

    def run(self, inputs: Tensors, outputs: Tensors, graph_key: Hashable | None) -> None:
        self.run_on_device(inputs, outputs, ())

    def run_on_device(
        self, inputs: Tensors, outputs: Tensors, names: Sequence[str]
    ) -> dict[str, Any]:
        backend = self._backend
        with backend.session_lock:
            binding = onnx_runtime.bind(self._session, inputs, outputs, names, backend.memory)
            device_outputs = onnx_runtime.run_binding(
                self._session, binding, names, backend.run_options
            )
        for value in device_outputs.values():
            value.session = self._session  # WebGPU crashes on freeing a closed session's value
        self._backend.count_transfers(inputs, list(outputs.values()))
        return device_outputs

    def close(self) -> None:
        with self._backend.session_lock:
            self._session = None  # ONNX Runtime has no other way to close
