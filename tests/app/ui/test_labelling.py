"""Selecting, naming and categorising objects in the real window, at 1280×720."""

import json
import sqlite3
from contextlib import closing

import pytest

from maskscope.app.session.preferences import Preferences
from maskscope.render.palette import colour_of
from support import crowd, sam2_weights
from support.desktop import Rect, viewer
from support.running import eventually

ACCENT = 0x2F, 0x74, 0xC0
DISCS = 20, 40, 75  # they become objects 1 to 3


@pytest.fixture
def project(tmp_path, tiny):
    return crowd.write_project(tmp_path, tiny, numbers=DISCS)


@pytest.fixture
def window(display, project, home):
    Preferences(home).set(size=(1280, 720))
    with viewer(display, project, "--opacity=1", CUDA_VISIBLE_DEVICES="") as opened:
        opened.wait_for_picture(inside(1), colour_of(1))
        yield opened


def inside(number):
    """Beside the object's point."""
    x, y = crowd.centre(DISCS[number - 1])
    return x + 9, y


def wait_for_stored(project, query, rows):
    def is_stored():
        with closing(sqlite3.connect(project)) as db:
            return db.execute(query).fetchall() == rows

    eventually(is_stored, f"{rows} in the project")


def wait_for_selection(window, number):
    window.wait_for_colour(f"{number - 1}/name" if number else "New", ACCENT)


def test_tools_select_and_box_and_solo_and_names_change_only_the_view(window, project, home):
    window.click("Select")
    window.click(window.on_picture(*inside(2)))
    wait_for_selection(window, 2)
    x, y = crowd.centre(DISCS[2])
    tag = Rect.around(window.on_picture(x, y - 22), 6)
    window.wait_for_colour(tag, colour_of(3))
    window.click(tag)
    wait_for_selection(window, 3)
    window.press("shift+h")
    window.wait_for_colour(tag, (225,) * 3)
    assert json.loads((home / "window.json").read_text())["names"] is False

    window.press("h", "Escape")
    eventually(lambda: window.colour(window.on_picture(*inside(1))) != colour_of(1), "solo")
    window.wait_for_colour("Point", ACCENT)
    window.click(window.on_picture(*inside(1)), holding="ctrl")
    window.wait_for_picture(inside(1), colour_of(1))
    assert window.colour(window.on_picture(*inside(3))) != colour_of(3)
    window.click(window.on_picture(3, 3), holding="ctrl")
    wait_for_selection(window, None)

    window.press("u")
    window.click(window.on_picture(300, 10))
    window.rect("Click the opposite corner. Esc cancels.")
    window.press("Escape")
    for corner in ((400, 200), (440, 240)):
        window.click(window.on_picture(*corner))
    query = "SELECT object, abs(json_extract(box, '$[0]') - 400) < 1 FROM prompts ORDER BY 1"
    wait_for_stored(project, query, [(0, None), (1, None), (2, None), (3, 1)])
    query = "SELECT json_extract(json, '$.hidden') FROM facts WHERE name = 'style'"
    wait_for_stored(project, query, [("[0]",)])


def test_names_and_categories_survive_a_double_click_and_backspace(window, project):
    query = "SELECT name, category FROM objects ORDER BY id"
    window.press("Tab")
    window.retype("Category", "cup")
    window.press("Return")
    window.double_click("2/name")
    window.wait_until_typing()
    window.press("BackSpace")
    window.type("left")
    window.press("Return")
    window.wait_until_gone("rename")
    window.press("ctrl+1", "BackSpace")
    window.rect("left needs this prompt. Delete removes the whole object.")
    wait_for_stored(project, query, [("Object 1", "cup"), ("Object 2", "object"), ("left", "cup")])
    wait_for_stored(project, "PRAGMA user_version", [(1,)])

    window.click("category 1", button=3)
    window.wait_until_typing()
    window.type("mug")
    window.press("Return")
    window.wait_until_gone("category menu")
    window.click("lane 2")
    window.press("BackSpace")  # nothing but its one click goes with this object
    wait_for_stored(project, query, [("Object 1", "mug"), ("left", "mug")])


def test_the_timeline_the_status_line_and_sams_sizes_answer_the_mouse(window, home):
    sam2_weights.folder("sam2-small")
    lanes = window.rect("lanes")
    window.click(lanes.at(0.5, 0.3))
    wait_for_selection(window, 2)
    window.rect("1 / 2")
    window.click("out")
    window.rect("Out 1")
    window.drag("out point", window.rect("timeline").at(0.3))
    window.rect("Out 0")
    window.click("whole clip")
    window.wait_until_gone("out point")
    x, y = window.rect("upper edge").at()
    window.drag("upper edge", (x, y - 54))
    eventually(lambda: Preferences(home).count("lanes", 0) == 8, "three more lanes")
    window.click("Backend menu")
    window.move("backends/CUDA", is_enabled=False)
    window.wait_for_colour("backends/CPU", ACCENT)
    window.press("Escape")
    window.click("Model")
    window.click("small")
    window.rect("SAM 2.1 small")
    window.wait_for_picture(inside(1), colour_of(1))
