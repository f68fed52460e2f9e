"""Defines the interfaces of backends and of the sessions that they open."""

import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.system.errors import MaskscopeError
from maskscope.interop.system.files import stamp_of
from maskscope.models.backends.cut_points import Slices

CUDA, WEBGPU, CPU = "cuda", "webgpu", "cpu"

# Takes the names of outputs and the inputs, all on the host.
Run = Callable[[Sequence[str], Mapping[str, HostArray]], list[Any]]
# Arrays on the host or on the device, or values that a session has left on its device.
Tensors = Mapping[str, Any]


class CancelledError(MaskscopeError):
    """Raised when the result of a run is no longer needed."""


@dataclass(frozen=True)
class Execution:
    """Holds the options for running a model that apply to every backend."""

    budget_ms: float | None = None  # None slices only slow models on a GPU; 0 never slices
    rewrites: bool = True


@dataclass(frozen=True)
class OnnxModel:
    name: str
    content: Path | bytes
    weight_files: tuple[str, ...] = ()
    opset: int | None = None
    is_builtin: bool = False  # we built it, and so can tune for it
    has_fixed_inputs: bool = True  # their shapes are the same on every run

    @cached_property
    def identity(self) -> str:
        """Returns a cache key that changes with the model's bytes or files."""
        if isinstance(self.content, bytes):
            return hashlib.sha256(self.content).hexdigest()
        files = self.content, *(self.content.parent / name for name in self.weight_files)
        return repr([stamp_of(file) for file in files])

    def proto(self) -> Any:
        """Loads the model as a `ModelProto`, with its external weights inlined."""
        import onnx

        if isinstance(self.content, bytes):
            return onnx.load_model_from_string(self.content)
        model = onnx.load_model(self.content, "protobuf", load_external_data=False)
        # onnx's own loader refuses the links of the hub's cache. The header has vetted the paths.
        for tensor in stored_tensors(model):
            if tensor.data_location == tensor.EXTERNAL:
                entries = {entry.key: entry.value for entry in tensor.external_data}
                with (self.content.parent / entries["location"]).open("rb") as file:
                    file.seek(int(entries.get("offset", 0)))
                    tensor.raw_data = file.read(int(entries.get("length", -1)))
                tensor.data_location = tensor.DEFAULT
                del tensor.external_data[:]
        return model


def subgraphs(node: Any) -> list[Any]:
    return [g for attribute in node.attribute for g in (attribute.g, *attribute.graphs) if g.node]


def stored_tensors(model: Any) -> Iterator[Any]:
    graphs = [model.graph, *model.functions]
    for graph in graphs:
        yield from getattr(graph, "initializer", ())
        for node in graph.node:
            graphs += subgraphs(node)
            for attribute in node.attribute:
                yield from (attribute.t, *attribute.tensors)


class Node(NamedTuple):
    name: str
    op: str


class Session(Protocol):
    """A model loaded on the requested backend, with no fallback. Only one thread may call `run`."""

    @property
    def cpu_nodes(self) -> tuple[Node, ...]:
        """Returns the nodes that a backend other than the CPU runs on the CPU."""

    @property
    def host_inputs(self) -> Collection[str]:
        """Returns the names of the inputs that a CUDA session reads on the CPU."""

    @property
    def no_graph_reason(self) -> str | None: ...

    @property
    def has_graph(self) -> bool:
        """Returns whether runs are replayed as CUDA graphs.

        If so, each `graph_key` stays bound to the arrays of its first run.
        """

    def run_once(self, outputs: Sequence[str], feed: Mapping[str, HostArray]) -> list[Any]:
        """Runs the model on host arrays and returns host arrays, on any thread.

        Unless the model is sliced, an empty `outputs` means all outputs.
        """

    def run(self, inputs: Tensors, outputs: Tensors, graph_key: Hashable | None) -> None:
        """Runs the model into the caller's arrays.

        With CUDA it may return before the GPU has finished.
        """

    def run_on_device(
        self, inputs: Tensors, outputs: Tensors, names: Sequence[str]
    ) -> dict[str, Any]:
        """Runs like `run`, and returns the outputs in `names` as values on the device."""

    def close(self) -> None: ...


class Backend(ABC):
    """Runs one model on one device, and owns and closes that model's sessions."""

    name: str
    where: str  # as in "it runs on the CPU"
    device: str
    is_gpu: bool  # if so, a long run would block drawing
    session_lock: AbstractContextManager[
        object
    ]  # held to use a session outside the inference thread
    run_lock: AbstractContextManager[object] = nullcontext()  # held by that thread during a run

    def __init__(self, execution: Execution | None, progress: Callable[[str], None] | None) -> None:
        self.execution = execution or Execution()
        self.progress = progress or (lambda _: None)  # it may raise to stop a load
        self.sessions: list[Session] = []
        self.slices: list[Slices] = []
        self.remarks: list[str] = []
        self._is_outdated: Callable[[], bool] | None = None

    @abstractmethod
    def open(self, model: OnnxModel) -> Session:
        """Opens a session without rewriting or slicing the model. The caller closes it."""

    @abstractmethod
    def finish(self) -> None:
        """Waits for the device."""

    def count_transfers(self, inputs: Tensors, outputs: Sequence[object]) -> None:  # noqa: B027
        """Reports the host arrays among these to the meter, if the provider copies them."""

    @contextmanager
    def cancellable(self, is_outdated: Callable[[], bool]) -> Iterator[None]:
        self._is_outdated = is_outdated
        try:
            yield
        finally:
            self._is_outdated = None

    def raise_if_cancelled(self) -> None:
        """Raises `CancelledError` if the frame is outdated. It is called between pieces."""
        if self._is_outdated and self._is_outdated():
            raise CancelledError("The frame is no longer wanted.")

    @property
    def fingerprint(self) -> str:
        """Returns a string that identifies the backend and its device in cache keys."""
        return f"{self.name} on {self.device}"

    @property
    def cpu_nodes(self) -> tuple[Node, ...]:
        return tuple(node for session in self.sessions for node in session.cpu_nodes)

    @property
    def notes(self) -> tuple[str, ...]:
        """Returns what the user should know about where and how the model runs."""
        notes = list(self.remarks)
        if operators := Counter(node.op for node in self.cpu_nodes):
            kinds = ", ".join(f"{count} {op}" for op, count in operators.most_common())
            notes.append(f"{operators.total()} of the model's nodes run on the CPU ({kinds}).")
        reasons = filter(None, (session.no_graph_reason for session in self.sessions))
        notes += [f"It runs without a CUDA graph: {reason}." for reason in reasons]
        return tuple(dict.fromkeys(notes))

    def discard(self, session: Session, name: str) -> None:
        """Closes a session, and forgets what was noted of the model of that name."""
        self.sessions.remove(session)
        self.slices = [each for each in self.slices if each.name != name]
        self.remarks = [remark for remark in self.remarks if name not in remark]
        session.close()

    def close(self) -> None:
        with ExitStack() as stack:
            while self.sessions:
                stack.callback(self.sessions.pop().close)
