"""The Speed tab: backend, display route, decoder and pace, and the profiler."""

from collections.abc import Callable
from typing import NamedTuple

from imgui_bundle import icons_fontawesome_6 as icons
from imgui_bundle import imgui

from maskscope.app.runtime.machine import BACKENDS, DECODERS, ROUTES
from maskscope.app.session.preferences import SavedFlag
from maskscope.app.session.session import Session
from maskscope.app.ui import names, source_panel, theme, widgets
from maskscope.app.ui.pages import Page, Pages
from maskscope.app.ui.profiler import Profiler
from maskscope.models.sam2.focus import EXACT

_DECODER_HINTS = ["NVDEC decodes, and the frames stay on the GPU", "The CPU decodes"]


class Choice(NamedTuple):
    """A setting with a few options, which both this tab and the status line offer."""

    labels: list[str]
    current: int | None
    hints: list[str]
    why_not: dict[int, str]
    choose: Callable[[int], None]


def _checked(
    session: Session, options: tuple[str, ...], current: str | None, choose: Callable[[str], None]
) -> Choice:
    outcomes = [session.runtime.machine.checked.get(option) for option in options]
    reasons = [outcome.reason if outcome else "Still being checked." for outcome in outcomes]
    why_not = {n: reasons[n] for n, o in enumerate(outcomes) if not (o and o.available)}
    labels = [names.of_choice(option) for option in options]
    on = options.index(current) if current in options else None
    return Choice(labels, on, reasons, why_not, lambda n: choose(options[n]))


def backends(session: Session) -> Choice:
    return _checked(session, BACKENDS, session.runtime.backend, session.runtime.choose_backend)


def routes(session: Session) -> Choice:
    return _checked(session, ROUTES, session.player.display.route, session.player.switch_route)


def decoders(session: Session) -> Choice:
    runtime, source = session.runtime, session.player.position.source
    refusal = runtime.machine.why_not_nvdec(source) if source else "There is no source yet."
    return Choice(
        ["GPU##decoder", "CPU##decoder"],
        DECODERS.index(runtime.decoder),
        _DECODER_HINTS,
        {0: refusal} if refusal else {},
        lambda n: runtime.choose_decoder(DECODERS[n]),
    )


def switch(choice: Choice, columns: int | None = None, share: float = 1.0) -> bool:
    """Draws the options as buttons, and returns whether another was chosen."""
    chosen = widgets.switch(*choice[:4], columns or len(choice.labels), share)
    if chosen is not None:
        choice.choose(chosen)
    return chosen is not None


def draw(session: Session, pages: Pages, profiler: Profiler, over_picture: SavedFlag) -> None:
    widgets.heading("Backend")
    switch(backends(session), share=0.87)
    imgui.same_line()
    hint = "What runs where, other providers, slicing, and comparing two backends (V)"
    if widgets.button(icons.ICON_FA_ELLIPSIS, hint, -1):
        pages.toggle(Page.BACKEND)
    widgets.label("Route")
    switch(routes(session))
    widgets.label("Decoder")
    switch(decoders(session))
    source_panel.pace(session)
    imgui.separator()
    hint = "Keeps it in sight whichever tab is open (P)"
    if (
        widgets.checkbox("Profiler over the picture", over_picture.is_on, hint)
        != over_picture.is_on
    ):
        over_picture.toggle()
    model, share = session.runtime.model, profiler.report.exact_share
    if model and model.attention and model.attention != EXACT and share is not None:
        imgui.same_line()
        widgets.text_right(f"{share:.0%} exact", theme.DIM)
        widgets.tooltip(
            "Of the masks tracked with focused attention, those that followed a doubtful frame "
            "or a jump"
        )
    if not over_picture.is_on:
        profiler.draw(imgui.get_content_region_avail().x)
