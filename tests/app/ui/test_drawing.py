"""Drawing and editing tracks in the real window, and what the project and its export then hold."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from maskscope.app.commands.shot import draw_window
from maskscope.app.options.common import Options
from maskscope.app.projects import range_edits
from maskscope.app.projects.drawing import Polygon, Stroke
from maskscope.app.projects.frame_ids import ids_on
from maskscope.render.palette import colour_of
from support.desktop import viewer
from support.projects import open_project, write_project
from support.running import eventually, pixels, succeed
from support.sessions import running, settle
from support.videos import write_video

FRAMES, SIZE = 8, (128, 64)  # on frame 1, the bars cover the columns 4 to 19 and 68 to 83
ROUTES = ["copy", pytest.param("zero-copy", marks=pytest.mark.gpu)]


@pytest.fixture
def project(tmp_path, tiny):
    video = write_video(tmp_path / "v.mp4", FRAMES, SIZE)
    return write_project(tmp_path / "p.maskscope", video, tiny, FRAMES)


@pytest.fixture(params=ROUTES)
def window(display, project, request):
    if request.param == "zero-copy":
        request.getfixturevalue("gpu")
    backend = "cpu" if request.param == "copy" else "cuda"
    how = "--opacity=1", "--backend", backend, "--display", request.param
    with viewer(display, project, *how) as opened:
        opened.wait_for_picture((12, 40), colour_of(1))
        opened.press("Tab")
        yield opened


def at(window, x, y):
    return window.on_picture(x + 0.5, y + 0.5)


def stored_ids(project, frame):
    with closing(open_project(project)) as document:
        return ids_on(document.editor.annotations, frame, SIZE)


def wait_for_rows(project, query, expected):
    def rows():
        with closing(sqlite3.connect(project)) as db:
            tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master")]
            is_there = query.split("FROM ")[1].split()[0] in tables
            return db.execute(query).fetchall() if is_there else []

    eventually(lambda: rows() == expected, f"{expected} for {query}")


def choose(window, *items):
    window.click("Edit")
    for item in items:
        window.click(window.rect(item))  # once it is open, a submenu takes its item's name
    window.wait_until_gone("edit menu")


def test_brush_eraser_and_polygon_change_exactly_their_pixels(window, project, tmp_path):
    expected = stored_ids(project, 1)
    window.press("k", *["bracketleft"] * 8)
    window.drag(at(window, 30, 30), at(window, 75, 30))
    window.press("r", *["bracketleft"] * 5)
    window.click(at(window, 12, 50))
    window.press("j")
    for corner in ((40, 40), (60, 40), (90, 5), None, (60, 60), (40, 60)):
        window.click(window.on_picture(*corner)) if corner else window.press("BackSpace")
    window.press("Return")
    window.wait_for_picture((50, 50), colour_of(1))
    assert window.close() == 0
    expected[30, 30:76], expected[49:52, 11:14], expected[40:60, 40:60] = 1, 0, 1
    succeed(
        "export", project, "--start=1", "--frames=1", "--masks", tmp_path / "m", "--backend=cpu"
    )
    assert np.array_equal(pixels(tmp_path / "m" / "00001.png"), expected)


def test_the_menu_ends_swaps_splits_merges_and_locks_tracks(window, project):
    ranges = "SELECT object, kind, first, last FROM ranges ORDER BY 1, 2"
    choose(window, "Swap from here with", "other 2")
    window.wait_for_picture((12, 40), colour_of(2))
    choose(window, "Split here")
    window.wait_for_picture((76, 40), colour_of(3))
    choose(window, "Merge with", "other 3")
    window.wait_for_picture((76, 40), colour_of(1))
    choose(window, "Lock")
    wait_for_rows(project, ranges, [(0, "locked", 0, 7), (0, "reviewed", 0, 7)])
    choose(window, "Unlock")
    window.press("a")
    wait_for_rows(project, ranges, [(0, "absent", 1, None), (0, "reviewed", 0, 0)])
    window.press(*["ctrl+z"] * 6)
    window.wait_for_picture((12, 40), colour_of(1))
    wait_for_rows(project, "PRAGMA user_version -- FROM facts", [(1,)])


def test_a_point_is_moved_by_a_drag_and_removed_by_a_click(window, project):
    points = "SELECT points FROM prompts WHERE frame = 1"
    window.click(at(window, 10, 40))
    wait_for_rows(project, points, [("[[10, 40, true]]",)])
    window.drag(at(window, 10, 40), at(window, 14, 20))
    wait_for_rows(project, points, [("[[14, 20, true]]",)])
    window.click(at(window, 14, 20))
    wait_for_rows(project, points, [])


def test_strokes_that_wait_build_on_each_other(context, project):
    with running(context, settings=Options(str(project), backend="cpu").settings()) as session:
        tracking, picture = session.player.tracking, session.player.display.picture
        for x in (30.5, 40.5, 50.5):
            tracking.draw(picture, Stroke([(x, 9.5)], 1))
        settle(session)
        assert [tracked.id for tracked in tracking.editor.objects] == [1, 2, 3]
        assert session.player.display.counts.pixels[3] == 3


def test_the_window_with_drawn_absent_and_locked_frames(context, project, match_reference):
    with running(context, settings=Options(str(project), backend="cpu").settings()) as session:
        tracking, picture = session.player.tracking, session.player.display.picture
        editor = tracking.editor
        tracking.apply(lambda: range_edits.lock(editor.annotations, editor.objects[1:], range(3)))
        tracking.apply(lambda: range_edits.mark_absent(editor.objects[1], range(5, FRAMES)))
        editor.select(editor.objects[0])
        tracking.draw(picture, Polygon([(15, 10), (75, 30), (15, 50)]))
        settle(session)
        session.meter.reset()
        match_reference("window-drawn", draw_window(session))
