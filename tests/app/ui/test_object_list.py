"""The real window with 128 objects."""

import sqlite3
from contextlib import closing

import pytest

from maskscope.render.palette import colour_of
from support import crowd
from support.desktop import viewer
from support.running import eventually

ACCENT = 0x2F, 0x74, 0xC0
WHEEL_DOWN = 5


@pytest.fixture
def project(tmp_path, tiny):
    return crowd.write_project(tmp_path, tiny, doubtful=range(3, 11))


@pytest.fixture
def window(display, project):
    with viewer(display, project, "--opacity=1", "--backend=cpu") as opened:
        x, y = crowd.centre(20)
        opened.wait_for_picture((x + 9, y), colour_of(20))
        yield opened


def row(number):
    return f"{number - 1}/name"


def rows_in_view(window):
    return [number for number in crowd.IDS if window.has(row(number))]


def wait_for_selection(window, number):
    window.move_aside()
    window.wait_for_colour(row(number), ACCENT)


def stored(project, query):
    with closing(sqlite3.connect(project)) as db:
        return db.execute(query).fetchall()


def test_the_list_follows_the_selection_and_leaves_the_rest_of_the_panel(window):
    before = window.rect("Export"), window.rect("New")
    window.press("shift+Tab")
    wait_for_selection(window, 128)
    assert not window.has(row(1))
    window.press("Tab", "Tab")
    wait_for_selection(window, 1)
    window.click(row(2))
    wait_for_selection(window, 2)
    window.click("New")  # the panel has the focus, but Tab must not go into a text field
    window.press("Tab")
    wait_for_selection(window, 1)
    window.press(*["Tab"] * 19)
    wait_for_selection(window, 20)
    assert rows_in_view(window)[-1] == 20
    assert (window.rect("Export"), window.rect("New")) == before


def test_the_list_and_the_lanes_scroll_away_from_the_selection(window):
    window.click(row(1))
    wait_for_selection(window, 1)
    assert len(rows_in_view(window)) >= 12
    for _ in range(5):
        window.click("objects", WHEEL_DOWN)
        window.click("lane list", WHEEL_DOWN, across=0.05)
    window.wait_until_gone(row(1))
    window.wait_until_gone("lane 1")
    window.click("lane 12")
    wait_for_selection(window, 12)
    window.press("n", "shift+Tab")
    window.rect("lane 128")


def test_a_low_window_scrolls_to_the_selection_too(window):
    window.resize(900, 500)
    window.rect("New")
    window.press("shift+Tab")
    wait_for_selection(window, 128)
    window.rect("Category")


def test_the_last_object_is_edited_and_a_129th_is_refused(window, project):
    window.click(window.on_picture(3, 3))
    window.rect("At most 128 objects can be tracked; remove one first.")
    window.press("shift+Tab")
    window.click("Category")
    window.type("disc")
    window.press("Return")
    query = "SELECT id FROM objects WHERE category = 'disc'"
    eventually(lambda: stored(project, query) == [(128,)], "the category")
    window.click("127/icon:xmark")
    window.rect("OBJECTS, 127 OF 128")
    window.press("ctrl+z")
    wait_for_selection(window, 128)


def test_tooltips_name_an_object_and_those_that_are_doubtful(window):
    window.move(window.on_picture(*crowd.centre(128)))
    window.rect("tooltip/Object 128")
    window.move("timeline")
    window.rect(
        "Frame 1. Doubtful: Object 3, Object 4, Object 5, Object 6, Object 7, Object 8, and 2 more"
    )
