"""Finds what this machine can do by trying it, and chooses the backend, route and decoder."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from maskscope.app.media.source import CPU_DECODER, GPU_DECODER, Source
from maskscope.app.runtime.engine import CudaEngine, Engine, HostEngine
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.cuda.stream import Stream
from maskscope.interop.gl.context import GlContext
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import (
    Availability,
    InputError,
    MaskscopeError,
    UnavailableError,
)
from maskscope.models.backends.backend import CPU, CUDA, WEBGPU, Backend, CancelledError, Execution
from maskscope.models.backends.cuda import CudaBackend
from maskscope.models.backends.host import HostBackend, other_providers
from maskscope.models.backends.self_check import check_cuda, check_host
from maskscope.models.model import ModelSpec
from maskscope.render.route_check import COPY, ZERO_COPY, check_route

AUTO = "auto"
BACKENDS = (CUDA, WEBGPU, CPU)
ROUTES = (ZERO_COPY, COPY)
DECODERS = (GPU_DECODER, CPU_DECODER)
_Progress = Callable[[str | None], None]


class Machine:
    """The GPU, and the available backends and routes, each of which is checked once.

    Make it, close it and ask about routes on the GL thread.
    """

    def __init__(
        self, context: GlContext | None, is_embedded: bool = False, device: int | None = None
    ) -> None:
        self.context = context
        self.checked: dict[str, Availability] = {}
        self.backends: tuple[str, ...] = BACKENDS  # and other providers, once `find_providers` ran
        self.gpu: Gpu | None = None
        try:
            self.gpu = Gpu(context, is_embedded, device)
        except InputError:
            raise
        except MaskscopeError as error:
            self.checked[CUDA] = self.checked[ZERO_COPY] = Availability(False, str(error))

    def check(self, name: str) -> Availability:
        """Returns whether a backend or route works. A backend's first check can take seconds."""
        if name not in self.checked:
            if name in ROUTES:
                assert self.context is not None
                self.checked[name] = check_route(name, self.context, self.gpu)
            elif name == CUDA:
                assert self.gpu is not None
                self.checked[name] = check_cuda(self.gpu)
            else:
                self.checked[name] = check_host(name)
        return self.checked[name]

    def find_providers(self) -> None:
        self.backends = *BACKENDS, *other_providers()
        if self.gpu is None:
            for name in (name for name in self.backends if "tensorrt" in name):
                self.checked[name] = self.checked[CUDA]

    def runs_on_cpu(self, wanted: str) -> bool:
        """Returns whether that choice of backend comes down to the CPU."""
        if wanted != AUTO:
            return wanted == CPU
        if self.check(CUDA).available:
            return False
        return not (self.check(WEBGPU).available and HostBackend(WEBGPU).is_gpu)

    def _require_backend(self, name: str) -> None:
        if name not in BACKENDS:
            self.find_providers()
        if name not in self.backends:
            raise InputError(f"There is no backend {name!r} here; use {', '.join(self.backends)}.")
        self._require(name, "backend")

    def _require(self, name: str, kind: str) -> None:
        outcome = self.check(name)
        if not outcome.available:
            raise UnavailableError(f"The {name} {kind} is unavailable: {outcome.reason}")

    def choose_route(self, wanted: str) -> tuple[str, str | None]:
        """Returns the route, and the reason if `auto` fell back."""
        if wanted == AUTO and not (fast := self.check(ZERO_COPY)).available:
            self._require(COPY, "route")
            return COPY, f"Using the copy route: {fast.reason}"
        name = ZERO_COPY if wanted == AUTO else wanted
        self._require(name, "route")
        return name, None

    def why_not_nvdec(self, source: Source) -> str | None:
        """Returns why NVDEC cannot decode the source, as far as is known without trying."""
        return source.why_not_nvdec or (None if self.gpu else self.checked[CUDA].reason)

    def choose_decoder(self, wanted: str, source: Source, backend: str) -> str | None:
        """Sets the source's decoder, and returns the reason if `auto` fell back.

        `auto` decodes where the model runs, which saves a copy.
        """
        is_best = wanted == AUTO and backend == CUDA and source.is_compressed_video
        if wanted != GPU_DECODER and not is_best:
            source.use_decoder(None)
            return None
        try:
            if reason := self.why_not_nvdec(source):
                raise UnavailableError(reason)
            source.use_decoder(self.gpu)
        except UnavailableError as error:
            if wanted != AUTO:
                raise UnavailableError(f"The gpu decoder is unavailable: {error}") from error
            return f"Decoding on the CPU: {error}"
        return None

    @contextmanager
    def backend(self, name: str, execution: Execution, progress: _Progress) -> Iterator[Backend]:
        """Opens a backend by itself, without an engine, for the length of the block."""
        self._require_backend(name)
        with ExitStack() as stack:
            if name == CUDA and self.gpu:
                stream = stack.enter_context(closing(Stream(self.gpu, Meter())))
                yield stack.enter_context(closing(CudaBackend(stream, execution, progress)))
            else:
                yield stack.enter_context(closing(HostBackend(name, execution, progress)))

    def open_engine(
        self,
        wanted: str,
        spec: ModelSpec | None,
        meter: Meter,
        execution: Execution,
        progress: _Progress,
        can_make_room: bool = False,
    ) -> tuple[Engine, str | None]:
        """Returns the engine, and the reason if `auto` fell back. Use `load_model` instead."""

        def engine_on(name: str) -> Engine:
            if name == CUDA and self.gpu:
                return CudaEngine(spec, self.gpu, meter, execution, progress)
            return HostEngine(spec, meter, HostBackend(name, execution, progress, meter))

        if wanted != AUTO:
            self._require_backend(wanted)
        try:
            if spec:
                spec.download(progress)
            if wanted == AUTO:
                return self._best(engine_on, can_make_room)
            return engine_on(wanted), None
        finally:
            progress(None)

    def _best(
        self, engine_on: Callable[[str], Engine], can_make_room: bool
    ) -> tuple[Engine, str | None]:
        reasons = []
        for name in (CUDA, WEBGPU):
            if not (outcome := self.check(name)).available:
                reasons += [outcome.reason] * (name == CUDA)  # a missing WebGPU is not reported
            elif name == CUDA or HostBackend(name).is_gpu:  # a software adapter is slower still
                try:
                    return engine_on(name), f"Using WebGPU: {reasons[0]}" if reasons else None
                except CancelledError:
                    raise
                except MaskscopeError as error:
                    if error.is_out_of_memory and can_make_room:
                        raise
                    reasons.append(str(error))
        self._require_backend(CPU)
        return engine_on(CPU), f"Using the CPU: {' '.join(reasons)}"

    def close(self) -> None:
        if self.gpu:
            self.gpu.close()
