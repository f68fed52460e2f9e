"""The status line, which always shows the backend, display route, decoder and frame time."""

from imgui_bundle import imgui

from maskscope.app.runtime.messages import CTRL
from maskscope.app.session.open_documents import LIVE
from maskscope.app.session.session import Session
from maskscope.app.ui import names, theme, widgets
from maskscope.app.ui.profiler import frame_time
from maskscope.interop.profiling.meter import Report
from maskscope.models.backends.backend import CUDA, WEBGPU
from maskscope.models.sam2.focus import EXACT


def draw(session: Session, report: Report, zoom: float) -> None:
    backend, route = session.runtime.runs_on, session.player.display.route
    where = backend and names.of_choice(backend.name)
    if backend and backend.name in (CUDA, WEBGPU):
        where = f"{where} on {backend.device.removeprefix('the ')}"
    _field("Backend", where or "starting", _why_not(session, "cuda"))
    _field("Route", names.of_choice(route), _why_not(session, "zero-copy"))
    source = session.player.position.source
    _field(
        "Decoder",
        session.runtime.decoder.upper(),
        (source and session.runtime.machine.why_not_nvdec(source)) or "",
    )
    if (model := session.runtime.model) and model.attention:
        _field("Attention", *_attention(model.attention, report.exact_share))
    _field("Frame", frame_time(report), "The mean time that the last frames took, shown or not")
    _field("Zoom", f"{zoom:.0%}", f"Wheel to zoom, middle or {CTRL} drag to pan, F to fit")
    _field("Work", *_where_saved(session))
    widgets.text_right("? for keys", theme.DIM)


def _attention(name: str, exact_share: float | None) -> tuple[str, str]:
    if name == EXACT or exact_share is None:
        return name, "How the tracker reads its memory"
    hint = "Of the masks tracked with this setup, those that followed a doubtful frame or a jump"
    return f"{name}, {exact_share:.0%} exact", hint


def _where_saved(session: Session) -> tuple[str, str]:
    documents, document = session.documents, session.documents.current
    if document.save_error or documents.is_live:
        return "not saved", document.save_error or LIVE
    if document.path is None:
        return "no project", f"{CTRL} S saves one."
    if documents.is_named(document):
        return widgets.fitted(
            document.path.stem, widgets.em(9)
        ), f"Saved as it goes: {document.path}"
    return "draft", f"It is offered at the next start. {CTRL} S saves it as a project."


def _why_not(session: Session, name: str) -> str:
    outcome = session.runtime.machine.checked.get(name)
    return (
        f"No {names.of_choice(name)}: {outcome.reason}" if outcome and not outcome.available else ""
    )


def _field(label: str, value: str, hint: str) -> None:
    imgui.begin_group()
    widgets.text(label, theme.DIM)
    imgui.same_line()
    widgets.text(value)
    imgui.end_group()
    widgets.tooltip(hint)
    imgui.same_line(0, widgets.em(1.4))
