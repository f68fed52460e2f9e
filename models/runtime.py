"""ONNX Runtime sessions that run on the provider that was asked for, or fail."""

import importlib
import io
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from maskscope.interop.arrays import Array, DeviceArray, HostArray
from maskscope.interop.driver import INSTALL_CUDA_EXTRA
from maskscope.interop.errors import InputError, MaskscopeError, UnavailableError
from maskscope.interop.files import require_file
from maskscope.interop.gpu import DEVICE_SYNC
from maskscope.interop.stream import Stream

_CUDA_PROVIDER = "CUDAExecutionProvider"
_CPU_PROVIDER = "CPUExecutionProvider"
_NO_GRAPH = -1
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


@contextmanager
def blaming(model: str, where: str) -> Iterator[None]:
    try:
        yield
    except MaskscopeError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise InputError(f"{model} does not run {where}: {brief(error)}.") from error


def _session(model: Path | bytes, provider: str, settings: dict[str, str], is_ours: bool) -> Any:
    """`is_ours` marks a graph that we built, and so can tune for."""
    ort = _ort()
    options = ort.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    # Between frames, spinning workers would take the cores that decode and draw.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.enable_mem_pattern = not is_ours  # it reserves a block for each shape that it meets
    skipped = []
    if provider == _CUDA_PROVIDER:
        options.intra_op_num_threads = 1
        skipped = ["MatMulAddFusion"] if is_ours else []  # Gemm adds its bias with a slow product
    source = model if isinstance(model, bytes) else str(model)
    session = ort.InferenceSession(
        source, options, [(provider, settings)], enable_fallback=False, disabled_optimizers=skipped
    )
    if session.get_providers()[0] != provider:
        raise UnavailableError(
            f"ONNX Runtime could not start its CUDA provider; {INSTALL_CUDA_EXTRA}."
        )
    return session


def cpu_session(model: Path | bytes) -> Any:
    return _session(model, _CPU_PROVIDER, {}, is_ours=False)


def _bind(
    session: Any, inputs: Mapping[str, Array], outputs: Mapping[str, Array], device: tuple[str, int]
) -> Any:
    binding = session.io_binding()
    for attach, arrays in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
        for name, array in arrays.items():
            address = array.address if isinstance(array, DeviceArray) else array.ctypes.data
            attach(name, *device, array.dtype.type, array.shape, address)
    return binding


class CpuSession:
    """Runs one of our own graphs from and into the caller's arrays."""

    def __init__(self, model: bytes) -> None:
        self._session = _session(model, _CPU_PROVIDER, {}, is_ours=True)

    def run(
        self, inputs: Mapping[str, Array], outputs: Mapping[str, Array], repeats_as: Hashable | None
    ) -> None:
        self._session.run_with_iobinding(_bind(self._session, inputs, outputs, ("cpu", 0)))


def _run_options(graph_id: int, wait: bool) -> Any:
    options = _ort().RunOptions()
    options.add_run_config_entry("gpu_graph_id", str(graph_id))
    options.add_run_config_entry("disable_synchronize_execution_providers", str(int(not wait)))
    return options


class CudaSession:
    """A session on one stream. `run` belongs to one thread: ONNX Runtime keeps graphs for each.

    Close it before its stream.
    """

    def __init__(self, model: Path | bytes, stream: Stream, is_ours: bool = False) -> None:
        _load_cuda_libraries()
        self._model, self._stream = model, stream
        self._is_ours = is_ours
        self._replays: dict[Hashable, tuple[Any, Any]] = {}
        self._uncaptured = _run_options(_NO_GRAPH, wait=False)
        self._no_graph_reason: str | None = None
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

    @property
    def notes(self) -> tuple[str, ...]:
        """Where the run falls short of one CUDA graph."""
        notes = []
        if operators := self.cpu_operators:
            names = ", ".join(sorted(operators))
            notes.append(f"{operators.total()} of the model's nodes run on the CPU ({names}).")
        if self._no_graph_reason:
            notes.append(f"It runs without a CUDA graph: {self._no_graph_reason}.")
        return tuple(notes)

    def _open(self) -> Any:
        settings = {
            "device_id": str(self._stream.gpu.ordinal),
            "user_compute_stream": str(int(self._stream.handle)),
            "enable_cuda_graph": "0" if self._no_graph_reason else "1",
            "use_tf32": "0",  # float32 means float32: TF32 moves scores by as much as 0.015
        }
        if self._is_ours:
            settings["cudnn_conv_algo_search"] = "HEURISTIC"
        with DEVICE_SYNC:
            self._stream.gpu.bind()
            return _session(self._model, _CUDA_PROVIDER, settings, self._is_ours)

    def _give_up_graph(self, refusal: Exception) -> None:
        self._no_graph_reason = brief(refusal)
        self._replays.clear()
        self.session = self._open()

    def run_once(self, output: str, feed: dict[str, HostArray]) -> object:
        """From and to the host, on any thread, without capturing."""
        with DEVICE_SYNC:
            return self.session.run([output], feed, _run_options(_NO_GRAPH, wait=True))[0]

    def run(
        self, inputs: Mapping[str, Array], outputs: Mapping[str, Array], repeats_as: Hashable | None
    ) -> None:
        """Returns without waiting for the GPU, but for the first run of each `repeats_as`.

        That one is captured as a CUDA graph, with its arrays, and runs several times.
        """
        if repeats_as is None:
            self.session.run_with_iobinding(self._bind(inputs, outputs), self._uncaptured)
        elif repeats_as in self._replays:
            self.session.run_with_iobinding(*self._replays[repeats_as])
        else:
            with DEVICE_SYNC:
                self._capture(inputs, outputs, repeats_as)

    def _bind(self, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> Any:
        return _bind(self.session, inputs, outputs, ("cuda", self._stream.gpu.ordinal))

    def _capture(
        self, inputs: Mapping[str, Array], outputs: Mapping[str, Array], repeats_as: Hashable
    ) -> None:
        binding, graph_id = self._bind(inputs, outputs), len(self._replays)
        try:
            self.session.run_with_iobinding(binding, _run_options(graph_id, wait=True))
        except Exception as refusal:
            if self._no_graph_reason:
                raise
            self._stream.abandon_capture()
            self._give_up_graph(refusal)
            self._capture(inputs, outputs, repeats_as)
        else:
            self._replays[repeats_as] = binding, _run_options(graph_id, wait=False)

    def close(self) -> None:
        if self.session is not None:
            try:
                self._stream.finish()
            finally:
                with DEVICE_SYNC:
                    self._replays.clear()
                    self.session = None  # ONNX Runtime has no other way to close
