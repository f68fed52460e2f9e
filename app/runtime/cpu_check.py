"""Checks a newly loaded model against the CPU. The verdict is cached, so this runs once."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

from maskscope.app.runtime.engine import Engine
from maskscope.interop.system import heap
from maskscope.interop.system.errors import MaskscopeError
from maskscope.interop.system.files import read_cached_json, write_cached_json
from maskscope.models.backends import onnx_runtime
from maskscope.models.backends.backend import CPU
from maskscope.models.backends.host import HostBackend


class CpuCheck:
    """Compares a model's answer to a test pattern with the CPU's.

    Make it once the engine has been prepared. `run` takes a while, and any thread may `abort`.
    """

    def __init__(self, engine: Engine) -> None:
        self._trial_result, backend = engine.take_trial_result(), engine.runs_on
        self.is_needed = self._trial_result is not None and backend.name != CPU
        self._where = backend.fingerprint
        self._cpu = HostBackend() if self.is_needed else None
        self._is_aborted = False

    def run(self) -> list[str]:
        """Runs the check, or reads its cached verdict, and returns the warnings."""
        trial_result, self._trial_result = self._trial_result, None
        if trial_result is None or self._cpu is None:
            return list(trial_result.warnings) if trial_result else []
        key = repr((trial_result.key, self._where, onnx_runtime.version()))
        if (verdict := read_cached_json("checks", key)) is None:
            try:
                verdict = [] if self._is_aborted else trial_result.check_on_cpu(self._cpu)
            except MaskscopeError as error:
                verdict = [f"The model could not be checked against the CPU: {error}"]
            else:
                if not self._is_aborted:
                    write_cached_json("checks", key, verdict)
            heap.trim()
        return [] if self._is_aborted else [*trial_result.warnings, *verdict]

    def run_in_background(self, stack: ExitStack, warn: Callable[..., None]) -> "Future[None]":
        """Runs the check on a thread of its own. Closing the stack aborts it, and waits."""
        done = stack.enter_context(ThreadPoolExecutor(1, "check")).submit(lambda: warn(*self.run()))
        stack.callback(self.abort)
        return done

    def abort(self) -> None:
        self._is_aborted = True
        if self._cpu:
            self._cpu.abort()
