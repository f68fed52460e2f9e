"""A new user's first hour, in the real window. Each stage leaves a screenshot in its folder."""

import json
import shutil
import time
from contextlib import closing, contextmanager
from itertools import islice

import av
import numpy as np
import pytest
from PIL import Image

from maskscope.app.session.preferences import Preferences
from maskscope.models.onnx.sidecar import read_sidecar
from maskscope.render.palette import palette
from support.desktop import set_scale, viewer, virtual_display
from support.projects import open_project
from support.running import eventually, pixels
from support.videos import write_frames

ACCENT, RAISED, TEXT = (0x2F, 0x74, 0xC0), (0x28, 0x2D, 0x36), (0xE6, 0xE9, 0xEF)
# In the video's pixels.
CUPS = (258, 2, 446, 200), (568, 288, 740, 548), (828, 290, 1000, 548)
BALL, ROAD = (400, 462), (640, 650)
# From the window's top right corner.
CUDA, CPU, ZERO_COPY, COPY = (-280, 159), (-115, 159), (-275, 217), (-134, 217)
FIRST_PRESET = (-80, 334)
NEW_OBJECT, SET_UP = (-281, 540), (-281, 505)
PRESET, FOURTH_PRESET, BGR, RGB, SAVE = (
    (-110, 302),
    (-150, 392),
    (-100, 429),
    (-215, 429),
    (-275, 680),
)
# From its middle.
DIALOG_TITLE, EXPORT = (120, -215), (-230, 151)
FRAMES = 4


class Desk:
    """A window, in units that do not depend on its scale."""

    def __init__(self, window, size, scale, folder):
        self.window, self._scale, self._folder = window, scale, folder
        self._width, self._height = (side / scale for side in size)
        self.is_low, self.rise = self._height < 750, 0  # a low window has a smaller thumbnail

    def _at(self, x, y):
        return round(x * self._scale), round(y * self._scale)

    def panel(self, point):
        return self._at(self._width + point[0], point[1] - self.rise)

    def middle(self, point):
        return self._at(self._width / 2 + point[0], self._height / 2 + point[1])

    def video(self, x, y):
        width, height = self._width - 300, self._height - 80
        zoom = width / 1280
        return self._at(x * zoom, height / 2 + (y - 360) * zoom)

    def wait_for(self, point, rgb):
        try:
            eventually(lambda: self.window.colour(point) == tuple(rgb), f"{rgb} at {point}")
        except AssertionError:
            self.shoot("failure")
            raise

    def choose(self, button):
        self.window.click(self.panel(button))
        self.wait_for(self.panel(button), ACCENT)

    def answer(self, key, text=""):
        self.window.press(key)
        self.wait_for(self.middle(DIALOG_TITLE), RAISED)
        self.window.type(text)
        self.window.press("Return")
        eventually(lambda: self.window.colour(self.middle(DIALOG_TITLE)) != RAISED, "it to close")

    def wait_for_cups(self, count):
        for number, (left, top, right, bottom) in enumerate(CUPS[:count], 1):
            self.wait_for(self.video((left + right) / 2, (top + bottom) / 2), palette(4)[number])

    def shoot(self, name):
        whole = self.window.pixels((0, 0, *self._at(self._width, self._height)))
        Image.fromarray(whole).save(self._folder / f"{name}.jpg", quality=85)


@pytest.fixture(params=[((1280, 720), 1), ((3840, 2160), 2)], ids=["720p", "4K"])
def desk(request, backend, tmp_path, home):
    size, scale = request.param
    Preferences(home).set(size=size)
    variables = (
        {"__GLX_VENDOR_LIBRARY_NAME": "nvidia"}
        if backend == "cuda"
        else {"CUDA_VISIBLE_DEVICES": ""}
    )

    @contextmanager
    def start(*arguments):
        with viewer(display, *arguments, cwd=tmp_path, **variables) as window:
            assert window.geometry[2:] == size
            yield Desk(window, size, scale, tmp_path)
            assert window.close() == 0

    with virtual_display("{}x{}".format(*size)) as display:
        set_scale(display, scale)
        yield start


def frames_tracked(path):
    with closing(open_project(path)) as document:
        marks = document.editor.annotations.history.marks(document.editor.annotations.scene, FRAMES)
        return np.count_nonzero(marks & 5 == 1), document.editor.objects


def track_and_correct(desk, folder):
    window = desk.window
    desk.wait_for(desk.panel(NEW_OBJECT), ACCENT)
    desk.shoot("1-start")
    window.press("p")
    for count, box in enumerate(CUPS, 1):
        window.press("n")
        window.drag(desk.video(*box[:2]), desk.video(*box[2:]))
        window.move(desk.panel((-5, 5)))
        desk.wait_for_cups(count)
    desk.answer("ctrl+s")
    eventually((project := folder / "cups.maskscope").exists, "the project")
    window.press("l", "space")
    eventually(lambda: frames_tracked(project)[0] == FRAMES, "all frames")
    window.click(desk.video(914, 535), button=3)
    eventually(lambda: FRAMES - 1 in frames_tracked(project)[1][2].prompts, "the correction")
    eventually(lambda: frames_tracked(project)[0] == FRAMES, "its mask")
    assert frames_tracked(project)[1][2].prompts[FRAMES - 1].is_correction
    desk.shoot("2-tracked")


def switch_and_compare(desk):
    for button, title in (
        (COPY, "cuda, copy"),
        (CPU, "cpu, copy"),
        (ZERO_COPY, "cpu, zero"),
        (CUDA, "cuda, zero"),
    ):
        desk.choose(button)
        eventually(lambda title=title: title in desk.window.title, title)
        desk.wait_for_cups(3)
    desk.window.press("v")
    wipe = desk.video(640, 650)

    def button():  # the page's last, below text of any length
        x, bottom = desk.panel((-280, 640))
        rows = np.flatnonzero((desk.window.pixels((x, 0, x + 1, bottom)) == RAISED).all(axis=2))
        return len(rows) and rows[-1] > desk.panel((0, 340))[1] and (x + 20, int(rows[-1]) - 8)

    eventually(lambda: desk.window.colour(desk.panel(CUDA)) != ACCENT, "the page")
    desk.window.click(eventually(button, "the button"))
    desk.wait_for(wipe, TEXT)
    desk.shoot("3-compared")


def set_up_the_road_model(desk, folder):
    window = desk.window
    desk.answer("o", "highway.mp4")
    eventually(lambda: window.title.startswith("highway"), "the other clip")
    desk.answer("o", "road_segmentation_adas_0001.onnx")
    desk.wait_for(desk.panel(SET_UP), RAISED)
    window.press("m")
    desk.rise = 30 * desk.is_low
    desk.wait_for(desk.panel(RGB), ACCENT)

    def opens_the_presets():  # not while the model is being checked
        if window.colour(desk.panel(FIRST_PRESET)) != ACCENT:
            window.click(desk.panel(PRESET))
            time.sleep(1)
        return window.colour(desk.panel(FIRST_PRESET)) == ACCENT

    eventually(opens_the_presets, "the presets")
    window.click(desk.panel(FOURTH_PRESET))
    desk.wait_for(desk.panel(FIRST_PRESET), RAISED)
    desk.choose(BGR)
    desk.wait_for(desk.video(*ROAD), palette(2)[1])
    desk.shoot("5-road")
    window.click(desk.panel(SAVE))
    eventually((folder / "road_segmentation_adas_0001.maskscope.toml").exists, "the settings")


@pytest.mark.timeout(400)
def test_from_the_first_box_to_an_export_and_a_model_of_ones_own(
    desk, data, tiny, backend, tmp_path
):
    for name, count in (("cups", FRAMES), ("highway", 1)):
        with av.open(data / "videos" / f"{name}.mp4") as whole:
            write_frames(tmp_path / f"{name}.mp4", islice(whole.decode(video=0), count))
    shutil.copy(data / "models" / (road := "road_segmentation_adas_0001.onnx"), tmp_path)
    size = 1024 if backend == "cuda" else 256
    with desk("cups.mp4", "--model", tiny, "--size", size, "--opacity=1") as first:
        track_and_correct(first, tmp_path)
        if backend == "cuda":
            switch_and_compare(first)
    with desk("cups.maskscope") as second:
        second.window.move(second.panel((-5, 5)))
        second.wait_for_cups(3)
        second.window.press("x")
        second.wait_for(second.middle(EXPORT), ACCENT)
        second.shoot("4-export")
        second.window.click(second.middle(EXPORT))
        eventually((coco := tmp_path / "cups-export" / "coco.json").exists, "the export")
        set_up_the_road_model(second, tmp_path)
    assert [a["track_id"] for a in json.loads(coco.read_text())["annotations"]] == [
        1,
        2,
        3,
    ] * FRAMES
    ids = pixels(coco.with_name("masks") / "00003.png")
    assert [ids[y, x] for x, y in ((350, 100), (654, 420), (914, 420), BALL)] == [1, 2, 3, 0]
    saved = read_sidecar(tmp_path / road)
    assert (saved.scale, saved.bgr) == (1, True)
