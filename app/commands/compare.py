"""Runs one frame on two backends, and says whether they agree. Needs neither a display nor GL."""

import json
from contextlib import ExitStack, closing
from dataclasses import asdict

from maskscope.app.commands.startup import first_document, lazy_context, open_inputs
from maskscope.app.options.settings import Settings
from maskscope.app.runtime.comparing import run_comparison
from maskscope.app.runtime.console import ProgressLine, print_messages
from maskscope.app.runtime.machine import Machine
from maskscope.interop.gl.window import offscreen_context
from maskscope.interop.system.errors import InputError
from maskscope.models.backends.host import canonical_backend


def run(settings: Settings, backends: str, as_json: bool) -> bool:
    """Prints the comparison, and returns whether the backends agree."""
    names, spec = [canonical_backend(name.strip()) for name in backends.split(",")], settings.model
    if len(names) != 2 or len({*names, "", "auto"}) != 4:
        raise InputError(f"--backends takes two, such as cuda,cpu; not {backends!r}.")
    if spec is None:
        raise InputError("There is nothing to compare without a model; give one with --model.")
    spec.check_comparable()
    if settings.companions or settings.everything:
        print_messages(
            f"Only {spec.name} is compared; --detector, --beside and --everything are left out."
        )
    with ExitStack() as stack:
        source, picture = open_inputs(settings, stack, lazy_context(stack, offscreen_context))
        document = stack.enter_context(closing(first_document(settings, source, picture)))
        prompt = document.editor.anchor_on(picture.index)
        machine = stack.enter_context(closing(Machine(None)))
        how = settings.execution, ProgressLine()
        outcome = run_comparison(machine, names, spec, picture, prompt, *how)
    found = outcome.comparison
    print_messages(*found.notes)
    figures = {
        "backends": found.backends,
        "agree": found.agree,
        "label_agreement": outcome.label_agreement,
        "max_difference": found.max_difference,
        "first_differing_node": found.node._asdict() if found.node else None,
        "tolerance": found.tolerance,
        "outputs": [asdict(output) for output in found.outputs],
    }
    rows = [f"{'yes' if output.agree else 'NO':<5}{output}" for output in found.outputs]
    print(json.dumps(figures, indent=2) if as_json else "\n".join([*outcome.sentences, "", *rows]))
    return found.agree
