"""The CUDA backend: sessions on our stream, replayed as CUDA graphs where they can be."""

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
from maskscope.interop.cuda.driver import INSTALL_CUDA_EXTRA, loss
from maskscope.interop.cuda.gpu import DEVICE_SYNC
from maskscope.interop.cuda.stream import Event, Stream
from maskscope.interop.system.errors import UnavailableError
from maskscope.models.backends import runtime
from maskscope.models.backends.backend import CUDA, Backend, Execution, OnnxModel, Tensors

_NO_GRAPH = -1
_abandoned: list[object] = []


def _wheel_folders() -> Iterator[tuple[Path, bool]]:
    """ONNX Runtime looks only beside itself, and would else take the system's libraries."""
    wheels = importlib.util.find_spec("nvidia") if sys.platform == "linux" else None
    roots = list(wheels.submodule_search_locations or ()) if wheels else []
    for name, library in (("cu13", "libcublas.so.13"), ("cudnn", "libcudnn.so.9")):
        folders = (Path(root, name, "lib") for root in roots)
        if found := next((folder for folder in folders if (folder / library).exists()), None):
            yield found, name == "cudnn"


@cache
def _load_libraries() -> None:
    ort = runtime.ort()
    if runtime.CUDA_PROVIDER not in ort.get_available_providers():
        raise UnavailableError(
            runtime.package_conflict()
            or "This ONNX Runtime has no CUDA provider; replace onnxruntime with onnxruntime-gpu."
        )
    # It prints what it misses on standard output, which belongs to our results.
    with redirect_stdout(io.StringIO()) as printed:
        for folder, is_cudnn in _wheel_folders():
            ort.preload_dlls(cuda=not is_cudnn, cudnn=is_cudnn, directory=str(folder))
        ort.preload_dlls()
    if missing := re.search(r"Failed to load (.+?): ", printed.getvalue()):
        raise UnavailableError(
            f"The CUDA library {Path(missing[1]).name} was not found; {INSTALL_CUDA_EXTRA}."
        )


def _run_options(graph_id: int, wait: bool) -> Any:
    options = runtime.ort().RunOptions()
    options.add_run_config_entry("gpu_graph_id", str(graph_id))
    options.add_run_config_entry("disable_synchronize_execution_providers", str(int(not wait)))
    return options


class CudaBackend(Backend):
    """Close it before its stream."""

    name, where, is_gpu, gate = CUDA, "with CUDA", True, DEVICE_SYNC

    def __init__(
        self,
        stream: Stream,
        execution: Execution | None = None,
        progress: Callable[[str], None] | None = None,
    ) -> None:
        super().__init__(execution, progress)
        self.stream, self.device = stream, f"the {stream.gpu.name}"
        self._done = Event(stream)

    def open(self, model: OnnxModel) -> "CudaSession":
        return CudaSession(model, self.stream)

    def finish(self) -> None:
        """Waiting for an event spins. Waiting for the stream sleeps, and wakes too late."""
        self.stream.gpu.bind()
        self.stream.record(self._done)
        self._done.wait()


class CudaSession:
    """ONNX Runtime keeps a graph for the thread that captured it, so only that one replays it."""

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
        except Exception as refusal:
            self._give_up_graph(runtime.brief(refusal))
        # ONNX Runtime copies these to the host when they are bound, not when it runs.
        inputs, places = self._session.get_inputs(), self._session.get_input_memory_infos()
        self.host_inputs = {a.name for a, b in zip(inputs, places, strict=True) if b.name == "Cpu"}
        if self.host_inputs and self.has_graph:
            self._give_up_graph(f"the input {min(self.host_inputs)!r} is read on the CPU")
        self.cpu_nodes = runtime.cpu_nodes(self._session)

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
        if self._model.is_ours:
            settings["cudnn_conv_algo_search"] = "HEURISTIC"
        with DEVICE_SYNC:
            self._stream.gpu.bind()
            return runtime.open_session(self._model, runtime.CUDA_PROVIDER, settings)

    def _give_up_graph(self, reason: str) -> None:
        self.no_graph_reason = reason
        self._replays.clear()
        self._session = self._open()

    def run_once(self, outputs: Sequence[str], feed: Mapping[str, HostArray]) -> list[Any]:
        with DEVICE_SYNC:
            return list(self._session.run(outputs, feed, _run_options(_NO_GRAPH, wait=True)))

    def run(self, inputs: Tensors, outputs: Tensors, repeats_as: Hashable | None) -> None:
        """The first run of each `repeats_as` is captured with its arrays, and repeated."""
        if repeats_as is None or not self.has_graph:
            self.leave(inputs, outputs, ())
        elif repeats_as in self._replays:
            self._session.run_with_iobinding(*self._replays[repeats_as])
        else:
            with DEVICE_SYNC:
                self._capture(inputs, outputs, repeats_as)

    def leave(self, inputs: Tensors, outputs: Tensors, names: Sequence[str]) -> dict[str, Any]:
        if any(not isinstance(inputs[name], np.ndarray) for name in self.host_inputs):
            self._stream.finish()
        binding = self._bind(inputs, outputs, names)
        return runtime.run_leaving(self._session, binding, names, self._uncaptured)

    def _bind(self, inputs: Tensors, outputs: Tensors, names: Sequence[str] = ()) -> Any:
        return runtime.bind(self._session, inputs, outputs, names, CUDA, self._stream.gpu.ordinal)

    def _capture(self, inputs: Tensors, outputs: Tensors, repeats_as: Hashable) -> None:
        binding, graph_id = self._bind(inputs, outputs), len(self._replays)
        try:
            self._session.run_with_iobinding(binding, _run_options(graph_id, wait=True))
        except Exception as refusal:
            self._stream.abandon_capture()
            self._give_up_graph(runtime.brief(refusal))
            self.run(inputs, outputs, repeats_as)
        else:
            self._replays[repeats_as] = binding, _run_options(graph_id, wait=False)

    def close(self) -> None:
        if self._session is not None:
            try:
                self._stream.finish()
            finally:
                with DEVICE_SYNC:
                    if loss():  # its destructors would abort the process
                        _abandoned.append((self._session, dict(self._replays)))
                    self._replays.clear()
                    self._session = None  # ONNX Runtime has no other way to close
