"""What this machine can do, found by trying, and the choice of backend, route and decoder."""

from collections.abc import Callable

from maskscope.app.engine import CpuEngine, CudaEngine, Engine, Request
from maskscope.app.media.source import CPU_DECODER, GPU_DECODER, Source
from maskscope.interop.errors import Availability, MaskscopeError, UnavailableError
from maskscope.interop.gl import GlContext
from maskscope.interop.gpu import Gpu
from maskscope.interop.meter import Meter
from maskscope.models.backend_check import CPU, CUDA, check_cpu, check_cuda
from maskscope.models.sam2 import hub
from maskscope.models.sam2.request import SamRequest
from maskscope.render.route_check import COPY, ZERO_COPY, check_route

AUTO = "auto"
BACKENDS = (CUDA, CPU)
ROUTES = (ZERO_COPY, COPY)
DECODERS = (GPU_DECODER, CPU_DECODER)


class Machine:
    """Made and closed on the GL thread, which also asks about routes. Each check runs once."""

    def __init__(self, context: GlContext | None) -> None:
        self.context = context
        self.checked: dict[str, Availability] = {}
        self.gpu: Gpu | None = None
        try:
            self.gpu = Gpu(context)
        except MaskscopeError as error:
            self.checked[CUDA] = self.checked[ZERO_COPY] = Availability(False, str(error))

    def check(self, name: str) -> Availability:
        """A backend's check can take seconds."""
        if name not in self.checked:
            if name in ROUTES:
                assert self.context is not None
                self.checked[name] = check_route(name, self.context, self.gpu)
            elif name == CUDA:
                assert self.gpu is not None
                self.checked[name] = check_cuda(self.gpu)
            else:
                self.checked[name] = check_cpu()
        return self.checked[name]

    def _require(self, name: str, kind: str) -> None:
        outcome = self.check(name)
        if not outcome.available:
            raise UnavailableError(f"The {name} {kind} is unavailable: {outcome.reason}")

    def choose_route(self, wanted: str) -> tuple[str, str | None]:
        """The route, and the reason if `auto` fell back."""
        if wanted == AUTO and not (fast := self.check(ZERO_COPY)).available:
            self._require(COPY, "route")
            return COPY, f"Using the copy route: {fast.reason}"
        name = ZERO_COPY if wanted == AUTO else wanted
        self._require(name, "route")
        return name, None

    def why_not_nvdec(self, source: Source) -> str | None:
        """As far as is known without trying."""
        return source.why_not_nvdec or (None if self.gpu else self.checked[CUDA].reason)

    def choose_decoder(self, wanted: str, source: Source, backend: str) -> str | None:
        """The reason if `auto` fell back. That decodes where the model runs, to save a copy."""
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

    def load(
        self, wanted: str, request: Request, meter: Meter, progress: Callable[[str | None], None]
    ) -> tuple[Engine, str | None]:
        """The engine, and the reason if `auto` fell back. `progress` gets None at its end."""
        fallback = None
        if wanted == CUDA:
            self._require(CUDA, "backend")
        if isinstance(request, SamRequest):
            try:
                hub.fetch(request, progress)
            finally:
                progress(None)
        if wanted != CPU:
            try:
                if not (fast := self.check(CUDA)).available:
                    raise UnavailableError(fast.reason)
                assert self.gpu is not None
                return CudaEngine(request, self.gpu, meter), None
            except MaskscopeError as error:
                if wanted == CUDA:
                    raise
                fallback = f"Using the CPU: {error}"
        self._require(CPU, "backend")
        return CpuEngine(request, meter), fallback

    def close(self) -> None:
        if self.gpu:
            self.gpu.close()
