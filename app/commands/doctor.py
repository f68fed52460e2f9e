"""Tries each backend and route, and gives the cause and the remedy of what fails."""

import json
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict

from maskscope.app.commands.startup import open_window
from maskscope.app.runtime.machine import ROUTES, Machine
from maskscope.interop.cuda.gpu import tensor_core_warning
from maskscope.interop.gl.context import GlContext
from maskscope.interop.gl.window import offscreen_context
from maskscope.interop.system.errors import Availability, MaskscopeError
from maskscope.models.backends.packages import cudnn_conflict, runtime_conflict


def _run_checks(use_prime: bool) -> tuple[dict[str, Availability], str | None]:
    """Returns the outcome of each check, and a warning about the GPU."""
    found: dict[str, Availability] = {}
    with ExitStack() as stack:
        # The routes are tried where the viewer would use them: in a window, if one opens.
        context: GlContext | None = None
        try:
            context = open_window((64, 64), use_prime)
            found["window"] = Availability(True, f"A window opens on {context.renderer}.")
        except MaskscopeError as error:
            found["window"] = Availability(False, str(error))
            try:
                context = offscreen_context()
            except MaskscopeError as no_gl:
                found |= dict.fromkeys(ROUTES, Availability(False, str(no_gl)))
        if context:
            stack.callback(context.close)
        machine = stack.enter_context(closing(Machine(context)))
        with suppress(MaskscopeError):  # the CPU's check says why
            machine.find_providers()
        for name in (*machine.backends, *ROUTES):
            found[name] = found.get(name) or machine.check(name)
        gpu = machine.gpu
        return found, tensor_core_warning(gpu.name, gpu.architecture) if gpu else None


def run(as_json: bool, use_prime: bool) -> None:
    found, about_gpu = _run_checks(use_prime)
    backends = [name for name in found if name not in (*ROUTES, "window")]
    warnings = {"packages": runtime_conflict(), "cuDNN": cudnn_conflict(), "GPU": about_gpu}
    warnings = {title: warning for title, warning in warnings.items() if warning}
    if as_json:
        report = {
            "backends": {name: asdict(found[name]) for name in backends},
            **{name.replace("-", "_"): asdict(found[name]) for name in (*ROUTES, "window")},
            "warnings": list(warnings.values()),
        }
        print(json.dumps(report, indent=2))
        return
    titles = {name: f"{name} backend" for name in backends}
    titles |= {name: f"{name} route" for name in ROUTES} | {"window": "window"}
    for name, title in titles.items():
        print(f"{'yes' if found[name].available else 'NO':<5}{title:<18}{found[name].reason}")
    for title, warning in warnings.items():
        print(f"{'!':<5}{title:<18}{warning}")
