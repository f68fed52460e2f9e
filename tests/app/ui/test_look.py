"""Edges, backgrounds, effects and sending, in the session and in the real window."""

import os
from contextlib import closing
from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image

from maskscope.app.commands.shot import draw_window
from maskscope.app.options.common import Options
from maskscope.app.options.look import LookOptions
from maskscope.app.options.onnx import OnnxOptions
from maskscope.app.ui.pages import LOOK
from maskscope.models.model import Role
from maskscope.render.style import Effect
from support import models
from support.desktop import viewer
from support.detectors import TRAFFIC, discs, write_colour_detector
from support.projects import open_project, write_project
from support.running import eventually, pixels
from support.sessions import finish_jobs, running, settle
from support.videos import write_video
from support.window_steps import ON_NVIDIA

STILL = discs(5, TRAFFIC | {0: lambda _: (140, 60)})
MODEL = "--model=m.onnx", "--labels=labels.txt"
RED, GREEN, GROUND = (140, 60), (55, 90), (100, 10)


@pytest.fixture
def files(tmp_path):
    """The model's class 1 is the red disc, and 2 the green one."""
    Image.fromarray(STILL).save(tmp_path / "still.png")
    Image.new("RGB", (8, 8), (250, 200, 0)).save(tmp_path / "sand.png")
    weights = [(1, 1, 1), (4, 0, -4), (-4, 4, 0)]
    models.write_linear(tmp_path / "m.onnx", weights, 0, (192, 128))
    (tmp_path / "labels.txt").write_text("background\nface\nplate\n")
    return tmp_path


@pytest.fixture(params=["copy", pytest.param("zero-copy", marks=pytest.mark.gpu)])
def opened_window(request, display, files):
    on_gpu = request.param == "zero-copy" and request.getfixturevalue("gpu")
    where = f"--display={request.param}", f"--backend={'cuda' if on_gpu else 'cpu'}"
    changes = {"HOME": str(files)} | (ON_NVIDIA if on_gpu else {})  # where recordings go
    return lambda *given: viewer(display, *given, *MODEL, *where, cwd=files, **changes)


def test_the_look_tab_matches_its_reference(context, balloons, match_reference):
    look = LookOptions(refine=True, effect=["pixelate,1", "blur,2"], background="#203040")
    options = Options("demo", str(balloons), backend="cpu", look=look)
    with running(context, settings=options.settings()) as session:
        session.meter.reset()
        match_reference("window-look", draw_window(session, tab=LOOK))


def test_another_model_gets_the_effect_on_all_its_classes(context, files, balloons):
    look = LookOptions(effect=["fill,1"])
    options = Options(str(files / "still.png"), str(files / "m.onnx"), backend="cpu", look=look)
    with running(context, settings=options.settings()) as session:
        assert session.style.effects.by_subject == ((1, Effect.FILL),)
        session.open(str(balloons))
        finish_jobs(session)
        assert session.style.effects.by_subject == ((None, Effect.FILL),)
        session.style = replace(session.style, background=files / "labels.txt")
        settle(session)
        assert any("background cannot be shown" in message.text for message in session.messages)


def test_another_source_gets_an_objects_effect_on_all(context, files, tiny):
    look, size = LookOptions(effect=["fill,1"]), OnnxOptions(size="128")
    options = Options("demo", str(tiny), backend="cpu", look=look, onnx=size)
    with running(context, settings=options.settings()) as session:
        assert session.style.effects.by_subject == ((1, Effect.FILL),)
        session.open(str(files / "still.png"))
        settle(session)
        assert session.style.effects.by_subject == ((None, Effect.FILL),)
        assert any("other objects" in message.text for message in session.messages)


def test_a_file_that_is_sent_or_bare_is_hidden_while_it_has_no_masks(context, files):
    options = Options(str(files / "still.png"), "none", look=LookOptions(effect=["fill"]))
    with running(context, settings=replace(options.settings(), is_bare=True)) as session:
        assert not session.screenshot()[..., :3].any()


def test_a_misspelt_class_hides_all(context, files):
    look = LookOptions(effect=["fill,fase"])
    options = Options(str(files / "still.png"), str(files / "m.onnx"), backend="cpu", look=look)
    with running(context, settings=options.settings()) as session:
        assert not session.screenshot()[[60, 90], [140, 55], :3].any()
        assert any("fase hides nothing" in message.text for message in session.messages)


def test_a_live_picture_shows_for_the_first_click_but_is_not_sent(context, files, web, tiny):
    web.draw, look = lambda _: STILL, LookOptions(effect=["fill"])
    options = Options(f"{web.url}/camera", str(tiny), onnx=OnnxOptions(size="128"), look=look)
    with running(
        context, playing=True, settings=replace(options, backend="cpu").settings()
    ) as session:
        display = session.player.display

        def wait_for(condition):
            eventually(lambda: (session.update(), condition())[1])

        wait_for(lambda: display.content.awaits_prompt)
        assert not session.screenshot()[..., :3].any()
        display.draw(session.look.window_style)
        assert display.read()[60, 140, 0] > 200

        detector = write_colour_detector(files / "d.onnx")
        web.draw = lambda _: discs(0, {})
        wait_for(
            lambda: (display.draw(session.look.window_style), display.read()[60, 140, 0] < 150)[1]
        )
        session.runtime.use_companion(Role.DETECTOR, str(detector))
        wait_for(lambda: display.content.found_nothing)
        assert session.screenshot()[..., :3].all()
        web.draw = lambda _: STILL
        wait_for(lambda: len(session.objects) == 3 == len(display.content.ids) - 1)
        shown = session.screenshot()[..., :3].any(axis=-1)
        assert shown[[60, 90, 5], [140, 55, 100]].tolist() == [False, False, True]


def test_the_dialog_tells_of_untracked_frames_and_the_project_keeps_it_all(
    display, files, tiny, home
):
    write_project(files / "p.maskscope", write_video(files / "v.mp4", 6), tiny)
    with viewer(display, "p.maskscope", "--backend=cpu", "--start=1", cwd=files) as window:
        window.click("Look")
        window.click("For")
        window.click("Every cup")
        window.click("Pixelate")
        window.rect("Every cup: pixelate")
        window.press("i", "x")
        unsure = "1 doubtful, from frame 2; 3 untracked, from frame 3"
        window.rect(f"Check that all is hidden on these frames: {unsure}.")
        assert window.close() == 0
    with viewer(display, "p.maskscope", "--backend=cpu", cwd=files) as window:
        window.rect("In 1")
        window.rect("OBJECTS, 2 OF 128")
        assert window.close() == 0
    with closing(open_project(files / "p.maskscope")) as document:
        assert document.setup.style.effects.by_subject == (("cup", Effect.PIXELATE),)
        assert document.setup.bounds == range(1, 6)


def test_the_window_shows_what_it_exports(opened_window, files):
    with opened_window("still.png") as window:
        window.click("Look")
        window.click("Colour")
        window.wait_for_picture(GROUND, (0, 177, 64))
        window.click("File…")
        window.wait_until_typing()
        window.type("sand.png")
        window.press("Return")
        window.wait_for_picture(GROUND, (250, 200, 0))
        window.click("Refine")
        window.click("feather", across=0.15)
        window.click("For")
        window.click("face (1)")
        window.click("Fill")
        window.wait_for_picture(RED, (0, 0, 0))
        window.wait_for_picture(GREEN, (0, 230, 0))
        window.click("Matte")
        window.wait_for_picture(GREEN, (255, 255, 255))
        shown = [window.colour(window.on_picture(x + 0.5, 90.5))[0] for x in range(66, 76)]

        window.press("x")
        window.click("export/Video")
        window.click("export/Frames")
        window.rect("No effect applies to Frames, whose frames show what was hidden.")
        window.click("cutout format")
        window.click("cutout.mov")
        window.click("export/Matte")
        window.click("export/Export")
        eventually((files / "still-export" / "cutout.mov").exists, "the cut-out")
    assert pixels(files / "still-export" / "matte" / "still.png")[90, 66:76].tolist() == shown
    assert len(set(shown)) > 4


def test_a_bare_window_sends_a_live_source_and_records_it_with_one_click(opened_window, files, web):
    web.draw = lambda _: STILL
    os.mkfifo(files / "fifo")
    options = "--effect=fill,face", "--send=fifo", "--bare"
    with opened_window(f"{web.url}/camera", *options) as window:
        with (files / "fifo").open("rb") as pipe, av.open(pipe, format="yuv4mpegpipe") as reader:
            frames = (frame.to_ndarray(format="rgb24") for frame in reader.decode(video=0))

            def shows_green():
                rgb = next(frames)
                assert rgb[RED[::-1]].max() < 5
                return rgb[GREEN[::-1]][1] > 200

            eventually(shows_green, "a frame with masks")
        assert not window.has("side")
        assert window.picture.top == 0
        assert not np.any(window.colour(window.on_picture(*RED)))
        window.press("F11")
        window.click("Look")
        window.rect("Stop")
        window.click("Record")
        window.click("export/Record")
        eventually(lambda: [*files.glob("*/video.mp4")], "the recording")
        assert window.close() == 0
