"""A detector's part of the side panel: the threshold, and the classes with what was found."""

from collections import Counter
from collections.abc import Sequence

from imgui_bundle import ImVec2, imgui

from maskscope.app.session.session import Session
from maskscope.app.ui import names, theme, widgets
from maskscope.interop.frames.detection_table import MAX_DETECTIONS, Found
from maskscope.models.onnx.description import Description


def _threshold_slider(threshold: float, why_not: str = "") -> float | None:
    """Returns the new threshold, if the user has moved it."""
    imgui.align_text_to_frame_padding()
    widgets.text(f"Threshold {threshold:.2f}")
    imgui.same_line(widgets.em(7.6))
    imgui.set_next_item_width(-1)
    imgui.begin_disabled(bool(why_not))
    changed, value = imgui.slider_float(
        "##threshold", threshold, 0, 1, "", imgui.SliderFlags_.no_input
    )
    imgui.end_disabled()
    widgets.tooltip(why_not or "The score above which a detection counts, also in exports")
    return round(value, 2) if changed and round(value, 2) != threshold else None


class DetectionPanel:
    def __init__(self) -> None:
        self._lists_all = False
        self._seen: set[int] = set()  # they stay listed, or a filter could not be widened
        self._seen_by: object = None

    def draw(self, session: Session, model: Description, found: Found | None) -> None:
        counts = Counter(each.class_id for each in found.detections) if found else Counter[int]()
        widgets.heading(f"Detections: {counts.total()}")
        problems = [f"Only the best {MAX_DETECTIONS} are kept, which is the limit."]
        problems *= bool(found and found.is_cut)
        if found and found.non_finite:
            problems.append(f"{found.non_finite:,} boxes are NaN or infinite, and are left out.")
        self._choices(session, model, counts, problems)

    def draw_for_tracks(self, session: Session, model: Description, categories: list[str]) -> None:
        """Counts the tracks of each class, in place of the detections."""
        known = (model.names.index(name) for name in categories if name in model.names)
        self._choices(session, model, Counter(known))

    def _choices(
        self,
        session: Session,
        model: Description,
        counts: Counter[int],
        problems: Sequence[str] = (),
    ) -> None:
        editor, how = session.runtime.onnx_editor, model.selection
        assert how is not None
        if (threshold := _threshold_slider(how.threshold, editor.why_not)) is not None:
            editor.change(threshold=threshold)
        for problem in problems:  # below the slider, which must not move while it is dragged
            widgets.text(problem, theme.WARNING, 0)
        if self._seen_by != model.class_set:
            self._seen, self._seen_by = set(), model.class_set
        wanted = how.wanted or frozenset()
        self._seen |= {n for n in (*counts, *wanted) if n < how.classes}
        self._lists_all = widgets.checkbox("List all classes", self._lists_all)
        imgui.same_line()
        unfiltered = "" if wanted else "Tick classes to keep only those."
        if widgets.button("Keep all", "Drop the filter", -1, why_not=unfiltered):
            editor.change(classes=())
        named = {n for n, name in enumerate(model.names) if name}
        every = named or range((model.output.detector and model.output.detector.classes) or 0)
        listed = sorted(self._seen.union(every if self._lists_all else ()))
        clipper = imgui.ListClipper()
        clipper.begin(len(listed))
        while clipper.step():
            for number in listed[clipper.display_start : clipper.display_end]:
                if _row(model, number, counts[number], number in wanted):
                    editor.change(classes=tuple(map(str, sorted(wanted ^ {number}))))


def _row(model: Description, number: int, count: int, is_ticked: bool) -> bool:
    """Returns whether it was clicked."""
    name, colour = names.of_class(model.names, number)
    hint = f"{name} (class {number}). Tick classes to keep only those."
    is_clicked = widgets.checkbox(f"##class {number}", is_ticked, hint) != is_ticked
    imgui.same_line()
    square = ImVec2(widgets.em(0.5), imgui.get_frame_height())
    flags = imgui.ColorEditFlags_.no_tooltip | imgui.ColorEditFlags_.no_drag_drop
    imgui.color_button(f"##colour {number}", theme.of_rgb(colour), flags, square)
    imgui.same_line()
    room = imgui.get_content_region_avail().x - widgets.em(2.5)
    widgets.text(widgets.fitted(name, room), theme.TEXT if count else theme.DIM)
    imgui.same_line()
    widgets.text_right(str(count), theme.TEXT if count else theme.DIM)
    return is_clicked
