"""The window's session, without a display."""

import threading
from contextlib import ExitStack, closing, contextmanager

from maskscope.app.commands import shot
from maskscope.app.commands.startup import first_document, first_truth, open_inputs
from maskscope.app.options.settings import Settings
from maskscope.app.runtime.machine import Machine
from maskscope.app.session.session import Session
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import Availability
from support.running import eventually


@contextmanager
def running(
    context, playing=False, hides_webgpu=True, home=None, settings=None, paced=False, **options
):
    """Unless it is `paced`, time is frozen, so that a screenshot is the same on every run."""
    settings = settings or Settings(**options)
    with ExitStack() as stack:
        machine = stack.enter_context(closing(Machine(context)))
        if hides_webgpu:
            machine.checked["webgpu"] = Availability(False, "Hidden.")
        session = Session(
            machine,
            Meter() if paced else Meter(now=lambda: 0.0),
            settings,
            lambda: None,
            paced,
            home,
        )
        stack.callback(session.close)
        source, first = open_inputs(settings, ExitStack(), lambda: context, is_interactive=True)
        document = first_document(settings, source, first, home)
        document.origin.take_fingerprint()
        session.start(source, first, document, first_truth(settings, source), playing)
        finish_jobs(session) if playing else settle(session)
        yield session


def settle(session):
    shot.settle(session, threading.Event())


def finish_jobs(session):
    eventually(lambda: (session.update(), not session.busy)[1])


def wait_for_progress(session, frames=1):
    """Of its export. One that ends before that fails the test with its own reason."""
    progress = session.exports.progress
    eventually(lambda: progress.done >= frames or progress.outcome, "some progress")
    assert progress.done >= frames, progress.outcome
