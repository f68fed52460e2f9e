"""A machine that misbehaves. Nothing may hang, crash, or lose a prompt."""

import resource
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import numpy as np
import pytest
from PIL import Image

from maskscope.app.commands.shot import draw_window
from maskscope.app.exports.outputs import Outputs
from maskscope.app.media.demo import DemoSource
from maskscope.app.options.common import Options
from maskscope.app.playback.mask_compressor import MaskCompressor
from maskscope.app.projects import locks
from maskscope.app.runtime.engine import HostEngine
from maskscope.app.ui import screen
from maskscope.interop.cuda.driver import cu
from maskscope.interop.system.errors import CudaError
from maskscope.models.sam2.spec import SamSpec
from maskscope.models.tracking.prompts import Point
from maskscope.render.palette import palette
from support import hub, models
from support.desktop import viewer, virtual_display
from support.projects import open_project
from support.running import (
    COMMAND,
    environment,
    eventually,
    maskscope,
    pixels,
    with_fault,
)
from support.sessions import running, settle, wait_for_progress
from support.videos import write_video

SQUARE, BESIDE = (91, 258), (483, 234)  # in the picture's pixels
NO_GPU, ON_NVIDIA = {"CUDA_VISIBLE_DEVICES": ""}, {"__GLX_VENDOR_LIBRARY_NAME": "nvidia"}


@pytest.fixture
def square(tmp_path, tiny):
    """The arguments that track a red square."""
    rgb = np.full((360, 640, 3), 230, np.uint8)
    rgb[200:320, 60:180] = 200, 0, 0
    Image.fromarray(rgb).save(tmp_path / "square.png")
    return "square.png", "--model", tiny, "--size=128", "--opacity=1", "--box=55,195,185,325"


def wait_for_mask(window):
    window.wait_for_picture(SQUARE, palette(2)[1])


def objects_offered(home):
    (offer,) = locks.recoverable_projects(home)
    with closing(open_project(offer.path)) as document:
        return len(document.editor.objects)


def said(session):
    return " ".join(message.text for message in session.messages)


# Workers


@pytest.mark.parametrize(
    ("kind", "method"),
    [(HostEngine, "process"), (MaskCompressor, "submit"), (DemoSource, "picture")],
)
def test_a_worker_that_dies_is_reported_and_comes_back(context, monkeypatch, kind, method):
    def die(*_, **__):
        raise SystemExit(3)

    with running(context) as session:
        with monkeypatch.context() as patch:
            patch.setattr(kind, method, die)
            session.player.pipeline.seek(50)
            eventually(
                lambda: (session.update(), "A worker ended" in said(session))[1], "the report"
            )
        session.player.pipeline.seek(60)
        settle(session)
        assert session.player.display.picture.index == 60


def test_an_export_that_is_killed_is_reported(context, balloons, tmp_path):
    with running(context, settings=Options(model=str(balloons)).settings()) as session:
        session.export(Outputs({"coco": tmp_path / "c.json"}))
        wait_for_progress(session)
        session.exports._running._process.kill()
        eventually(
            lambda: (session.update(), "died with code -9" in said(session))[1], "the report"
        )
    assert not (tmp_path / "c.json").exists()


def test_with_a_worker_that_hangs_the_window_answers_saves_and_closes(
    display, square, tmp_path, home, capfd
):
    with viewer(display, *square, cwd=tmp_path, fault="hanging frame", **NO_GPU) as window:
        wait_for_mask(window)
        (tmp_path / "trigger").touch()
        window.move(beside := window.on_picture(*BESIDE))
        eventually((tmp_path / "reached").exists, "the hang")
        before = window.colour(beside)
        window.click(beside)
        eventually(lambda: window.colour(beside) != before, "the click")
        assert window.close() == 0
    assert "still loading or running" in capfd.readouterr().err
    assert objects_offered(home) == 2


def test_closing_during_a_load_does_not_wait_for_it(display, square, tmp_path, home):
    (tmp_path / "trigger").touch()
    command = [*with_fault("hanging load"), *map(str, square)]
    with subprocess.Popen(command, cwd=tmp_path, env=environment(DISPLAY=display)) as process:
        eventually(
            lambda: (tmp_path / "reached").exists() and list(home.glob("drafts/*.maskscope"))
        )
        subprocess.run(
            ["xdotool", "search", "--sync", "--onlyvisible", "--name", "maskscope"],
            env=environment(DISPLAY=display),
            timeout=40,
        )
        process.terminate()
        assert process.wait(60) == 0
    assert objects_offered(home) == 1


def test_closing_during_a_download_ends_it(display, tiny, tmp_path, capfd):
    with hub.serving({"facebook/sam2.1-hiera-tiny": tiny}) as server:
        server.stalls = "model.safetensors"
        with viewer(display, **server.variables(tmp_path), **NO_GPU) as window:
            eventually(server.has_stalled.is_set, "the download")
            assert window.close() == 0
    assert not {"Traceback", "Leaving"} & set(capfd.readouterr().err.split())


# The window


@pytest.mark.parametrize("size", [(1, 1), (30, 500), (500, 12)])
def test_the_panels_can_be_drawn_at_any_size(context, balloons, monkeypatch, size):
    monkeypatch.setattr(screen, "SIZE", size)
    with running(context, settings=Options(model=str(balloons)).settings()) as session:
        assert draw_window(session).shape == (*size[::-1], 4)


def test_a_hidden_or_tiny_window_comes_back_with_its_picture(display, square, tmp_path):
    with viewer(display, *square, cwd=tmp_path, **NO_GPU) as window:
        wait_for_mask(window)
        window.minimise(True)
        window.wait_for_picture(SQUARE, (0, 0, 0))
        window.minimise(False)
        wait_for_mask(window)
        size = window.geometry[2:]
        window.resize(1, 1)
        window.resize(*size)
        wait_for_mask(window)
        assert window.close() == 0


# Caches


def test_a_full_or_unwritable_cache_and_a_shared_one_give_the_same_masks(square, tmp_path, backend):
    def export(name, cache, most_bytes=resource.RLIM_INFINITY):
        command = [*COMMAND, "export", *map(str, square), "--masks", name, "--backend", backend]
        limit = ["prlimit", f"--fsize={most_bytes}", "--"] * (most_bytes > 0)
        variables = environment(MASKSCOPE_CACHE=str(tmp_path / cache), PYTHONDONTWRITEBYTECODE="1")
        done = subprocess.run([*limit, *command], cwd=tmp_path, env=variables, capture_output=True)
        assert done.returncode == 0, done.stderr
        return pixels(tmp_path / name / "square.png")

    cases = ("a", "shared"), ("b", "shared"), ("c", "square.png/cache"), ("d", "full", 4000)
    with ThreadPoolExecutor(4) as together:
        first, *others = together.map(lambda case: export(*case), cases)
    assert first.any()
    assert all(np.array_equal(first, other) for other in others)
    assert not list(tmp_path.glob("**/*.partial"))


def test_a_download_into_an_unwritable_cache_names_that(tmp_path):
    (tmp_path / "repo").mkdir()
    model = models.write_linear(tmp_path / "repo" / "model.onnx")
    with hub.serving({"a/b": model.parent}) as server:
        run = maskscope("inspect", "hf:a/b", **server.variables(model / "cache"))
    assert (run.returncode, "set HF_HOME" in run.stderr) == (1, True), run.stderr


def test_without_a_config_folder_a_project_is_still_saved(context, tiny, tmp_path):
    home = write_video(tmp_path / "v.mp4", 2) / "config"
    with running(context, source=str(home.parent), model=SamSpec(tiny, 128), home=home) as session:
        session.player.tracking.add(session.player.display.picture, Point(9, 9))
        eventually(
            lambda: (session.update(), "is not being saved" in said(session))[1], "a warning"
        )
        session.documents.save_as(tmp_path / "p.maskscope")
        settle(session)
    with closing(open_project(tmp_path / "p.maskscope")) as document:
        assert (len(document.editor.objects), session.closing_messages) == (1, [])


# The GPU


@contextmanager
def memory_taken(gpu):
    gpu.bind()
    blocks, margin = [], cu.cuMemAlloc(32 << 20)  # so that a model that made room can come back
    for size in (1 << 32, 1 << 28, 1 << 24, 1 << 21):
        with suppress(CudaError):
            while True:
                blocks.append(cu.cuMemAlloc(size))
    cu.cuMemFree(margin)
    try:
        yield
    finally:
        gpu.bind()
        for block in blocks:
            cu.cuMemFree(block)


def test_without_gpu_memory_it_says_so_and_goes_on_once_there_is_some(context, gpu, tiny, tmp_path):
    """It fills the card, so nothing else may run on that."""
    Image.new("RGB", (6000, 4000)).save(large := tmp_path / "large.jpg")
    with running(context, model=SamSpec(tiny, 256), backend="cuda") as session:
        before = session.screenshot()
        with memory_taken(gpu):
            for action in (
                lambda: session.runtime.use_sam(size=1024),
                lambda: session.open(str(large)),
            ):
                session.messages.clear()
                action()
                settle(session)
                assert "memory" in said(session)
        session.open("demo")
        settle(session)
        assert (session.runtime.backend, session.runtime.model.size) == ("cuda", 256)
        assert np.array_equal(session.screenshot(), before)


@pytest.mark.parametrize("precision", ["float16", "float32"])
def test_a_sticky_cuda_error_saves_the_work_and_says_why_it_ends(
    gpu, square, tmp_path, home, capfd, precision
):
    how = {"cwd": tmp_path, "fault": "bad address", **ON_NVIDIA}
    with (
        virtual_display() as display,  # of its own, with the mouse elsewhere
        viewer(display, *square, "--backend=cuda", "--precision", precision, **how) as window,
    ):
        wait_for_mask(window)
        (tmp_path / "trigger").touch()
        window.move(window.on_picture(*BESIDE))
        assert window._process.wait(60) == 1
    told = capfd.readouterr().err
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in told
    assert "offered at the next start" in told
    assert objects_offered(home) == 1


def test_a_sticky_cuda_error_ends_an_export_without_a_half_file(gpu, balloons, tmp_path):
    command = [
        *with_fault("bad address"),
        "export",
        "--model",
        balloons,
        "--masks=m",
        "--coco=c.json",
    ]
    with subprocess.Popen(
        command, cwd=tmp_path, env=environment(), stderr=subprocess.PIPE
    ) as process:
        eventually((tmp_path / "m" / "00005.png").exists, "some masks")
        (tmp_path / "trigger").touch()
        told = process.communicate(timeout=60)[1].decode()
    assert (process.returncode, "CUDA_ERROR_ILLEGAL_ADDRESS" in told) == (1, True), told
    assert {path.name for path in tmp_path.iterdir()} == {"m", "trigger", "stray.cu"}
