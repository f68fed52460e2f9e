"""An ONNX model's pages in the real window: setup, sliders, scoring and comparing."""

import numpy as np
from PIL import Image

from maskscope.models.onnx.sidecar import read_sidecar
from maskscope.render.palette import palette
from support import models
from support.desktop import viewer
from support.running import eventually
from support.videos import numbered
from support.window_steps import (
    ACCENT,
    FIRST_STRIPE,
    RAISED,
    TEXT,
    pause_on_frame_1,
    wait_for_frame,
)


def test_the_setup_page_changes_the_input_live_and_saves_it(window, tmp_path):
    pause_on_frame_1(window)
    window.press("3", "m")
    window.wait_for_colour("RGB", ACCENT)
    assert window.colour(window.on_picture(*FIRST_STRIPE)) == tuple(palette(2)[1])
    window.click("Scale")
    window.type("0")
    window.press("Return")
    window.wait_for_picture(FIRST_STRIPE, (0, 0, 0))
    window.click("Draw")
    window.wait_for_colour("Draw", ACCENT)
    stage = window.rect("stage")
    left, right = (window.on_picture(x, 0)[0] for x in (32, 64))
    window.drag((left, stage.top + 1), (right, stage.bottom - 1))  # past the picture's edges
    eventually(lambda: window.colour("Clear") != ACCENT, "the crop")
    window.click("Save")
    eventually((tmp_path / "m.maskscope.toml").exists, "the file")
    saved = read_sidecar(tmp_path / "m.onnx")
    assert (saved.scale, saved.crop) == (0, (32, 0, 64, 64))


def test_the_setup_page_gives_a_picture_to_a_second_input(display, tmp_path):
    rgba, _, _ = models.two_boxes()
    Image.fromarray(rgba).save(tmp_path / "scene.png")
    Image.fromarray(rgba * np.uint8([0, 1, 0, 1])).save(tmp_path / "empty.png")
    command = "scene.png", "--model", models.write_matting(tmp_path / "m.onnx", "64,96")
    with viewer(display, *command, "--view=mask", cwd=tmp_path, CUDA_VISIBLE_DEVICES="") as window:
        window.rect("bgr needs a picture; choose it in Set up.")
        window.wait_for_picture((72, 44), palette(2)[1])
        window.click("setup")
        window.click("Choose a picture")
        window.rect("files")
        window.type("empty.png")
        window.press("Return")
        window.wait_for_picture((72, 44), (0, 0, 0))
        window.wait_for_picture((24, 44), palette(2)[1])
        window.click("Save")
        eventually((tmp_path / "m.maskscope.toml").exists, "the file")
    assert read_sidecar(tmp_path / "m.onnx").pictures == [tmp_path / "empty.png"]


def test_a_slider_drives_a_model_that_has_no_source(display, tmp_path):
    model = models.write_decoder(tmp_path / "m.onnx")
    with viewer(display, "--model", model, CUDA_VISIBLE_DEVICES="") as window:
        top, bottom = window.picture.at(down=0.42), window.picture.at(down=0.83)
        window.wait_for_colour(top, (128,) * 3)
        window.click("z/0", across=0.97)
        eventually(lambda: window.colour(top)[0] > 230, "its top to light up")
        assert window.colour(bottom) == (128,) * 3


def test_the_score_page_takes_a_folder_and_finds_the_worst_frame(window, tmp_path):
    (tmp_path / "truth").mkdir()
    for index in (7, 20, 30):  # frame 20's is that of 21
        ids = numbered(index + (index == 20))[..., 0] // 255
        Image.fromarray(ids).save(tmp_path / "truth" / f"{index}.png")
    pause_on_frame_1(window)
    window.press("g")
    window.wait_for_colour("Choose a folder", RAISED)
    window.click("Choose a folder")
    window.wait_for_colour("files/title", RAISED)
    window.type("truth")
    window.press("Return")
    window.wait_for_colour("Wrong pixels", ACCENT)
    window.press("e")
    window.click("Score all frames")
    wait_for_frame(window, 30)
    window.press("w")
    wait_for_frame(window, 20)
    window.press("e")
    stripe = window.on_picture(*FIRST_STRIPE)
    eventually(lambda: window.colour(stripe)[:2] == (255, 140), "the wrong pixels")


def test_the_backend_page_slices_and_shows_a_comparison(webgpu, display, command):
    with viewer(display, *command, "--backend=cpu", **webgpu) as window:
        pause_on_frame_1(window)
        window.press("v")
        window.wait_for_colour("Auto", ACCENT)
        window.wait_for_colour("Compare this frame", RAISED)
        window.click("Compare this frame")
        middle, aside = window.on_picture(64, 48), window.on_picture(51, 48)
        eventually(lambda: window.shows_line(middle, TEXT), "the wipe's line")
        window.drag(middle, aside)
        eventually(lambda: window.shows_line(aside, TEXT), "the line to follow")
        window.click("Difference")
        window.wait_for_picture((109, 25), (41, 10, 92))  # the map's lowest colour
        window.click("Budget")
        window.wait_for_colour("Budget", ACCENT)
        wait_for_frame(window, 1)
