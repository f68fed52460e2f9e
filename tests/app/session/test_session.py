"""The window's behaviour and its looks, without a display."""

import threading

import numpy as np
import pytest

from maskscope.app.commands.shot import draw_window
from maskscope.app.ui import theme
from maskscope.app.ui.profiler import bar_colour
from maskscope.app.ui.viewport import Viewport
from maskscope.models.onnx.choices import Choices
from maskscope.models.onnx.spec import OnnxSpec
from support import models
from support.device import own_gpu_bytes
from support.running import eventually
from support.servers import web_server
from support.sessions import finish_jobs, running
from support.videos import number_in, write_resizing_video, write_video


def next_numbers(session, count):
    numbers = []
    for _ in range(count):
        eventually(session.update)
        numbers.append(number_in(session.player.display.textures.picture.read()))
        assert numbers[-1] == session.player.display.picture.index
    return numbers


def assert_plays_on(session):
    numbers = next_numbers(session, 5)
    assert numbers == [(numbers[0] + n) % 40 for n in range(5)]


@pytest.fixture
def playing(context, tmp_path):
    video, model = write_video(tmp_path / "v.mp4"), models.write_linear(tmp_path / "m.onnx")
    with running(context, True, source=str(video), model=OnnxSpec(model)) as session:
        yield session


def test_the_window_matches_its_reference(match_reference, context, balloons):
    model = OnnxSpec(balloons, Choices(labels=models.BALLOON_NAMES))
    with running(context, model=model, backend="cpu", start=60) as session:
        match_reference("window", draw_window(session))


def test_the_first_run_with_an_error_matches_its_reference(match_reference, context):
    with running(context, backend="cpu") as session:
        session.open("missing.mp4")
        finish_jobs(session)
        match_reference("window-no-model", draw_window(session))


@pytest.mark.parametrize("name", ["bad.mp4", "bad.onnx", "bad.png"])
@pytest.mark.parametrize("content", [None, b"", b"neither a video nor a model"])
def test_a_bad_file_gives_a_message_and_playback_goes_on(playing, tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    playing.open_dropped([str(tmp_path / name)])
    finish_jobs(playing)
    (message,) = playing.messages
    assert message.is_error
    assert name in message.text
    assert (playing.player.position.source.name, playing.runtime.model.request.path.name) == (
        "v.mp4",
        "m.onnx",
    )
    assert_plays_on(playing)


def test_a_video_and_a_model_can_be_dropped_together(playing, tmp_path, balloons):
    playing.open_dropped([str(balloons), str(write_video(tmp_path / "b.mkv", size=(64, 32)))])
    finish_jobs(playing)
    assert_plays_on(playing)
    assert (playing.player.display.picture.size, playing.player.display.classes) == ((64, 32), 5)


def test_a_silent_server_holds_up_neither_the_next_source_nor_closing(playing, tmp_path):
    with web_server(tmp_path) as web:
        playing.open(f"{web.url}/silent")
        assert playing.busy == f"Opening http://127.0.0.1:{web.server_port}/silent"
        playing.open(str(write_video(tmp_path / "b.mkv")))
        finish_jobs(playing)
        assert (playing.player.position.source.name, len(playing.messages)) == ("b.mkv", 0)
        playing.open(f"{web.url}/silent")
        playing.close()
        assert "opener" in [thread.name for thread in threading.enumerate()]


def test_the_output_can_be_changed_and_the_model_closed(playing):
    playing.runtime.onnx_editor.change(tensor="negated")
    finish_jobs(playing)
    assert playing.runtime.model.output.name == "negated"
    playing.runtime.close_model()
    finish_jobs(playing)
    assert_plays_on(playing)
    assert (playing.runtime.model, playing.player.display.classes) == (None, 0)


def test_backend_and_route_switch_while_it_plays(gpu, playing):
    assert (playing.runtime.backend, playing.player.display.route) == ("cuda", "zero-copy")
    for backend, route in [("cpu", "zero-copy"), ("cuda", "copy"), ("cpu", "copy")] * 3:
        playing.runtime.choose_backend(backend)
        playing.player.switch_route(route)
        finish_jobs(playing)
        assert_plays_on(playing)
        assert (playing.runtime.backend, playing.player.display.route) == (backend, route)
    assert not playing.messages


def test_the_decoder_follows_the_backend_until_one_is_chosen(gpu, context, tmp_path):
    video = write_video(tmp_path / "v.mp4", size=(256, 192))
    with running(context, True, source=str(video)) as session:
        runtime = session.runtime
        for change, decoder in (
            (lambda: None, "gpu"),
            (lambda: runtime.choose_backend("cpu"), "cpu"),
            (lambda: runtime.choose_decoder("gpu"), "gpu"),
            (lambda: runtime.choose_backend("cuda"), "gpu"),
            (lambda: runtime.choose_decoder("cpu"), "cpu"),
        ):
            change()
            finish_jobs(session)
            assert_plays_on(session)
            assert runtime.decoder == decoder
        assert not session.messages


def test_a_switch_files_the_figures_under_what_ran_before(playing):
    for _ in range(4):
        eventually(playing.update)
        playing.player.after_swap()
    before = playing.meter.setup
    playing.runtime.close_model()
    finish_jobs(playing)
    (switch,) = playing.meter.switches
    assert (switch.setup, "inference" in switch.report.stages) == (before, True)
    assert (before.startswith("m on "), playing.meter.setup.startswith("no model")) == (True, True)
    draw_window(playing)


def test_bars_are_coloured_against_the_budget():
    colours = [bar_colour(ms, budget_ms=40) for ms in (5, 50, 67, 100)]
    assert colours == [theme.BRIGHT, theme.BRIGHT, theme.WARNING, theme.ALARM]


def test_models_load_while_cuda_plays(gpu, playing, tmp_path, balloons):
    for path in [balloons, tmp_path / "m.onnx"] * 5:
        playing.open(str(path))
        finish_jobs(playing)
        assert_plays_on(playing)
        assert (
            playing.runtime.backend,
            playing.runtime.model.request.path,
            playing.runtime.notes,
        ) == ("cuda", path, ())
    assert not playing.messages


def test_a_video_that_changes_size_plays_through(context, backend, tmp_path, balloons):
    sizes = [(128, 64), (1280, 720), (64, 48), (640, 360)]
    video = write_resizing_video(tmp_path / "v.h264", sizes, 3)
    with running(context, source=str(video), model=OnnxSpec(balloons), backend=backend) as s:
        s.player.pipeline.play()
        for index in range(1, 12):
            eventually(s.update)
            s.player.display.finish()
            width, height = sizes[index // 3]
            assert s.player.display.textures.labels.size == (width, height)
            assert sum(s.player.display.counts.pixels) == width * height
            assert number_in(s.screenshot()) == index % 3


@pytest.mark.timeout(900)
def test_200_sessions_open_and_close_without_a_leak(context, gpu, tmp_path, balloons):
    video, threads = write_video(tmp_path / "v.mp4", 2, (1280, 720)), threading.active_count()

    def used_after(cycles):
        for _ in range(cycles):
            with running(context, source=str(video), model=OnnxSpec(balloons)) as session:
                assert (session.runtime.backend, session.player.display.route) == (
                    "cuda",
                    "zero-copy",
                )
        context.enter().glFinish()
        return own_gpu_bytes(gpu)

    before = used_after(5)
    # The smallest buffer of a cycle, the model's input, would add 130 MiB.
    assert used_after(200) - before < 32 << 20
    assert threading.active_count() == threads


def test_zooming_keeps_the_pixel_under_the_cursor():
    viewport = Viewport()
    viewport.update((0, 0, 800, 600), (1600, 900))
    assert viewport.rect == (0, 75, 800, 525)
    assert viewport.pixel_at(400, 10) is None
    viewport.zoom_by(6, (200.25, 150.25))
    assert (viewport.zoom, viewport.pixel_at(200.25, 150.25)) == (3, (400, 150))
    viewport.pan(1e6, 1e6)
    assert np.allclose(viewport.rect[:2], (400, 300))
