"""Saves one styled frame, or the whole window, as a PNG. Neither needs a display."""

import threading
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from maskscope.app.commands.headless import open_headless
from maskscope.app.commands.startup import first_document, first_truth, lazy_context, open_inputs
from maskscope.app.exports.inputs import require_no_input
from maskscope.app.media.picture_writer import write_picture
from maskscope.app.options.settings import Settings
from maskscope.app.runtime.console import ProgressLine, print_messages
from maskscope.app.runtime.machine import Machine
from maskscope.app.runtime.output_problems import OutputProblems
from maskscope.app.runtime.styling import describe_unused
from maskscope.app.scoring.scorer import Scorer
from maskscope.app.session.session import Session
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.gl.window import offscreen_context
from maskscope.interop.profiling.meter import Meter, Traffic
from maskscope.interop.system.errors import InputError
from maskscope.render.gl_objects import Target
from maskscope.render.readback import Readback

if TYPE_CHECKING:
    from maskscope.app.ui.pages import Page

_REDRAWS = 3  # ImGui takes a few frames to settle its layout


def run(settings: Settings, out: Path, frame: int | None, ui: bool) -> None:
    if out.suffix.lower() != ".png" or out.is_dir():
        raise InputError(f"--out takes the name of a .png file, not {out}.")
    if not out.parent.is_dir():
        raise InputError(f"The folder {out.parent} does not exist; create it, or change --out.")
    require_no_input("--out", out, settings.files())
    if frame is not None and frame < settings.start:
        raise InputError(f"--frame {frame} lies before --start {settings.start}.")
    frame = settings.start if frame is None else frame
    if settings.needs_earlier_frames or settings.style().has_memory:
        if frame > settings.start:
            with ExitStack() as stack:  # check that the frame exists before tracking up to it
                open_inputs(
                    replace(settings, start=frame), stack, lazy_context(stack, offscreen_context)
                )
        settings = replace(settings, frames=frame - settings.start + 1)
    else:  # nothing is remembered from frame to frame, so the frames before need not run
        settings = replace(settings, start=frame, frames=1)
    write_picture(out, _window(settings) if ui else _frame(settings))
    print(out)


def _frame(settings: Settings) -> HostArray:
    with (
        open_headless(settings, drawing=True) as headless,
        closing(Readback(headless.machine.gpu, headless.meter, Traffic.EXPORT)) as readback,
    ):
        display, last = headless.display, settings.start + (settings.frames or 1) - 1
        assert display is not None
        if headless.truth and last not in headless.truth.files:
            raise InputError(
                f"Frame {last} has no label picture in {headless.truth.request.folder}."
            )
        with closing(headless.results("Frames", settings.frames)) as results:
            for result in results:
                if headless.truth and result.picture.index == last:
                    for each in result.sides:
                        (scorer := Scorer(headless.truth)).add(each, readback, headless.objects)
                        print_messages(*scorer.notes)
                style = headless.present(result)
                if style.has_memory:
                    display.draw(style)
        if reason := display.content.why_not_view(headless.style.view):
            raise InputError(f"{reason} Drop --view {headless.style.view}.")
        display.draw(style)
        display.finish()
        print_messages(*describe_unused(display, style))
        print_messages(*OutputProblems().note(display.counts, result.layer, result.picture.index))
        return display.read()


def _window(settings: Settings) -> HostArray:
    with ExitStack() as stack:
        offscreen = lazy_context(stack, offscreen_context)
        source, first = open_inputs(settings, stack, offscreen)
        document = stack.enter_context(closing(first_document(settings, source, first)))
        context = offscreen()
        machine = stack.enter_context(closing(Machine(context)))
        woken = threading.Event()
        session = Session(machine, Meter(), settings, woken.set, paced=False)
        stack.callback(session.close)
        session.player.pipeline.looping = True  # as in the window; `frames` ends it all the same
        session.start(source, first, document, first_truth(settings, source), settings.frames != 1)
        settle(session, woken)
        if session.player.error:
            raise session.player.error
        print_messages(
            *session.warnings,
            *(message.text for message in session.messages),
        )
        return draw_window(session)


def settle(session: Session, woken: threading.Event) -> None:
    """Runs a session until it has nothing left to do."""
    progress = ProgressLine()
    while True:
        woken.clear()
        session.update()
        progress(session.jobs.progress)
        session.player.after_swap()
        if session.player.position.finished and not (
            session.busy or session.look.background.is_busy
        ):
            session.player.display.finish()
            return
        woken.wait(0.05)


def draw_window(session: Session, page: "Page | None" = None, tab: str | None = None) -> HostArray:
    from imgui_bundle import ImVec2, imgui

    from maskscope.app.ui.screen import SIZE, Screen

    context = session.player.display.textures.context
    with closing(Screen(session)) as screen, closing(Target(context)) as target:
        screen.pages.tab = tab or screen.pages.tab
        screen.pages.current = page or screen.pages.current
        imgui.get_io().display_size = ImVec2(*SIZE)
        for _ in range(_REDRAWS):
            screen.draw(target=target)
            session.player.display.finish()
        rgba = target.read()[::-1].copy()
    rgba[..., 3] = 255
    return rgba
