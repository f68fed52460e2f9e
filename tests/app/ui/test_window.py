"""The real window: starting, playback, its switches and its dialogs."""

import numpy as np
import pytest
from PIL import Image

from maskscope.render.palette import palette
from support import running
from support.desktop import viewer
from support.running import eventually, maskscope
from support.videos import number_in, write_video
from support.window_steps import (
    ACCENT,
    CLEAR_ROW,
    FIRST_STRIPE,
    ON_NVIDIA,
    TEXT,
    open_dialog,
    pause_on_frame_1,
    picture_row,
    wait_for_frame,
    wait_until_playing,
)


def test_a_name_that_is_missing_or_ambiguous_fails_with_the_known_ones(window, monkeypatch):
    window.rect("Export")
    window.press("x")
    window.rect("export/Export")
    monkeypatch.setattr(running, "PATIENCE_S", 0)
    for name in ("Exprot", "Export"):
        with pytest.raises(AssertionError, match=f"(?s)one enabled '{name}'.*'Export' in export"):
            window.click(name)


def test_an_unavailable_backend_or_route_ignores_clicks_and_gives_its_reason(window):
    wait_until_playing(window)
    window.click("Speed")
    window.rect("CUDA")
    before = window.pixels()
    window.click("CUDA", is_enabled=False)

    def shows_tooltip():
        left, top, right, bottom = tooltip = window.rect("tooltip")
        return (window.pixels(tooltip) != before[top:bottom, left:right]).mean() > 0.05

    eventually(shows_tooltip, "the tooltip")
    window.click("Zero-copy", is_enabled=False)
    window.click("Look")
    window.click("Mask")
    window.wait_for_colour("Mask", ACCENT)
    assert window.title == "v.mp4 [cpu, copy] - maskscope"
    wait_until_playing(window)


def test_clicks_switch_backend_and_route_while_it_plays(gpu, display, command):
    with viewer(display, *command, **ON_NVIDIA) as window:
        assert window.title == "v.mp4 [cuda, zero-copy] - maskscope"
        window.click("Speed")
        for button, state in (
            ("Copy", "[cuda, copy]"),
            ("CPU", "[cpu, copy]"),
            ("Zero-copy", "[cpu, zero-copy]"),
            ("CUDA", "[cuda, zero-copy]"),
        ):
            wait_until_playing(window)
            window.click(button)
            eventually(lambda state=state: state in window.title, state)
        wait_until_playing(window)


def test_a_paused_frame_can_be_inspected_and_the_trace_is_written(display, command, tmp_path):
    with viewer(display, *command, CUDA_VISIBLE_DEVICES="") as window:
        pause_on_frame_1(window)
        window.click("frame time")
        window.rect("side/In ms")
        window.press("p")
        window.wait_until_gone("side/In ms")
        head, last_bar = window.rect("performance/In ms"), window.rect("bars").at(1, 1)
        summary = window.pixels(head)
        window.move(last_bar)
        window.wait_for_colour(last_bar, TEXT)
        assert (window.pixels(head) != summary).any()
    run = maskscope(*command, "--frames=5", "--trace", tmp_path / "t.json", DISPLAY=display)
    assert run.returncode == 0, run.stderr
    assert '"name":"inference"' in (tmp_path / "t.json").read_text()


def test_keys_and_the_timeline_move_to_exact_frames(window):
    pause_on_frame_1(window)
    window.drag("timeline", window.rect("timeline").at(across=1))
    wait_for_frame(window, 39)
    window.press("Left")
    wait_for_frame(window, 38)
    window.press("space")
    wait_until_playing(window)
    assert window.title.startswith("v.mp4")


def test_the_legend_hides_a_class_and_the_wheel_zooms(window):
    pause_on_frame_1(window)
    window.press("3")
    stripe, row = window.on_picture(*FIRST_STRIPE), window.picture.row(CLEAR_ROW)
    window.wait_for_colour(stripe, palette(2)[1])
    window.click("stage", button=5)
    window.click("stage", button=5)
    eventually(lambda: window.colour(stripe) != tuple(palette(2)[1]), "the zoom")
    assert window.pixels(row).max() > 200
    window.click("class1")
    eventually(lambda: window.pixels(row).max() < 30, "the class to hide")


def test_dialogs_save_a_screenshot_and_open_a_file(window, tmp_path):
    pause_on_frame_1(window)
    open_dialog(window, "s")
    window.press("Return")
    eventually((tmp_path / "v-00001.png").exists, "the screenshot")
    with Image.open(tmp_path / "v-00001.png") as saved:
        assert (saved.size, number_in(np.asarray(saved))) == ((128, 64), 1)
    write_video(tmp_path / "other.mkv")
    window.wait_until_gone("files")
    wait_for_frame(window, 1)
    open_dialog(window, "o")
    window.type("other.mkv")
    window.press("Return")
    eventually(lambda: window.title.startswith("other.mkv"), "the new source")


def test_a_switch_chooses_the_pace(window):
    window.click("Speed")
    window.wait_for_colour("Real time", ACCENT)
    window.click("Every frame")
    eventually(
        lambda: window.colour("Every frame") == ACCENT != window.colour("Real time"), "the switch"
    )
    wait_until_playing(window)


def test_with_no_weights_and_no_network_the_window_still_opens(display, tmp_path, capfd):
    with viewer(display, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path)) as window:
        eventually(lambda: "could not be downloaded" in capfd.readouterr().err, "the message")
        before = picture_row(window)
        eventually(lambda: (picture_row(window) != before).any(), "the demo to play")
        assert window.title.startswith("demo [")


def test_the_window_closes_after_its_frames(display, command):
    run = maskscope(*command, "--frames", 5, DISPLAY=display)
    assert run.returncode == 0, run.stderr


def test_a_first_model_that_cannot_run_ends_with_exit_2(display, command):
    run = maskscope(*command, "--tensor", "x", DISPLAY=display)
    assert (run.returncode, run.stderr.count("\n")) == (2, 1), run.stderr


def test_after_a_slow_redraw_ctrl_and_shift_count_for_just_the_keys_that_they_were_held_for(window):
    pause_on_frame_1(window)
    with window.stalled():
        window.press("Shift_L", "i")
    window.rect("In 1")
    with window.stalled():
        window.press("i", "shift+i")
    window.rect("Out 1")
    assert not window.has("In 1")
    window.press("x")
    window.click("export/folder")
    window.wait_until_typing()
    with window.stalled():
        window.press("ctrl+a")
        window.type("/Elsewhere")
    window.rect("export//Elsewhere")
