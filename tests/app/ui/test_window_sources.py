"""Sources in the real window: the GL scene, a camera, a deep picture and a stream."""

import numpy as np
import pytest
from PIL import Image

from support import camera
from support.desktop import viewer
from support.running import eventually
from support.servers import PASSWORD, web_server
from support.window_steps import (
    ON_NVIDIA,
    open_dialog,
    picture_row,
    wait_for_frame,
    wait_until_playing,
)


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
