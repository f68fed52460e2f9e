"""Implements the CUDA backend, whose sessions run on our stream, as CUDA graphs if possible."""

import importlib.util
import io
import re
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.cuda.driver import fatal_error
from maskscope.interop.cuda.gpu import DEVICE_SYNC
from maskscope.interop.cuda.stream import Event, Stream
from maskscope.interop.system.errors import UnavailableError
from maskscope.models.backends import onnx_runtime
from maskscope.models.backends.backend import CUDA, Backend, Execution, OnnxModel, Tensors
from maskscope.models.backends.packages import cuda_remedy, runtime_conflict

_NO_GRAPH = -1
_abandoned: list[object] = []


def _wheel_folders() -> Iterator[tuple[Path, bool]]:
    """Yields the library folders of NVIDIA's wheels, each with whether it is cuDNN's.

    ONNX Runtime only looks next to itself, and would otherwise load the system's libraries.
    """
    wheels = importlib.util.find_spec("nvidia") if sys.platform == "linux" else None
    roots = list(wheels.submodule_search_locations or ()) if wheels else []
    for name, library in (("cu13", "libcublas.so.13"), ("cudnn", "libcudnn.so.9")):
        folders = (Path(root, name, "lib") for root in roots)
        if found := next((folder for folder in folders if (folder / library).exists()), None):
            yield found, name == "cudnn"


@cache
def _load_libraries() -> None:
    ort = onnx_runtime.ort()
    if onnx_runtime.CUDA_PROVIDER not in ort.get_available_providers():
        raise UnavailableError(
            runtime_conflict()
            or "This ONNX Runtime has no CUDA provider; replace onnxruntime with onnxruntime-gpu."
        )
    # It reports missing libraries on standard output, which is reserved for our results.
    with redirect_stdout(io.StringIO()) as printed:
        for folder, is_cudnn in _wheel_folders():
            ort.preload_dlls(cuda=not is_cudnn, cudnn=is_cudnn, directory=str(folder))
        ort.preload_dlls()
    if missing := re.search(r"Failed to load (.+?): ", printed.getvalue()):
        raise UnavailableError(
            f"The CUDA library {Path(missing[1]).name} was not found; {cuda_remedy()}."
        )


def _run_options(graph_id: int, wait: bool) -> Any:
    options = onnx_runtime.ort().RunOptions()
    options.add_run_config_entry("gpu_graph_id", str(graph_id))
    options.add_run_config_entry("disable_synchronize_execution_providers", str(int(not wait)))
    return options


class CudaBackend(Backend):
    """Runs models with ONNX Runtime's CUDA provider. It must be closed before its stream."""

    name, where, is_gpu, session_lock = CUDA, "with CUDA", True, DEVICE_SYNC

    def __init__(
        self,
        stream: Stream,
        execution: Execution | None = None,
        progress: Callable[[str], None] | None = None,
    ) -> None:
        super().__init__(execution, progress)
        self.stream, self.device = stream, f"the {stream.gpu.name}"
        self._done = Event(stream)
        self.held_values: list[dict[str, Any]] = []  # which must be freed before their sessions

    def open(self, model: OnnxModel) -> "CudaSession":
        if reason := self.stream.gpu.why_no_onnx:
            raise UnavailableError(reason)
        return CudaSession(model, self.stream)

    def finish(self) -> None:
        """Waits on an event, which spins. Waiting on the stream would sleep and wake too late."""
        self.stream.gpu.bind()
        self.stream.record(self._done)
        self._done.wait()

    def close(self) -> None:
        for values in self.held_values:
            values.clear()
        super().close()


class CudaSession:
    """An ONNX Runtime session on CUDA. Only the thread that captured a graph can replay it."""

    def __init__(self, model: OnnxModel, stream: Stream) -> None:
        _load_libraries()
        self._model, self._stream = model, stream
        self._replays: dict[Hashable, tuple[Any, Any]] = {}
        self._uncaptured = _run_options(_NO_GRAPH, wait=False)
        self.no_graph_reason: str | None = None
        try:
            self._session = self._open()
        except UnavailableError:
            raise
        except Exception as error:
            self._reopen_without_graph(onnx_runtime.short_message(error))
        # ONNX Runtime copies these to the host when they are bound, not when it runs.
        inputs, memory_infos = self._session.get_inputs(), self._session.get_input_memory_infos()
        self.host_inputs = {
            a.name for a, b in zip(inputs, memory_infos, strict=True) if b.name == "Cpu"
        }
        if self.host_inputs and self.has_graph:
            self._reopen_without_graph(f"the input {min(self.host_inputs)!r} is read on the CPU")
        self.cpu_nodes = onnx_runtime.cpu_nodes(self._session)

    @property
    def has_graph(self) -> bool:
        return not self.no_graph_reason

    def _open(self) -> Any:
        settings = {
            "device_id": str(self._stream.gpu.ordinal),
            "user_compute_stream": str(int(self._stream.handle)),
            "enable_cuda_graph": str(int(self.has_graph)),
            "use_tf32": "0",  # float32 means float32: TF32 moves scores by as much as 0.015
        }
        if self._model.is_builtin:
            settings["cudnn_conv_algo_search"] = "HEURISTIC"
        with DEVICE_SYNC:
            self._stream.gpu.bind()
            return onnx_runtime.open_session(self._model, onnx_runtime.CUDA_PROVIDER, settings)

    def _reopen_without_graph(self, reason: str) -> None:
        self.no_graph_reason = reason
        self._replays.clear()
        self._session = self._open()

    def run_once(self, outputs: Sequence[str], feed: Mapping[str, HostArray]) -> list[Any]:
        with DEVICE_SYNC:
            return list(self._session.run(outputs, feed, _run_options(_NO_GRAPH, wait=True)))

    def run(self, inputs: Tensors, outputs: Tensors, graph_key: Hashable | None) -> None:
        """Captures the first run of each `graph_key` with its arrays, and replays it afterwards."""
        if graph_key is None or not self.has_graph:
            self.run_on_device(inputs, outputs, ())
        elif graph_key in self._replays:
            self._session.run_with_iobinding(*self._replays[graph_key])
        else:
            with DEVICE_SYNC:
                self._capture(inputs, outputs, graph_key)

    def run_on_device(
        self, inputs: Tensors, outputs: Tensors, names: Sequence[str]
    ) -> dict[str, Any]:
        if any(not isinstance(inputs[name], np.ndarray) for name in self.host_inputs):
            self._stream.finish()
        binding = self._bind(inputs, outputs, names)
        return onnx_runtime.run_binding(self._session, binding, names, self._uncaptured)

    def _bind(self, inputs: Tensors, outputs: Tensors, names: Sequence[str] = ()) -> Any:
        return onnx_runtime.bind(
            self._session, inputs, outputs, names, CUDA, self._stream.gpu.ordinal
        )

    def _capture(self, inputs: Tensors, outputs: Tensors, graph_key: Hashable) -> None:
        binding, graph_id = self._bind(inputs, outputs), len(self._replays)
        try:
            self._session.run_with_iobinding(binding, _run_options(graph_id, wait=True))
        except Exception as error:
            self._stream.abandon_capture()
            self._reopen_without_graph(onnx_runtime.short_message(error))
            self.run(inputs, outputs, graph_key)
        else:
            self._replays[graph_key] = binding, _run_options(graph_id, wait=False)

    def close(self) -> None:
        if self._session is not None:
            try:
                self._stream.finish()
            finally:
                with DEVICE_SYNC:
                    if fatal_error():  # its destructors would abort the process
                        _abandoned.append((self._session, dict(self._replays)))
                    self._replays.clear()
                    self._session = None  # ONNX Runtime has no other way to close
