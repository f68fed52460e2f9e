import pytest

from maskscope.app.runtime.progress import Progress
from maskscope.app.ui.notices import progress_text
from maskscope.app.ui.redraw_timer import RedrawTimer


@pytest.mark.parametrize(
    ("is_software", "cost", "has_input", "interval"),
    [
        (False, 0.002, False, 1 / 60),
        (False, 0.05, False, 1 / 40),
        (True, 0.03, False, 0.18),
        (True, 0.2, False, 0.5),
        (True, 0.2, True, 1 / 60),
    ],
)
def test_redraws_yield_to_the_work_but_not_while_the_user_acts(
    is_software, cost, has_input, interval
):
    timer = RedrawTimer(is_software, 60)
    timer.note_redraw(100, cost)
    assert timer.next_due(has_input, is_visible=True) == pytest.approx(100 + interval)


def test_progress_gives_the_rate_and_the_time_left():
    progress = Progress("Tracking", now=iter([10, 12, 13]).__next__)
    progress.advance("Tracking", 0, 9000)
    assert progress_text(progress) == "0 of 9000"
    progress.advance("Tracking", 200, 9000)
    assert progress_text(progress) == "200 of 9000, 100 FPS, 1:28 left"
