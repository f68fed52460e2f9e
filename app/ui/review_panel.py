"""The Review tab: how much is reviewed, and the doubtful stretches, the worst first."""

from imgui_bundle import ImVec2, imgui
from imgui_bundle import icons_fontawesome_6 as icons

from maskscope.app.session.player import Player
from maskscope.app.session.review import Review
from maskscope.app.ui import edit_menu, theme, widgets
from maskscope.models.tracking.doubts import describe, reasons_of
from maskscope.models.tracking.prompts import TrackedObject
from maskscope.models.tracking.spans import describe_frames
from maskscope.models.tracking.stretches import Stretch


class ReviewPanel:
    def __init__(self) -> None:
        self._revealed: Stretch | None = None

    def draw(self, player: Player) -> None:
        widgets.heading("Reviewed")
        if not (player.tracking and player.tracking.editor.objects and player.length):
            words = "Track objects through a file with SAM 2.1, and check their masks here."
            widgets.text(words, theme.DIM, wrap_at=0)
            return
        review = player.review
        stretches, current = review.stretches, review.current
        _progress(review, player.length, player.frames)
        widgets.heading(f"Doubtful stretches: {len(stretches)}")
        _buttons(review, stretches, current)
        if picture := player.display.picture:
            imgui.same_line()
            edit_menu.draw(player, player.tracking, picture, -1)
        if pending := review.pending:
            words = f"Frames to track first: {pending}. Press T."
            widgets.text(words, theme.WARNING, wrap_at=0)
        elif not stretches and review.reviewed < player.length:
            words = "Not every error is found, so play the clip once before you mark it all."
            widgets.text(words, theme.DIM, wrap_at=0)
        if imgui.begin_child("stretches"):
            self._list(review, stretches, current)
        imgui.end_child()

    def _list(self, review: Review, stretches: list[Stretch], current: Stretch | None) -> None:
        height = 2 * imgui.get_text_line_height() + widgets.em(0.5)
        pitch, clipper = height + imgui.get_style().item_spacing.y, imgui.ListClipper()
        if current and current != self._revealed:
            top, room = stretches.index(current) * pitch, imgui.get_window_height()
            imgui.set_scroll_y(min(max(imgui.get_scroll_y(), top + pitch - room), top))
        self._revealed = current
        clipper.begin(len(stretches), pitch)
        while clipper.step():
            for n in range(clipper.display_start, clipper.display_end):
                stretch, at = stretches[n], imgui.get_cursor_screen_pos()
                width, is_on = imgui.get_content_region_avail().x, stretch == current
                if widgets.button(f"##stretch {n + 1}", "", width, is_on, height=height):
                    review.go_to(stretch)
                widgets.tooltip(describe(stretch.doubts).capitalize())
                if tracked := review.object_of(stretch):
                    _caption(stretch, tracked, at, width, is_on)


def _progress(review: Review, length: int, frames: range) -> None:
    count = review.reviewed
    imgui.push_style_color(imgui.Col_.plot_histogram, theme.FINE)
    imgui.progress_bar(count / length, ImVec2(-1, widgets.em(0.4)), "")
    imgui.pop_style_color()
    widgets.text(f"{count} of {length} frames, {100 * count // length}%")
    widgets.tooltip("A frame counts once every object on it is reviewed or absent")
    which, width = "in to out" if len(frames) < length else "all", widgets.share_of_row(2)
    hint = f"All objects on {describe_frames(frames)}, where they are up to date (Shift Enter)"
    if widgets.button(f"Mark {which}###Mark", hint, width):
        review.mark(frames)
    imgui.same_line()
    hint = f"All objects on {describe_frames(frames)}, but for what is locked"
    if widgets.button(f"Unmark {which}###Unmark", hint, width):
        review.unmark(frames)


def _buttons(review: Review, stretches: list[Stretch], current: Stretch | None) -> None:
    width, why_not = widgets.share_of_row(3), "" if stretches else "Nothing is doubtful."
    if widgets.button("Next", "Down the list (Shift D). D goes on in time", width, why_not=why_not):
        review.go_to_next(is_by_time=False)
    imgui.same_line()
    what = "this stretch" if current else "this frame"
    hint = f"Marks {what} as reviewed, and goes to the next (Enter)"
    if widgets.button(
        f"{icons.ICON_FA_CHECK} {'Fine' if current else 'Frame'}###Fine", hint, width
    ):
        review.accept()


def _caption(
    stretch: Stretch, tracked: TrackedObject, at: ImVec2, width: float, is_on: bool
) -> None:
    draw, em, line = imgui.get_window_draw_list(), widgets.em(), imgui.get_text_line_height()
    light, faint = (
        imgui.get_color_u32(c) for c in (theme.TEXT, theme.TEXT if is_on else theme.DIM)
    )
    left, top, right = at.x + 1.4 * em, at.y + 0.25 * em, at.x + width - 0.4 * em
    frames = describe_frames(stretch.frames)
    frames_at = right - imgui.calc_text_size(frames).x
    draw.add_circle_filled(
        (at.x + 0.7 * em, top + line / 2), 0.3 * em, theme.packed(tracked.colour)
    )
    draw.add_text((left, top), light, widgets.fitted(tracked.name, frames_at - left - 0.5 * em))
    draw.add_text((frames_at, top), faint, frames)
    draw.add_text((left, top + line), faint, _reasons(stretch.doubts, right - left))


def _reasons(doubts: int, width: float) -> str:
    """Names as many as fit, and counts the others."""
    reasons, count = reasons_of(doubts), 0
    while True:
        words = ", ".join(reasons[: len(reasons) - count]) + f" +{count}" * bool(count)
        if count + 1 == len(reasons) or imgui.calc_text_size(words).x <= width:
            return words
        count += 1
