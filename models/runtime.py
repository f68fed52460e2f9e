"""ONNX Runtime sessions that run on the provider that was asked for, or fail."""

import importlib
import io
import re
import threading
from collections import Counter
from contextlib import redirect_stdout
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from maskscope.interop.arrays import DeviceArray, HostArray
from maskscope.interop.driver import INSTALL_CUDA_EXTRA
from maskscope.interop.errors import InputError, UnavailableError
from maskscope.interop.files import require_file
from maskscope.interop.stream import Stream

_CUDA_PROVIDER = "CUDAExecutionProvider"
_CPU_PROVIDER = "CPUExecutionProvider"
_FATAL_ONLY = 4  # errors reach us as exceptions; its own log would repeat them


@cache
def _ort() -> Any:
    try:
        ort = importlib.import_module("onnxruntime")
        ort.set_default_logger_severity(_FATAL_ONLY)
    except (ImportError, AttributeError) as error:
        cause = package_conflict() or f"ONNX Runtime does not load ({error}); reinstall maskscope."
        raise UnavailableError(cause) from error
    return ort


def package_conflict() -> str | None:
    try:
        for package in ("onnxruntime", "onnxruntime-gpu"):
            metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
    return (
        "Both onnxruntime and onnxruntime-gpu are installed and overwrite each other; "
        "uninstall both, then install onnxruntime-gpu alone."
    )


def runtime_version() -> str:
    return str(_ort().__version__)


@cache
def _load_cuda_libraries() -> None:
    ort = _ort()
    if _CUDA_PROVIDER not in ort.get_available_providers():
        raise UnavailableError(
            package_conflict()
            or "This ONNX Runtime has no CUDA provider; replace onnxruntime with onnxruntime-gpu."
        )
    # It prints what it misses on standard output, which belongs to our results.
    with redirect_stdout(io.StringIO()) as printed:
        ort.preload_dlls()
    if missing := re.search(r"Failed to load (\S+):", printed.getvalue()):
        raise UnavailableError(
            f"The CUDA library {Path(missing[1]).name} was not found; {INSTALL_CUDA_EXTRA}."
        )


def brief(error: Exception) -> str:
    """ONNX Runtime's message without its status codes and C++ locations."""
    text = " ".join(str(error).split())
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : (Load model from .*? failed:)?", "", text)
    text = re.sub(r"\S+\.(cc|h|cu):\d+ .*?\)( const)?( \[with .*?\])? ", "", text)
    return text.strip(" .")[:400]


def require_onnx(path: Path) -> None:
    """A quick look that needs no backend, so that a bad file is reported before anything opens."""
    import onnx

    require_file(path, "model")
    try:
        readable = onnx.load_model(path, "protobuf", load_external_data=False).HasField("graph")
    except Exception:  # each protobuf implementation raises its own
        readable = False
    if not readable:
        raise InputError(
            f"The model {path} is not an ONNX file, or is truncated; export or download it again."
        )


def _session(model: Path | bytes, provider: str, settings: dict[str, str]) -> Any:
    ort = _ort()
    options = ort.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    # Between frames, spinning workers would take the cores that decode and draw.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if provider == _CUDA_PROVIDER:
        options.intra_op_num_threads = 1
    source = model if isinstance(model, bytes) else str(model)
    session = ort.InferenceSession(source, options, [(provider, settings)], enable_fallback=False)
    if session.get_providers()[0] != provider:
        raise UnavailableError(
            f"ONNX Runtime could not start its CUDA provider; {INSTALL_CUDA_EXTRA}."
        )
    return session


def cpu_session(model: Path | bytes) -> Any:
    return _session(model, _CPU_PROVIDER, {})


class CudaSession:
    """A session on one stream. `bind` and `run` belong to one thread: ONNX Runtime keeps a
    graph for each. Close it before its stream.
    """

    # Creating a session synchronises the device, which would spoil another's capture.
    _gate = threading.RLock()

    def __init__(self, model: Path | bytes, stream: Stream) -> None:
        _load_cuda_libraries()
        self._model, self._stream = model, stream
        self._binding: Any = None
        self._replay = _ort().RunOptions()
        self._replay.add_run_config_entry("disable_synchronize_execution_providers", "1")
        self.no_graph_reason: str | None = None
        try:
            self.session = self._open()
        except UnavailableError:
            raise
        except Exception as refusal:
            self._give_up_graph(refusal)
        self.cpu_operators = Counter(
            node.op_type
            for part in self.session.get_provider_graph_assignment_info()
            if part.ep_name == _CPU_PROVIDER
            for node in part.get_nodes()
        )

    def _open(self) -> Any:
        settings = {
            "device_id": str(self._stream.gpu.ordinal),
            "user_compute_stream": str(int(self._stream.handle)),
            "enable_cuda_graph": "0" if self.no_graph_reason else "1",
            "use_tf32": "0",  # float32 means float32: TF32 moves scores by as much as 0.015
        }
        with self._gate:
            self._stream.gpu.bind()
            return _session(self._model, _CUDA_PROVIDER, settings)

    def _give_up_graph(self, refusal: Exception) -> None:
        self.no_graph_reason = brief(refusal)
        self.session = self._open()

    def run_once(self, output: str, feed: dict[str, HostArray]) -> object:
        """From and to the host, on any thread, without capturing."""
        options = _ort().RunOptions()
        options.add_run_config_entry("gpu_graph_id", "-1")
        with self._gate:
            return self.session.run([output], feed, options)[0]

    def bind(self, inputs: dict[str, DeviceArray], outputs: dict[str, DeviceArray]) -> None:
        """Fixes the buffers and captures the graph, which runs it several times."""
        with self._gate:
            try:
                self._bind(inputs, outputs)
            except Exception as refusal:
                if self.no_graph_reason:
                    raise
                self._stream.abandon_capture()
                self._give_up_graph(refusal)
                self._bind(inputs, outputs)

    def _bind(self, inputs: dict[str, DeviceArray], outputs: dict[str, DeviceArray]) -> None:
        self._stream.gpu.bind()
        self._binding = binding = self.session.io_binding()
        for attach, arrays in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
            for name, a in arrays.items():
                attach(name, "cuda", self._stream.gpu.ordinal, a.dtype.type, a.shape, a.address)
        self.session.run_with_iobinding(binding)

    def run(self) -> None:
        """Returns without waiting for the GPU."""
        self.session.run_with_iobinding(self._binding, self._replay)

    def close(self) -> None:
        if self.session is not None:
            try:
                self._stream.finish()
            finally:
                with self._gate:
                    self._binding = self.session = None  # ONNX Runtime has no other way to close
