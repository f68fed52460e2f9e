"""The timeline's zoom, and the shapes that a lane keeps."""

from unittest import mock

import numpy as np
import pytest

from maskscope.app.ui import lane, widgets
from maskscope.app.ui.timeline_axis import Axis, TimeWindow
from maskscope.models.tracking.prompts import Scene, TrackedObject


def test_zooming_keeps_the_frame_under_the_mouse_and_stays_within_the_clip():
    view = TimeWindow(100_000)
    view.zoom_by(100, 25_000)
    assert view.frames == range(24_750, 25_750)
    view.zoom_by(1e9, 25_000)
    assert (25_000 in view.frames, view.can_zoom_in) == (True, False)
    view.pan(1e9)
    assert view.frames.stop == 100_000
    view.reveal(7)
    assert 7 in view.frames
    view.set_length(5)
    assert (view.frames, view.is_zoomed) == (range(5), False)


@pytest.mark.parametrize("frames", [range(2), range(40), range(500, 100_000)])
def test_the_mouse_reaches_both_ends(frames):
    axis = Axis(frames, 150, 1000)
    assert [axis.frame_at(x) for x in (0, 150, 1149, 5000)] == [frames[n] for n in (0, 0, -1, -1)]


@pytest.fixture
def shapes_of(monkeypatch):
    """Draws a lane without a window, and gives its bars' left and right, by colour."""
    imgui = mock.Mock(get_color_u32=tuple)
    monkeypatch.setattr(lane, "imgui", imgui)
    monkeypatch.setattr(widgets, "em", lambda count=1: 15 * count)
    scene, tracked = Scene(), TrackedObject(0, 1, "a", (9, 9, 9), {})

    def draw(own, marks, changed, axis):
        bars = []
        imgui.get_window_draw_list().add_rect_filled = lambda a, b, ink: bars.append(
            (a.x, b.x, ink)
        )
        own.draw(scene, tracked, (marks, changed), axis, 0, 18)
        return bars

    return draw


@pytest.mark.parametrize("frames", [range(1000), range(300, 340), range(17, 930)])
def test_a_lane_that_follows_changes_equals_a_fresh_one(shapes_of, frames):
    random, marks, kept = np.random.default_rng(0), np.zeros(1000, np.uint8), lane.Lane()
    axis = Axis(frames, 10, 301)
    for _ in range(60):
        start = int(random.integers(1000))
        changed = range(start, min(start + int(random.choice([1, 2, 90])), 1000))
        marks[changed.start : changed.stop] = random.choice([0, 1, 3, 5])
        fresh = shapes_of(lane.Lane(), marks, range(0), axis)
        assert shapes_of(kept, marks, changed, axis) == fresh
    assert fresh


def test_a_kind_of_range_is_cut_to_the_view_and_one_frame_in_many_shows(shapes_of, monkeypatch):
    kind = lane.RangeKind("", None, 0, 1, ranges=lambda *_: [range(5), range(8, 12), range(19, 99)])
    marks = np.zeros(100_000, np.uint8)
    marks[99_999] = 1
    ((left, right, _),) = shapes_of(lane.Lane(), marks, range(0), Axis(range(100_000), 0, 300))
    assert (left, right) == (297, 300)
    monkeypatch.setattr(lane, "KINDS", [kind])
    bars = shapes_of(lane.Lane(), marks, range(0), Axis(range(10, 20), 0, 100))
    assert [bar[:2] for bar in bars] == [(0, 20), (90, 100)]
