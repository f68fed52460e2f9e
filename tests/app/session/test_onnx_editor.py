"""Changing the user's own model in the window, and its files under it."""

from contextlib import closing

import numpy as np
import pytest
from imgui_bundle import imgui
from PIL import Image

from maskscope.app.commands.shot import draw_window
from maskscope.app.ui import widgets
from maskscope.app.ui.pages import Page
from maskscope.app.ui.screen import Screen
from maskscope.models.model import Role
from maskscope.models.onnx.choices import Choices
from maskscope.models.onnx.spec import OnnxSpec
from maskscope.models.preprocessing.input_spec import Fit
from support import models
from support.running import eventually
from support.sessions import running, settle


@pytest.fixture
def session(context, tmp_path, backend):
    """A red picture, so that class 0 wins."""
    Image.new("RGB", (64, 48), "red").save(tmp_path / "red.png")
    model = OnnxSpec(models.write_linear(tmp_path / "m.onnx"), Choices(std=(2,)))
    with running(context, source=str(tmp_path / "red.png"), model=model, backend=backend) as opened:
        yield opened


def winner(session):
    settle(session)
    return int(np.argmax(session.player.display.counts.pixels))


def said(session):
    eventually(lambda: (session.update(), session.messages)[1], "a message")
    return session.messages.pop().text


def test_a_change_shows_at_once_and_is_saved_for_later_runs(session, context, tmp_path):
    outputs = session.runtime.onnx_editor.model.outputs
    session.runtime.onnx_editor.change(bgr=True, fit=Fit.LETTERBOX)
    assert (winner(session), session.runtime.onnx_editor.model.outputs is outputs) == (2, True)
    session.runtime.onnx_editor.revert()
    assert winner(session) == 0
    session.runtime.onnx_editor.change_from_text("mean", "1, -1, 0")
    session.runtime.onnx_editor.change_from_text("std", "0")
    assert (said(session).startswith("Std takes"), winner(session)) == (True, 1)
    session.runtime.choose_backend("cpu")
    assert winner(session) == 1
    session.runtime.onnx_editor.save()
    assert said(session) == f"Saved {tmp_path / 'm.maskscope.toml'}"
    later = {"source": str(tmp_path / "red.png"), "model": OnnxSpec(tmp_path / "m.onnx")}
    with running(context, **later) as again:
        model = again.runtime.onnx_editor.model
        assert (winner(again), model.plan.how.std, model.doubts) == (1, (2,), ())


def test_a_model_that_changes_on_disk_is_reloaded_and_a_broken_one_leaves_it_running(
    session, tmp_path
):
    path, toml = tmp_path / "m.onnx", tmp_path / "m.maskscope.toml"
    models.write_linear(path, np.roll(np.eye(3), 1, axis=0))
    assert (said(session), winner(session)) == ("Reloaded m.onnx", 1)
    path.write_bytes(path.read_bytes()[:50])
    assert ("truncated" in said(session), winner(session)) == (True, 1)
    models.write_linear(path)
    toml.write_text("bgr = ")
    assert ("not valid TOML" in said(session), winner(session)) == (True, 1)
    toml.write_text("bgr = true")
    assert (said(session), winner(session)) == ("Reloaded m.onnx", 2)


def test_a_second_model_takes_the_firsts_choices_until_its_own_file_has_others(session, tmp_path):
    session.runtime.onnx_editor.change(bgr=True)
    settle(session)
    session.runtime.use_companion(Role.BESIDE, str(models.write_linear(tmp_path / "b.onnx")))
    settle(session)
    assert session.runtime.companions[Role.BESIDE].plan.inherits
    session.messages.clear()
    (tmp_path / "b.maskscope.toml").write_text("bgr = false\nstd = [1]")
    assert said(session) == "Reloaded b.onnx"
    assert not session.runtime.companions[Role.BESIDE].plan.inherits


def test_a_dropped_labels_file_names_the_classes_unless_it_does_not_fit(session, tmp_path):
    path = tmp_path / "names.txt"
    path.write_text("red\ngreen\nblue")
    session.open_dropped([str(path), str(models.write_linear(tmp_path / "other.onnx"))])
    settle(session)
    path.write_text("red")
    session.open_dropped([str(path)])
    assert "3 classes but labels in the window names 1" in said(session)
    assert (session.player.display.content.names, session.style.hidden) == (
        ("red", "green", "blue"),
        set(),
    )


def test_a_crop_that_misses_the_picture_is_dropped(session):
    session.runtime.onnx_editor.change_from_text("crop", "64,0,99,9")
    assert "outside the picture" in said(session)
    assert (winner(session), sum(session.player.display.counts.pixels)) == (0, 64 * 48)


def test_a_decoder_sets_the_source_aside_and_the_next_model_brings_it_back(session, tmp_path):
    session.open_dropped([str(models.write_decoder(tmp_path / "decoder.onnx"))])
    settle(session)
    session.runtime.onnx_editor.change(values={"z": (9, -9)})
    settle(session)
    assert session.screenshot()[[0, 27], 0, 0].tolist() == [255, 0]
    draw_window(session)
    session.open_dropped([str(tmp_path / "m.onnx")])
    assert (winner(session), session.player.position.source.name) == (0, "red.png")


def test_the_setup_page_matches_its_reference(match_reference, context, balloons):
    said = Choices(crop=(200, 40, 1100, 560), fit=Fit.LETTERBOX)
    with running(context, model=OnnxSpec(balloons, said), backend="cpu", start=60) as session:
        session.runtime.onnx_editor.shows_input = True
        settle(session)
        match_reference("window-setup", draw_window(session, Page.SETUP))


def test_names_are_drawn_whole_whatever_they_hold(context):
    def ink(draw):
        draw_list = imgui.get_window_draw_list()
        before = len(draw_list.vtx_buffer)
        draw()
        return len(draw_list.vtx_buffer) - before

    with running(context) as session, closing(Screen(session)):
        imgui.get_io().display_size = imgui.ImVec2(800, 600)
        imgui.backends.opengl3_new_frame()
        imgui.new_frame()
        with widgets.panel("test", (0, 0, 800, 600)):
            for draw in (widgets.text, lambda name: widgets.combo("Output", [name], name, "")):
                odd, plain = (ink(lambda n=n, draw=draw: draw(n)) for n in ("%s##é%n", "abcdefg"))
                assert odd == plain > 0
        imgui.end_frame()
