"""The real window, with a real mouse and keyboard."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from maskscope.models.onnx.sidecar import read_sidecar
from maskscope.render.palette import palette
from support import camera, models, running
from support.desktop import viewer
from support.running import eventually, maskscope
from support.servers import PASSWORD, web_server
from support.videos import number_in, numbered, write_video

# In the video's pixels, and as a share of any picture's height.
FIRST_STRIPE, CLEAR_ROW = (7, 49), 0.76
ACCENT, TEXT, RAISED = (0x2F, 0x74, 0xC0), (0xE6, 0xE9, 0xEF), (0x28, 0x2D, 0x36)
ON_NVIDIA = {"__GLX_VENDOR_LIBRARY_NAME": "nvidia"}


@pytest.fixture
def command(tmp_path):
    """White stripes are class 1."""
    model = models.write_linear(tmp_path / "m.onnx", [(4, 4, 4)], -6)
    return write_video(tmp_path / "v.mp4"), "--model", model, "--opacity", 0.1


@pytest.fixture
def window(display, command, tmp_path):
    with viewer(display, *command, cwd=tmp_path, CUDA_VISIBLE_DEVICES="") as opened:
        yield opened


def picture_row(window):
    return window.pixels(window.picture.row(CLEAR_ROW))


def shown(window):
    return number_in(picture_row(window))


def wait_for_frame(window, index):
    eventually(lambda: shown(window) == index, f"frame {index}")


def wait_until_playing(window):
    seen = set()
    eventually(lambda: seen.add(shown(window)) or len(seen) > 3, "playback")


def pause_on_frame_1(window):
    wait_until_playing(window)
    window.press("space", "Home")
    wait_for_frame(window, 0)
    window.press("Right")
    wait_for_frame(window, 1)


def open_dialog(window, key):
    assert not window.has("files")
    window.press(key)
    window.wait_for_colour("files/title", RAISED)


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


@pytest.mark.parametrize("first", ["demo:gl", "demo"])
def test_the_gl_scene_and_the_window_share_the_gpu(display, backend, first, capfd):
    on_cuda = backend == "cuda"
    changes = ON_NVIDIA if on_cuda else {"CUDA_VISIBLE_DEVICES": ""}
    with viewer(display, first, "--model=none", **changes) as window:
        for source in ("demo:gl", "demo", "demo:gl")[first != "demo" :]:
            window.wait_until_gone("files")
            open_dialog(window, "o")
            window.type(source)
            window.press("Return")
            eventually(lambda source=source: window.title.startswith(f"{source} ["), source)
        seen = set()
        eventually(lambda: seen.add(picture_row(window).tobytes()) or len(seen) > 5)
        assert ("[cuda, zero-copy]" in window.title) == on_cuda
    assert ("through the host" in capfd.readouterr().err) != on_cuda


def test_a_switch_chooses_the_pace(window):
    window.click("Speed")
    window.wait_for_colour("Real time", ACCENT)
    window.click("Every frame")
    eventually(
        lambda: window.colour("Every frame") == ACCENT != window.colour("Real time"), "the switch"
    )
    wait_until_playing(window)


def click_in_menu(window, button, entry):
    window.click(button)
    eventually(lambda: window.pixels(entry).max() > 200, "the menu to be drawn")
    window.click(entry)


def test_a_camera_is_chosen_by_name_mirrored_and_set_to_another_mode(display, tmp_path):
    with viewer(
        display, "--model=none", CUDA_VISIBLE_DEVICES="", **camera.build(tmp_path)
    ) as window:
        click_in_menu(window, "icon:video", "Test Cam (camera:2)")
        wait_for_frame(window, camera.SHOWS["MJPG", 1280])
        assert window.title.startswith("Test Cam [")
        window.press("space")
        window.click("Look")
        window.click("Mirror")
        wait_for_frame(window, 0b00100000)
        window.click("Mirror")
        click_in_menu(window, "mode", "320×240 at 30 FPS mjpeg")
        wait_for_frame(window, camera.SHOWS["MJPG", 320])


def test_the_levels_of_a_deep_picture_are_typed_and_found_again(display, tmp_path):
    values = np.tile(np.repeat(np.array([7400, 7600, 8000], np.uint16), 32), (64, 1))
    Image.fromarray(values).save(path := tmp_path / "thermal.png")
    with viewer(display, path, "--model=none", CUDA_VISIBLE_DEVICES="") as window:
        window.wait_for_picture((48, 49), (85, 85, 85))
        window.click("Look")
        window.click("Levels")
        window.type("7000,7750")
        window.press("Return")
        window.wait_for_picture((48, 49), (204, 204, 204))
        window.click("Auto##levels")
        window.wait_for_picture((48, 49), (85, 85, 85))


def test_a_stream_is_opened_and_lost_with_its_password_shown_nowhere(display, tmp_path, capfd):
    with viewer(display, "--model=none", cwd=tmp_path, CUDA_VISIBLE_DEVICES="") as window:
        with web_server(tmp_path) as web:
            open_dialog(window, "o")
            window.type(f"{web.url}/camera")
            window.press("Return")
            name = f"http://127.0.0.1:{web.server_port}/camera"
            eventually(lambda: window.title == f"{name} [cpu, copy] - maskscope", "the stream")
            wait_until_playing(window)
        told = []
        eventually(lambda: told.append(capfd.readouterr().err) or "refuses" in "".join(told))
        assert PASSWORD not in "".join(told)
        with web_server(tmp_path, web.server_port):
            wait_until_playing(window)
        open_dialog(window, "s")
        window.press("Return")
        saved = eventually(lambda: next(tmp_path.glob("*.png"), None), "the screenshot")
        assert saved.name.startswith(f"http-127.0.0.1-{web.server_port}-camera-")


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
