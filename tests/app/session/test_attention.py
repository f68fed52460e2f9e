"""The choice of attention, in the window, on the command line, in a project and in the library."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from maskscope.app import api
from maskscope.app.commands.shot import draw_window
from maskscope.app.media.demo import nearest_balloon
from maskscope.app.options.common import Options
from maskscope.app.projects.stored_models import StoredSam, UnknownModelError
from maskscope.interop.frames.rgba import to_rgba
from maskscope.models.sam2.spec import SamSpec
from support import tracking
from support.desktop import viewer
from support.projects import open_project
from support.running import assert_refused, eventually, maskscope, pixels, succeed
from support.sessions import running, settle

ACCENT = 0x2F, 0x74, 0xC0


def stored_in(project):
    """The attention and the version. A project that names no attention had the exact one."""
    with closing(sqlite3.connect(project)) as db:
        (model,) = db.execute("SELECT json FROM facts WHERE name = 'model'").fetchone()
        (version,) = db.execute("PRAGMA user_version").fetchone()
    return json.loads(model).get("attention", "exact"), version


def test_bench_says_which_attention_ran_and_how_often_it_was_exact(tiny, backend):
    common = "bench", "demo", "--model", tiny, "--size=256", "--frames=5", "--backend", backend
    exact = json.loads(succeed(*common, "--json", "--attention=exact").stdout)
    focused = json.loads(succeed(*common, "--json").stdout)
    assert (exact["attention"], exact["exact_share"]) == ("exact", 1)
    assert (focused["attention"], focused["exact_share"]) == ("focused", 0)
    assert "attention focused; 0% of" in succeed(*common, "--attention=focused").stdout


def test_other_models_have_no_attention_and_other_names_are_refused(balloons, tiny):
    common = "bench", "demo", "--model", balloons, "--frames=2", "--backend=cpu"
    figures = json.loads(succeed(*common, "--json").stdout)
    assert (figures["attention"], figures["exact_share"]) == (None, None)
    assert_refused(maskscope(*common, "--attention=exact"), "--attention is for SAM 2.1")
    with pytest.raises(api.InputError, match="focused or exact, not 'fast'"):
        api.Tracker(tiny, attention="fast")
    with pytest.raises(UnknownModelError, match="the attention 'fast'"):
        StoredSam.from_json("sam2", {"size": 512, "precision": "auto", "attention": "fast"}, tiny)


def test_a_project_keeps_it_in_format_1(context, tiny, tmp_path):
    project = tmp_path / "p.maskscope"
    with running(context, model=SamSpec(tiny, 256), backend="cpu") as session:
        session.documents.save_as(project)
        for attention in ("focused", "exact", "focused", "exact"):
            session.runtime.use_sam(attention=attention)
            settle(session)
            eventually(lambda a=attention: (session.update(), stored_in(project) == (a, 1))[1])
        session.runtime.use_sam(size=128)
        settle(session)
        assert session.runtime.model.attention == "exact"
    assert Options(source=str(project)).settings().model == SamSpec(
        tiny.resolve(), 128, attention="exact"
    )
    assert Options(source=str(project), attention="focused").settings().model.attention == "focused"


def test_the_export_and_the_library_give_the_same_focused_masks(tiny, backend, tmp_path):
    common = "--backend", backend, "--frames=4", "--save-project", tmp_path / "p.maskscope"
    model = "--model", tiny, "--size=256", "--attention=focused"
    succeed("export", "demo", *model, *common, "--masks", tmp_path / "masks")
    exported = [pixels(file) for file in sorted((tmp_path / "masks").glob("*.png"))]
    with closing(open_project(tmp_path / "p.maskscope")) as document:
        assert document.setup.model.attention == "focused"
    found = {}
    for attention in ("exact", "focused"):
        with api.Tracker(tiny, size=256, backend=backend, attention=attention) as tracker:
            tracker.prompt(1, box=nearest_balloon(0))
            frames = map(to_rgba, tracking.read_all("demo", 4))
            found[attention] = np.array([tracker.track(frame).numpy() for frame in frames])
    assert np.array_equal(found["focused"], exported)
    assert 0.97 < tracking.iou(found["exact"] == 1, found["focused"] == 1) < 1


def test_a_click_switches_it_while_it_tracks(display, tiny, tmp_path):
    arguments = "demo", "--model", tiny, "--size=128"
    with viewer(display, *arguments, cwd=tmp_path, CUDA_VISIBLE_DEVICES="") as window:
        window.click("Model")
        window.wait_for_colour("focused", ACCENT)
        for button in ("exact", "focused"):
            window.click(button)
            window.move_aside()
            window.wait_for_colour(button, ACCENT)


def test_the_window_with_focused_attention_matches_its_reference(context, match_reference):
    with running(context, model=SamSpec(size=256, attention="focused"), backend="cpu") as session:
        session.player.tracking.edit(lambda editor: editor.remove(editor.objects[0]))
        settle(session)
        session.meter.reset()
        session.meter.count_attention(3, 25)
        match_reference("window-focused", draw_window(session, tab="Speed"))
