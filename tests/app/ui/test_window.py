"""The real window, with a real mouse and keyboard."""

import numpy as np
import pytest
from PIL import Image

from maskscope.models.onnx.sidecar import read_sidecar
from maskscope.render.palette import palette
from support import camera, models
from support.desktop import viewer
from support.running import eventually, maskscope
from support.servers import PASSWORD, web_server
from support.videos import number_in, numbered, write_video

# Where things are in a window of the default size.
CUDA, CPU, ZERO_COPY, COPY = (1110, 159), (1275, 159), (1139, 217), (1280, 217)
GPU_DECODER, CPU_DECODER, FLOAT16, FLOAT32 = (1085, 275), (1226, 275), (1209, 484), (1286, 484)
MASK_VIEW, CLASS_1, TIMELINE_END, STAGE = (1302, 333), (1200, 614), (893, 742), (500, 400)
PICTURE_ROW, FIRST_STRIPE = (0, 500, 1060, 502), (60, 500)
DIALOG_TITLE, TOOLTIP = (700, 178, 900, 192), (1000, 177, 1350, 203)
CAMERAS, FIRST_CAMERA, LAST_MODE = (1195, 22), (1220, 58), (1220, 236)
REAL_TIME = MIRROR = (1085, 101)
EVERY_FRAME = MODES = (1226, 101)
LAST_BAR, PROFILER_HEAD = (342, 88), (20, 95, 330, 112)
SCALE, RGB, DRAW_CROP, SAVE = (1250, 333), (1145, 429), (1330, 513), (1085, 710)
CHOOSE_TRUTH, SCORE_ALL, WRONG_PIXELS = (1085, 131), (1085, 221), (1222, 221)
AUTO_SLICING, BUDGET, COMPARE_HINT, DIFFERENCE = (1080, 217), (1270, 217), (1085, 358), (1222, 389)
FIRST_SLIDER_END = (1340, 557)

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


def shown(window):
    return number_in(window.pixels(PICTURE_ROW))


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
    before = window.pixels(DIALOG_TITLE)
    window.press(key)
    eventually(lambda: (window.pixels(DIALOG_TITLE) == RAISED).all(), "the dialog")
    assert not (before == RAISED).all()


def test_an_unavailable_backend_or_route_ignores_clicks_and_gives_its_reason(window):
    wait_until_playing(window)
    before = window.pixels(TOOLTIP)
    window.click(CUDA)
    eventually(lambda: (window.pixels(TOOLTIP) != before).mean() > 0.05, "the tooltip")
    window.click(ZERO_COPY)
    window.click(MASK_VIEW)
    eventually(lambda: window.colour((MASK_VIEW[0] - 35, MASK_VIEW[1])) == ACCENT, "the view")
    assert window.title == "v.mp4 [cpu, copy] - maskscope"
    wait_until_playing(window)


def test_clicks_switch_backend_and_route_while_it_plays(gpu, display, command):
    with viewer(display, *command, **ON_NVIDIA) as window:
        assert window.title == "v.mp4 [cuda, zero-copy] - maskscope"
        for button, state in (
            (COPY, "[cuda, copy]"),
            (CPU, "[cpu, copy]"),
            (ZERO_COPY, "[cpu, zero-copy]"),
            (CUDA, "[cuda, zero-copy]"),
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
        for on in (GPU_DECODER, FLOAT16):
            eventually(lambda on=on: window.colour(on) == ACCENT, "the defaults")
        for button in (CPU_DECODER, FLOAT32, GPU_DECODER, FLOAT16):
            wait_until_playing(window)
            window.click(button)
            window.move(CPU)
            eventually(lambda button=button: window.colour(button) == ACCENT, f"{button}")
        wait_until_playing(window)


def test_a_paused_frame_can_be_inspected_and_the_trace_is_written(display, command, tmp_path):
    with viewer(display, *command, CUDA_VISIBLE_DEVICES="") as window:
        pause_on_frame_1(window)
        summary = window.pixels(PROFILER_HEAD)
        window.move(LAST_BAR)
        eventually(lambda: window.colour(LAST_BAR) == TEXT, "the bar to light up")
        assert (window.pixels(PROFILER_HEAD) != summary).any()
    run = maskscope(*command, "--frames=5", "--trace", tmp_path / "t.json", DISPLAY=display)
    assert run.returncode == 0, run.stderr
    assert '"name":"inference"' in (tmp_path / "t.json").read_text()


def test_the_setup_page_changes_the_input_live_and_saves_it(window, tmp_path):
    pause_on_frame_1(window)
    window.press("3", "m")
    eventually(lambda: window.colour(RGB) == ACCENT, "the page")
    assert window.colour(FIRST_STRIPE) == tuple(palette(2)[1])
    window.click(SCALE)
    window.type("0")
    window.press("Return")
    eventually(lambda: window.colour(FIRST_STRIPE) == (0, 0, 0), "the mask to go")
    window.click(DRAW_CROP)
    eventually(lambda: window.colour(DRAW_CROP) == ACCENT, "the button")
    window.drag((265, 20), (530, 700))
    eventually(lambda: window.colour(DRAW_CROP) != ACCENT, "the crop")
    window.click(SAVE)
    eventually((tmp_path / "m.maskscope.toml").exists, "the file")
    saved = read_sidecar(tmp_path / "m.onnx")
    assert (saved.scale, saved.crop) == (0, (32, 0, 64, 64))


def test_a_slider_drives_a_model_that_has_no_source(display, tmp_path):
    model = models.write_decoder(tmp_path / "m.onnx")
    with viewer(display, "--model", model, CUDA_VISIBLE_DEVICES="") as window:
        eventually(lambda: window.colour((530, 300)) == (128,) * 3, "the picture")
        window.click(FIRST_SLIDER_END)
        eventually(lambda: window.colour((530, 300))[0] > 230, "its top to light up")
        assert window.colour((530, 600)) == (128,) * 3


def test_the_score_page_takes_a_folder_and_finds_the_worst_frame(window, tmp_path):
    (tmp_path / "truth").mkdir()
    for index in (7, 20, 30):  # frame 20's is that of 21
        ids = numbered(index + (index == 20))[..., 0] // 255
        Image.fromarray(ids).save(tmp_path / "truth" / f"{index}.png")
    pause_on_frame_1(window)
    window.press("g")
    eventually(lambda: window.colour(CHOOSE_TRUTH) == RAISED, "the page")
    window.click(CHOOSE_TRUTH)
    eventually(lambda: (window.pixels(DIALOG_TITLE) == RAISED).all(), "the dialog")
    window.type("truth")
    window.press("Return")
    eventually(lambda: window.colour(WRONG_PIXELS) == ACCENT, "the truth")
    window.press("e")
    window.click(SCORE_ALL)
    wait_for_frame(window, 30)
    window.press("w")
    wait_for_frame(window, 20)
    window.press("e")
    eventually(lambda: window.colour(FIRST_STRIPE)[:2] == (255, 140), "the wrong pixels")


def test_the_backend_page_slices_and_shows_a_comparison(webgpu, display, command):
    with viewer(display, *command, "--backend=cpu", **webgpu) as window:
        pause_on_frame_1(window)
        window.press("v")
        eventually(lambda: window.colour(AUTO_SLICING) == ACCENT, "the page")
        eventually(lambda: window.colour(COMPARE_HINT) == RAISED, "the backends' checks")
        window.click(COMPARE_HINT)
        eventually(lambda: window.colour((530, 300)) == TEXT, "the wipe's line")
        window.drag((530, 300), (420, 300))  # short of the profiler
        eventually(lambda: window.colour((420, 300)) == TEXT, "the line to follow")
        window.click(DIFFERENCE)
        eventually(lambda: window.colour((900, 300)) == (41, 10, 92), "the map's lowest colour")
        window.click(BUDGET)
        eventually(lambda: window.colour(BUDGET) == ACCENT, "the budget")
        wait_for_frame(window, 1)


def test_keys_and_the_timeline_move_to_exact_frames(window):
    pause_on_frame_1(window)
    window.drag((500, TIMELINE_END[1]), TIMELINE_END)
    wait_for_frame(window, 39)
    window.press("Left")
    wait_for_frame(window, 38)
    window.press("space")
    wait_until_playing(window)
    assert window.title.startswith("v.mp4")


def test_the_legend_hides_a_class_and_the_wheel_zooms(window):
    pause_on_frame_1(window)
    window.press("3")
    eventually(lambda: window.colour(FIRST_STRIPE) == tuple(palette(2)[1]), "the mask view")
    window.click(STAGE, button=5)
    window.click(STAGE, button=5)
    eventually(lambda: window.colour(FIRST_STRIPE) != tuple(palette(2)[1]), "the zoom")
    assert window.pixels(PICTURE_ROW).max() > 200
    window.click(CLASS_1)
    eventually(lambda: window.pixels(PICTURE_ROW).max() < 30, "the class to hide")


def test_dialogs_save_a_screenshot_and_open_a_file(window, tmp_path):
    pause_on_frame_1(window)
    open_dialog(window, "s")
    window.press("Return")
    eventually((tmp_path / "v-00001.png").exists, "the screenshot")
    with Image.open(tmp_path / "v-00001.png") as saved:
        assert (saved.size, number_in(np.asarray(saved))) == ((128, 64), 1)
    write_video(tmp_path / "other.mkv")
    eventually(lambda: shown(window) == 1, "the dialog to close")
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
            eventually(lambda: (window.pixels(DIALOG_TITLE) != (0x28, 0x2D, 0x36)).any())
            open_dialog(window, "o")
            window.type(source)
            window.press("Return")
            eventually(lambda source=source: window.title.startswith(f"{source} ["), source)
        seen = set()
        eventually(lambda: seen.add(window.pixels(PICTURE_ROW).tobytes()) or len(seen) > 5)
        assert ("[cuda, zero-copy]" in window.title) == on_cuda
    assert ("through the host" in capfd.readouterr().err) != on_cuda


def test_a_switch_chooses_the_pace(window):
    eventually(lambda: window.colour(REAL_TIME) == ACCENT, "real time")
    window.click(EVERY_FRAME)
    eventually(
        lambda: window.colour(EVERY_FRAME) == ACCENT != window.colour(REAL_TIME), "the switch"
    )
    wait_until_playing(window)


def click_in_menu(window, button, entry):
    """The menu is empty, or absent, for a moment."""
    row = (1140, entry[1] - 5, 1300, entry[1] + 5)
    before = window.pixels(row)
    window.click(button)
    eventually(
        lambda: ((now := window.pixels(row)) != before).any() and now.max() > 200, "the menu"
    )
    window.click(entry)


def test_a_camera_is_chosen_by_name_mirrored_and_set_to_another_mode(display, tmp_path):
    with viewer(
        display, "--model=none", CUDA_VISIBLE_DEVICES="", **camera.build(tmp_path)
    ) as window:
        click_in_menu(window, CAMERAS, FIRST_CAMERA)
        wait_for_frame(window, camera.SHOWS["MJPG", 1280])
        assert window.title.startswith("Test Cam [")
        window.press("space")
        window.click(MIRROR)
        wait_for_frame(window, 0b00100000)
        window.click(MIRROR)
        click_in_menu(window, MODES, LAST_MODE)
        eventually(
            lambda: number_in(window.pixels((50, 500, 1010, 502))) == camera.SHOWS["MJPG", 320]
        )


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
    red, ahead, green, corners = (150, 490), (370, 490), (800, 450), ((720, 385), (935, 600))
    options = "--model", tiny, "--size", 256, "--opacity", 1, "--backend", backend
    with viewer(display, tmp_path, *options, **(ON_NVIDIA if backend == "cuda" else {})) as window:

        def wait_for(point, rgb):
            eventually(lambda: window.colour(point) == tuple(rgb), f"{rgb} at {point}")

        wait_for(red, (200, 0, 0))
        window.move((200, 480))
        eventually(lambda: window.colour(red) != (200, 0, 0), "the preview")
        window.click((200, 480))
        wait_for(red, palette(3)[1])
        window.press("n")
        window.drag(*corners)
        wait_for(green, palette(3)[2])
        window.move(CPU)
        window.press("ctrl+z")
        wait_for(green, (0, 150, 0))
        window.press("ctrl+y")
        wait_for(green, palette(3)[2])
        window.press("l", "space")
        wait_for(ahead, palette(3)[1])
        wait_for(red, (230, 230, 230))
        window.press("b")
        wait_for(red, palette(3)[1])


def test_with_no_weights_and_no_network_the_window_still_opens(display, tmp_path, capfd):
    with viewer(display, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path)) as window:
        eventually(lambda: "could not be downloaded" in capfd.readouterr().err, "the message")
        before = window.pixels(PICTURE_ROW)
        eventually(lambda: (window.pixels(PICTURE_ROW) != before).any(), "the demo to play")
        assert window.title.startswith("demo [")


def test_the_window_closes_after_its_frames(display, command):
    run = maskscope(*command, "--frames", 5, DISPLAY=display)
    assert run.returncode == 0, run.stderr


def test_a_first_model_that_cannot_run_ends_with_exit_2(display, command):
    run = maskscope(*command, "--tensor", "x", DISPLAY=display)
    assert (run.returncode, run.stderr.count("\n")) == (2, 1), run.stderr
