"""What the window says and offers before any work is done."""

import threading
from dataclasses import replace

import pytest

from maskscope.app.options.common import Options
from maskscope.app.runtime import first_size
from maskscope.app.runtime.jobs import MODELS
from maskscope.app.session import runtime_controller
from maskscope.models.backends import slicing
from support import models
from support.desktop import viewer
from support.sessions import finish_jobs, running
from support.videos import write_video


@pytest.mark.parametrize(("click_s", "size"), [(0.5, 1024), (2, 768), (4, 512), (60, 384)])
def test_a_slower_cpu_gets_a_smaller_input(click_s, size):
    assert first_size.size_for(click_s) == size
    assert first_size.size_for_this_cpu() in (384, 512, 768, 1024)


def test_the_window_starts_at_that_size_on_the_cpu(context, tiny, monkeypatch):
    monkeypatch.setattr(runtime_controller, "size_for_this_cpu", lambda: 128)
    settings = replace(Options(model=str(tiny), backend="cpu").settings(), may_choose_size=True)
    with running(context, settings=settings) as session:
        assert session.runtime.model.size == session.runtime.chosen_size == 128


def test_setting_a_budget_can_be_cancelled(context, tmp_path, monkeypatch):
    model = models.write_unet(tmp_path / "m.onnx", 32, 4, nodes=60)
    has_begun, may_go_on, cut = threading.Event(), threading.Event(), slicing._Slicer.cut

    def held_up(*arguments):
        has_begun.set()
        may_go_on.wait(60)
        return cut(*arguments)

    with running(context, settings=Options(model=str(model), backend="cpu").settings()) as session:
        monkeypatch.setattr(slicing._Slicer, "cut", held_up)
        loaded = session.runtime.loaded
        session.runtime.choose_budget(0.01)
        assert has_begun.wait(60)
        session.jobs.cancel(session.jobs.first_of(MODELS))
        may_go_on.set()
        finish_jobs(session)
        assert session.runtime.loaded is loaded
        assert "Slicing was cancelled." in [message.text for message in session.messages]


def test_files_are_filtered_keys_are_grouped_and_confidence_has_a_scale(display, tmp_path):
    write_video(tmp_path / "v.mp4", 2), models.write_linear(tmp_path / "m.onnx")
    with viewer(display, "v.mp4", "--model=m.onnx", "--backend=cpu", cwd=tmp_path) as window:
        window.rect("Export")
        window.press("4")
        window.rect("CONFIDENCE")
        window.press("F1")
        window.rect("key list/PLAYBACK")
        window.press("Escape", "o")
        window.rect("files/v.mp4")
        window.click("files/Models")
        window.wait_until_gone("files/v.mp4")
        window.rect("files/m.onnx")
