"""Prompting and tracking with SAM 2.1 in the real window."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from maskscope.render.palette import palette
from support.desktop import viewer
from support.running import eventually
from support.videos import write_video
from support.window_steps import (
    ACCENT,
    ON_NVIDIA,
    wait_until_playing,
)


def test_clicks_switch_decoder_and_precision_while_it_tracks(gpu, display, tiny, tmp_path):
    video = write_video(tmp_path / "v.mp4", size=(384, 192))
    with viewer(
        display, video, "--model", tiny, "--size=256", "--point=9,9", "--opacity=0.1", **ON_NVIDIA
    ) as window:
        tabs = {"GPU##decoder": "Speed", "CPU##decoder": "Speed"}
        for on in ("GPU##decoder", "float16"):
            window.click(tabs.get(on, "Model"))
            window.wait_for_colour(on, ACCENT)
        for button in ("CPU##decoder", "float32", "GPU##decoder", "float16"):
            wait_until_playing(window)
            window.click(tabs.get(button, "Model"))
            window.click(button)
            window.move_aside()
            window.wait_for_colour(button, ACCENT)
        wait_until_playing(window)


def test_hover_click_box_undo_and_tracking(display, tiny, backend, tmp_path):
    """A red square moves right and a green one stays. Masks are told by their flat colours."""
    for n in range(6):
        rgb = np.full((360, 640, 3), 230, np.uint8)
        rgb[200:320, 60 + 12 * n : 180 + 12 * n], rgb[200:320, 440:560] = (200, 0, 0), (0, 150, 0)
        Image.fromarray(rgb).save(tmp_path / f"{n}.png")
    red, ahead, green, corners = (91, 258), (223, 258), (483, 234), ((435, 195), (565, 325))
    options = "--model", tiny, "--size", 256, "--opacity", 1, "--backend", backend
    with viewer(display, tmp_path, *options, **(ON_NVIDIA if backend == "cuda" else {})) as window:
        wait_for, on_picture = window.wait_for_picture, window.on_picture
        wait_for(red, (200, 0, 0))
        window.move(on_picture(121, 252))
        eventually(lambda: window.colour(on_picture(*red)) != (200, 0, 0), "the preview")
        window.click(on_picture(121, 252))
        wait_for(red, palette(3)[1])
        window.press("n")
        window.drag(*(on_picture(*corner) for corner in corners))
        wait_for(green, palette(3)[2])
        window.move_aside()
        window.press("ctrl+z")
        wait_for(green, (0, 150, 0))
        window.press("ctrl+y")
        wait_for(green, palette(3)[2])
        window.press("l", "space")
        wait_for(ahead, palette(3)[1])
        wait_for(red, (230, 230, 230))
        window.press("b")
        wait_for(red, palette(3)[1])


@pytest.mark.parametrize("route", ["copy", pytest.param("zero-copy", marks=pytest.mark.gpu)])
def test_track_all_stops_and_goes_on_while_minimised(request, display, tiny, route, tmp_path, home):
    """A red square moves right, and is prompted in the middle of the clip."""
    if route == "zero-copy":
        request.getfixturevalue("gpu")
    length = 400 if route == "zero-copy" else 40
    (clip := tmp_path / "clip").mkdir()
    for n in range(length):
        rgb, left = np.full((360, 640, 3), 230, np.uint8), 60 + 400 * n // length
        rgb[200:320, left : left + 120] = 200, 0, 0
        Image.fromarray(rgb).save(clip / f"{n}.png")

    def saved():
        for draft in home.glob("drafts/*.maskscope"):
            with closing(sqlite3.connect(draft)) as db:
                return db.execute("SELECT count(*) FROM masks WHERE NOT is_guess").fetchone()[0]
        return 0

    how = "--model", tiny, "--size=256", "--opacity=1", f"--start={length // 2}", "--display", route
    with viewer(display, clip, *how, **(ON_NVIDIA if route == "zero-copy" else {})) as window:
        window.rect("New")  # the model has loaded
        window.move("Track all", is_enabled=False)
        window.click(window.on_picture(320, 260))
        window.wait_for_picture((290, 230), palette(2)[1])
        window.click("Track all")
        window.click("tracking/Stop")
        window.wait_until_gone("tracking")
        assert saved() < length
        window.press("t")
        window.rect("tracking/Stop")
        window.minimise(True)
        eventually(lambda: saved() == length, "every mask")
        window.minimise(False)
        window.wait_until_gone("tracking")
        window.click("Speed")
        window.click("Max")
        window.move_aside()
        window.wait_for_colour("Max", ACCENT)
        window.press("Home")
        window.wait_for_picture((90, 230), palette(2)[1])
        window.press("l", "space")
        window.wait_for_picture((540, 230), palette(2)[1])
