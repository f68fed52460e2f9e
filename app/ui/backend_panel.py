"""The side panel's page on the backend: what runs where, slicing, and comparing two backends."""

from imgui_bundle import ImVec2, imgui

from maskscope.app.runtime.jobs import MODELS
from maskscope.app.runtime.machine import BACKENDS
from maskscope.app.session.runtime_controller import SLICING
from maskscope.app.session.session import Session
from maskscope.app.ui import names, speed_panel, theme, widgets
from maskscope.app.ui.comparison_view import ComparisonView
from maskscope.models.backends.backend import CPU, Backend
from maskscope.models.backends.cut_points import SLOW_MS, Slices

_NODES_SHOWN = 5
_BUDGETS_MS = 0.2, 1000.0
_MODES = {
    "Auto": f"Slices only a model that takes a GPU more than {SLOW_MS:.0f} ms",
    "Off": "Every model runs whole",
    "Budget": "Cuts the model into pieces that each take no longer than this",
}


class BackendPanel:
    def __init__(self) -> None:
        self._budget_ms = 10.0
        self._is_dragging = False
        self._pair: list[str] = []

    def draw(self, session: Session, view: ComparisonView) -> None:
        widgets.heading("Backend")
        speed_panel.switch(speed_panel.backends(session))
        _other_providers(session)
        if (backend := session.runtime.runs_on) and session.runtime.model:
            _placement(session, backend)
            self._slicing(session, backend)
            self._compare(session, view)

    def _slicing(self, session: Session, backend: Backend) -> None:
        widgets.heading("Slicing")
        runtime, budget = session.runtime, session.runtime.execution.budget_ms
        why_not = dict.fromkeys(range(3), "A model is loading." * runtime.is_busy)
        current = 0 if budget is None else 2 if budget else 1
        chosen = widgets.switch(list(_MODES), current, list(_MODES.values()), why_not, 3)
        if chosen is not None:
            runtime.choose_budget((None, 0.0, self._budget_ms)[chosen])
        if (job := session.jobs.first_of(MODELS)) and job.label == SLICING:
            if widgets.button("Cancel", "The model goes on as it runs now.", -1):
                session.jobs.cancel(job)
        elif budget:
            if not (self._is_dragging or runtime.is_busy):
                self._budget_ms = budget
            imgui.set_next_item_width(-1)
            flags = imgui.SliderFlags_.logarithmic | imgui.SliderFlags_.always_clamp
            _, self._budget_ms = imgui.slider_float(
                "##budget", self._budget_ms, *_BUDGETS_MS, "%.1f ms", flags
            )
            self._is_dragging = imgui.is_item_active()
            if imgui.is_item_deactivated_after_edit():
                runtime.choose_budget(self._budget_ms)
        for slices in list(backend.slices):
            _pieces(slices)
        if not backend.slices:
            widgets.text("It fits the budget whole." if budget else "It runs whole.", theme.DIM)

    def _compare(self, session: Session, view: ComparisonView) -> None:
        widgets.heading("Compare")
        checked, outcome = session.runtime.machine.checked, session.runtime.comparer.outcome
        usable = [
            name
            for name in session.runtime.machine.backends
            if name in checked and checked[name].available
        ]
        if len(usable) < 2:
            widgets.text("That takes two backends, and only one works here.", theme.DIM, 0)
            return
        if not self._pair:
            mine = session.runtime.backend
            self._pair = [mine if mine in usable and mine != CPU else usable[0], CPU]
        for side, label in enumerate(("Left", "Right")):
            options = {names.of_choice(name): name for name in usable}
            if chosen := widgets.combo(label, list(options), names.of_choice(self._pair[side]), ""):
                self._pair[side] = options[chosen]
        why_not = (
            "Choose two backends." * (self._pair[0] == self._pair[1])
            or "It is busy." * session.runtime.is_busy
        )
        if outcome is None:
            hint = "Pauses, and runs this frame on both"
            if widgets.button("Compare this frame", hint, -1, why_not=why_not):
                session.compare(tuple(self._pair))
            return
        if widgets.button("Close the comparison", "Back to the running model", -1):
            session.runtime.comparer.outcome = None
        view.draw_controls()
        verdict, *rest = outcome.sentences
        widgets.text(verdict, theme.BRIGHT if outcome.comparison.agree else theme.ALARM, 0)
        for line in rest:
            widgets.text(line, wrap_at=0)
        for output in outcome.comparison.outputs:
            widgets.text(f"{output}.", theme.DIM if output.agree else theme.WARNING, 0)


def _other_providers(session: Session) -> None:
    """Draws a button for each other provider. Checking one can be slow, so it waits for a click."""
    for name in session.runtime.machine.backends[len(BACKENDS) :]:
        outcome, is_on = session.runtime.machine.checked.get(name), session.runtime.backend == name
        why_not = outcome.reason if outcome and not outcome.available else ""
        hint = outcome.reason if outcome else "This ONNX Runtime has it. A click tries it."
        if widgets.button(names.of_choice(name), hint, -1, is_on, why_not) and not is_on:
            session.runtime.choose_backend(name)


def _placement(session: Session, backend: Backend) -> None:
    widgets.heading("What runs where")
    runtime, nodes = session.runtime, backend.cpu_nodes
    if not nodes:
        widgets.text(f"All of the model runs on {backend.device}.", wrap_at=0)
    for note in runtime.notes:
        widgets.text(note, theme.WARNING, 0)
    if nodes:
        rows = min(len(nodes), _NODES_SHOWN) * imgui.get_text_line_height_with_spacing()
        imgui.begin_child("nodes", ImVec2(0, rows))
        clipper, room = imgui.ListClipper(), imgui.get_content_region_avail().x
        clipper.begin(len(nodes))
        while clipper.step():
            for node in nodes[clipper.display_start : clipper.display_end]:
                widgets.text(widgets.fitted(f"{node.op}  {node.name}", room), theme.DIM)
                widgets.tooltip(node.name)
        imgui.end_child()
    for warning in runtime.warnings or ():
        widgets.text(warning, theme.ALARM, 0)
    if backend.name != CPU and not runtime.warnings:
        state = "is being checked against" if runtime.warnings is None else "matched"
        widgets.text(f"Its answer to a test pattern {state} the CPU's.", theme.DIM, 0)


def _pieces(slices: Slices) -> None:
    """Draws a bar for each piece's time, and a line at the budget."""
    times, draw = slices.pieces_ms, imgui.get_window_draw_list()
    widgets.text(f"{slices.name}: {len(times)} pieces", wrap_at=0)
    at, size = (
        imgui.get_cursor_screen_pos(),
        ImVec2(imgui.get_content_region_avail().x, widgets.em(2.6)),
    )
    top, step = max(*times, slices.budget_ms) * 1.05, size.x / len(times)
    for n, milliseconds in enumerate(times):
        colour = theme.WARNING if milliseconds > 1.5 * slices.budget_ms else theme.BRIGHT
        low = at + ImVec2(n * step, size.y * (1 - milliseconds / top))
        draw.add_rect_filled(
            low, at + ImVec2((n + 0.85) * step, size.y), imgui.get_color_u32(colour)
        )
    line = at + ImVec2(0, size.y * (1 - slices.budget_ms / top))
    draw.add_line(line, line + ImVec2(size.x, 0), imgui.get_color_u32(theme.TEXT))
    imgui.dummy(size)
    pointed = min(max(int((imgui.get_io().mouse_pos.x - at.x) / step), 0), len(times) - 1)
    widgets.tooltip(f"Piece {pointed + 1}: {slices.nodes[pointed]} nodes, {times[pointed]:.2f} ms")
    widgets.text(slices.cost, theme.DIM, 0)
