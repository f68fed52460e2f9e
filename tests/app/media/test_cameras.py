import subprocess
import sys
import textwrap
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from maskscope.app.media.cameras.log_parsing import AvFoundation, DirectShow
from maskscope.app.media.cameras.modes import Camera, Mode, best
from support import ROOT, camera
from support.running import environment, maskscope
from support.videos import number_in

PRELUDE = """
import os, pathlib, queue
from maskscope.app.media.cameras.source import list_cameras
from maskscope.app.media.opening import SourceOptions, open_source
from maskscope.interop.frames.rgba import to_rgba
from support.running import eventually
from support.videos import number_in

os.chdir(os.environ["CAMERA"])
shown = lambda: number_in(to_rgba(source.picture(0)))
"""


@pytest.fixture
def plugged(tmp_path):
    return camera.build(tmp_path)


def printed(plugged, script):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    environ = environment(**plugged)
    done = subprocess.run(
        command, env=environ, cwd=ROOT / "tests", capture_output=True, text=True, timeout=100
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_cameras_are_listed_by_name_with_their_modes(plugged):
    name, modes = printed(
        plugged,
        """
        (camera,) = list_cameras()
        print(camera.label)
        print(*(mode.option_value for mode in camera.modes))
        """,
    )
    assert name == "Test Cam (camera:2)"
    assert modes.split()[:3] == ["1280x720@30:mjpeg", "1280x720@15:mjpeg", "1280x720@10:yuv420p"]
    assert len(modes.split()) == 12


@pytest.mark.parametrize(
    ("arguments", "mode", "mirrored"),
    [
        ("camera", ("MJPG", 1280), False),
        ("camera:2 --camera-mode 1280x720:yuyv422", ("YUYV", 1280), False),
        ("camera --camera-mode 320x240@15:mjpeg --mirror", ("MJPG", 320), True),
    ],
)
def test_a_camera_opens_at_full_rate_or_as_asked(plugged, tmp_path, arguments, mode, mirrored):
    run = maskscope(
        "shot", *arguments.split(), "--model=none", "--out=a.png", cwd=tmp_path, **plugged
    )
    assert run.returncode == 0, run.stderr
    with Image.open(tmp_path / "a.png") as image:
        assert image.width == mode[1]
        assert number_in(np.asarray(image)[:, :: -1 if mirrored else 1]) == camera.SHOWS[mode]


@pytest.mark.parametrize(
    ("state", "arguments", "cause"),
    [
        ("busy", "camera", "Test Cam (camera:2) is in use by another program"),
        ("forbidden", "camera:2", "add yourself to the group video"),
        ("unplugged", "camera", "There is no camera; plug one in"),
        ("well", "camera:3", "no camera 3; plug it in, or choose from Test Cam (camera:2)"),
        (
            "well",
            "camera --camera-mode 320x240@60",
            "no mode 320x240@60; it lists 1280x720@30:mjpeg",
        ),
        ("well", "camera --camera-mode big", "takes WxH[@FPS][:FORMAT]"),
    ],
)
def test_each_refusal_has_its_own_message(plugged, tmp_path, state, arguments, cause):
    (tmp_path / state).touch()
    run = maskscope("bench", *arguments.split(), **plugged)
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert cause in run.stderr


def test_an_unplugged_camera_says_so_and_comes_back(plugged):
    lines = printed(
        plugged,
        """
        source, _ = open_source("camera")
        source.set_warning_listener((told := queue.Queue()).put)
        pathlib.Path("unplugged").touch()
        print(told.get(), source.stall_reason, sep="\\n")
        pathlib.Path("unplugged").unlink()
        print(shown(), shown(), shown(), source.stall_reason)
        """,
    )
    assert lines == [
        "Test Cam (camera:2) is unplugged; plug it in again. Trying again.",
        "Reconnecting to Test Cam",
        "4 4 4 None",
    ]


@pytest.mark.parametrize("mode", ["1280x720:yuyv422", "1280x720:mjpeg"])
def test_a_camera_holds_on_to_no_old_frames(plugged, mode):
    script = f"""
        import gc
        from maskscope.app.media.live_decoder import LiveDecoder
        source, _ = open_source("camera", options=SourceOptions("{mode}"))
        for _ in range(8):
            source.picture(0)
        (decoder,) = [held for held in gc.get_objects() if isinstance(held, LiveDecoder)]
        print(len(decoder._recent) <= 1)
        source.close()
    """
    assert printed(plugged, script) == ["True"]


def test_the_mode_changes_while_it_runs_and_raw_pictures_outlive_the_drivers_buffers(plugged):
    lines = printed(
        plugged,
        """
        source, first = open_source("camera", options=SourceOptions("320x240:yuv420p"))
        kept = [first, *(source.picture(0) for _ in range(8))]
        source.use_mode(source.camera.modes[0])
        eventually(lambda: shown() == 4)
        source.close()
        print(source.mode, {number_in(to_rgba(picture)) for picture in kept})
        """,
    )
    assert lines == ["1280×720 at 30 FPS mjpeg {5}"]


@pytest.mark.parametrize(
    ("modes", "chosen"),
    [
        ([(1920, 1080, 5, "yuyv422"), (640, 480, 30, "yuyv422"), (1280, 720, 30, "mjpeg")], 2),
        ([(1280, 720, 30, "h264"), (1280, 720, 30, "mjpeg"), (1280, 720, 30, "nv12")], 2),
        ([(3840, 2160, 30, "mjpeg"), (1920, 1080, 60, "mjpeg"), (1920, 1080, 30, "mjpeg")], 1),
        ([(640, 480, 120, "gray"), (1280, 720, "30000/1001", "gray")], 1),
        ([(4096, 3000, 9, "gray"), (2048, 1500, 9, "gray"), (1920, 1080, 4, "gray")], 1),
    ],
)
def test_the_best_mode_is_the_largest_up_to_1080p_at_full_rate(modes, chosen):
    modes = [Mode((width, height), Fraction(rate), name) for width, height, rate, name in modes]
    assert best(modes) is modes[chosen]


def test_the_logs_of_directshow_and_avfoundation_are_understood():
    """The lines follow the format strings in FFmpeg's dshow.c and avfoundation.m."""
    windows, mac, cam = DirectShow(), AvFoundation(), Camera(0, "Cam", "")
    modes = windows.modes_in(
        "  pixel_format=yuyv422  min s=1280x720 fps=5 max s=1280x720 fps=10 (tv, bt470bg)\n"
        "  vcodec=mjpeg  min s=1280x720 fps=5 max s=1280x720 fps=60.0002\n"
        "  unknown compression type 0x1  min s=8x8 fps=1 max s=8x8 fps=1\n"
    )
    assert [mode.option_value for mode in modes] == ["1280x720@60:mjpeg", "1280x720@10:yuyv422"]
    for interval in (83333, 166666, 166833, 333333, 333666, 333667, 417083, 666666, 2000000):
        (mode,) = windows.modes_in(f"vcodec=mjpeg min s=8x8 fps=1 max s=8x8 fps={1e7 / interval:g}")
        assert 10**7 // Fraction(windows.options(mode)["framerate"]) == interval
    assert windows.options(modes[1])["pixel_format"] == "yuyv422"
    (mode,) = mac.modes_in("Supported modes:\n  640x480@[1.000000 30.000030]fps\n")
    assert mode.option_value == "640x480@30"
    assert "in use" in windows.error_from_log(cam, "Could not run graph (sometimes caused by...)\n")
    assert "Privacy" in mac.error_from_log(
        cam, "Failed to create AV capture input device: Cannot\n"
    )
    assert "(Odd)" in mac.error_from_log(cam, "First\nOdd\n")
