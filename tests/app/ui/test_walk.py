"""A new user's first hour, in the real window. Each stage leaves a screenshot in its folder."""

import json
import shutil
from contextlib import closing, contextmanager, suppress
from itertools import islice

import av
import numpy as np
import pytest
from PIL import Image

from maskscope.app.session.preferences import Preferences
from maskscope.models.onnx.sidecar import read_sidecar
from maskscope.models.tracking.timeline_marks import marks_of
from maskscope.render.palette import palette
from support.desktop import set_scale, viewer, virtual_display
from support.projects import open_project
from support.running import eventually, pixels
from support.videos import write_frames

ACCENT, RAISED, TEXT = (0x2F, 0x74, 0xC0), (0x28, 0x2D, 0x36), (0xE6, 0xE9, 0xEF)
# In the video's pixels.
CUPS = (258, 2, 446, 200), (568, 288, 740, 548), (828, 290, 1000, 548)
BALL, ROAD = (400, 462), (480, 488)
FRAMES = 4


class Desk:
    """A window, and the folder for its screenshots."""

    def __init__(self, window, folder):
        self.window, self._folder = window, folder

    def choose(self, button):
        self.window.click(button)
        self.window.wait_for_colour(button, ACCENT)

    def answer(self, key, text=""):
        self.window.press(key)
        self.window.wait_for_colour("files/title", RAISED)
        self.window.type(text)
        self.window.press("Return")
        self.window.wait_until_gone("files")

    def wait_for_cups(self, count):
        for number, (left, top, right, bottom) in enumerate(CUPS[:count], 1):
            middle = (left + right) / 2, (top + bottom) / 2
            self.window.wait_for_picture(middle, palette(4)[number])

    def shoot(self, name):
        Image.fromarray(self.window.pixels()).save(self._folder / f"{name}.jpg", quality=85)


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
            desk = Desk(window, tmp_path)
            try:
                yield desk
            except AssertionError:
                with suppress(AssertionError):  # the viewer may have ended
                    desk.shoot("failure")
                raise
            assert window.close() == 0

    with virtual_display("{}x{}".format(*size)) as display:
        set_scale(display, scale)
        yield start


def frames_tracked(path):
    with closing(open_project(path)) as document:
        marks = marks_of(
            document.editor.annotations.history, document.editor.annotations.scene, range(FRAMES)
        )
        return np.count_nonzero(marks & 5 == 1), document.editor.objects


def track_and_correct(desk, folder):
    window = desk.window
    window.wait_for_colour("New", ACCENT)
    desk.shoot("1-start")
    for count, box in enumerate(CUPS, 1):
        window.press("n")
        window.drag(window.on_picture(*box[:2]), window.on_picture(*box[2:]))
        window.move_aside()
        desk.wait_for_cups(count)
    desk.answer("ctrl+s")
    eventually((project := folder / "cups.maskscope").exists, "the project")
    window.press("l", "space")
    eventually(lambda: frames_tracked(project)[0] == FRAMES, "all frames")
    window.click(window.on_picture(914, 535), button=3)
    eventually(lambda: FRAMES - 1 in frames_tracked(project)[1][2].prompts, "the correction")
    eventually(lambda: frames_tracked(project)[0] == FRAMES, "its mask")
    assert frames_tracked(project)[1][2].prompts[FRAMES - 1].is_correction
    desk.shoot("2-tracked")


def switch_and_compare(desk):
    desk.window.click("Speed")
    for button, title in (
        ("Copy", "cuda, copy"),
        ("CPU", "cpu, copy"),
        ("Zero-copy", "cpu, zero"),
        ("CUDA", "cuda, zero"),
    ):
        desk.choose(button)
        eventually(lambda title=title: title in desk.window.title, title)
        desk.wait_for_cups(3)
    desk.window.press("v")
    desk.window.click("Compare this frame")
    wipe = desk.window.on_picture(640, 650)
    eventually(lambda: desk.window.shows_line(wipe, TEXT), "the wipe's line")
    desk.shoot("3-compared")


def set_up_the_road_model(desk, folder):
    window = desk.window
    desk.answer("o", "highway.mp4")
    eventually(lambda: window.title.startswith("highway"), "the other clip")
    desk.answer("o", "road_segmentation_adas_0001.onnx")
    window.wait_for_colour("setup", RAISED)
    window.press("m")
    window.wait_for_colour("RGB", ACCENT)
    window.click("Preset")
    window.wait_for_colour("Preset/0", ACCENT)
    window.click("Preset/0 to 255")
    window.wait_until_gone("Preset/0")
    desk.choose("BGR")
    window.wait_for_picture(ROAD, palette(2)[1])
    desk.shoot("5-road")
    window.click("Save")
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
        second.window.move_aside()
        second.wait_for_cups(3)
        second.window.press("x")
        second.window.wait_for_colour("export/Export", ACCENT)
        second.shoot("4-export")
        second.window.click("export/Export")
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
