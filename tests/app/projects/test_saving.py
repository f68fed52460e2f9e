"""Projects and drafts, through the window's session."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from maskscope.app.media.clips import neighbour
from maskscope.app.media.demo import nearest_balloon
from maskscope.app.options.common import Options
from maskscope.app.playback.pacing import Pace
from maskscope.app.projects import locks
from maskscope.app.projects.store import Store
from maskscope.app.projects.stored_models import StoredSam, as_stored
from maskscope.app.session.preferences import Preferences
from maskscope.interop.system.errors import InputError
from maskscope.models.sam2.spec import SamSpec
from maskscope.models.tracking.prompts import Point
from maskscope.render.style import View
from support import models
from support.projects import open_project, write_project
from support.running import eventually, pixels, succeed
from support.sessions import running, settle
from support.videos import numbered, write_video


def add(session, shape, as_new_object=False):
    session.player.tracking.add(session.player.display.picture, shape, as_new_object)
    settle(session)


def said(session):
    session.update()
    return " ".join(message.text for message in session.messages)


def shown_ids(session):
    return np.array(session.player.display.content.ids, np.uint8)[
        session.player.display.textures.labels.read()
    ]


def go_to(session, frame):
    session.player.pipeline.seek(frame)
    settle(session)


@pytest.fixture
def sam(tiny):
    return SamSpec(tiny, 128)


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "v.mp4", 6)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        pytest.param("cpu", "webgpu", marks=pytest.mark.webgpu),
        pytest.param("cuda", "cpu", marks=pytest.mark.gpu),
    ],
)
def test_corrected_and_backward_masks_export_identically_on_another_backend(
    context, tiny, tmp_path, request, first, second
):
    variables = request.getfixturevalue("gpu" if first == "cuda" else "webgpu")
    options = {"source": "demo", "model": SamSpec(tiny, 256), "backend": first, "start": 3}
    with running(context, **options) as session:
        for frame in (4, 5):
            go_to(session, frame)
        left, _, right, bottom = nearest_balloon(5)
        add(session, (840, 240, 1000, 490), as_new_object=True)
        editor = session.player.tracking.editor
        editor.select(editor.objects[0])
        add(session, Point((left + right) / 2, bottom - 15, include=False))
        assert editor.objects[0].prompts[5].is_correction
        session.player.pipeline.looping = False
        session.player.toggle_play(-1)
        settle(session)
        seen = {}
        for frame in (2, 4, 0, 3, 1, 5):
            go_to(session, frame)
            seen[frame] = shown_ids(session)
        session.documents.save_as(path := tmp_path / "p.maskscope")
        settle(session)
    how = "--backend", second, "--budget=0", "--frames=7", "--masks", tmp_path / "out"
    succeed("export", path, *how, **(variables if second == "webgpu" else {}))
    exported = [pixels(file) for file in sorted((tmp_path / "out").iterdir())]
    assert all(np.array_equal(exported[frame], ids) for frame, ids in seen.items())
    assert all(np.unique(ids).tolist() == [0, 1, 2] for ids in exported)
    assert np.mean(exported[6] == exported[5]) > 0.97  # it had no mask, and was tracked


def test_unnamed_work_is_a_draft_that_is_offered_restored_and_then_named(
    context, sam, video, home, tmp_path
):
    with running(context, source=str(video), model=sam, home=home) as session:
        go_to(session, 2)
        add(session, Point(20, 30))
        seen = shown_ids(session)
        eventually(lambda: session.documents.current.path, "the draft")
        assert not locks.recoverable_projects(home)  # its window is open
    assert "offered at the next start" in session.closing_messages[0]
    with running(context, home=home) as session:
        (offer,) = session.documents.recoverable_projects
        session.open(str(offer.path))
        settle(session)
        assert (as_stored(session.runtime.model), session.player.display.picture.index) == (
            StoredSam(sam.origin.resolve(), sam.size, attention="focused"),
            2,
        )
        assert np.array_equal(shown_ids(session), seen)
        session.documents.save_as(path := tmp_path / "p.maskscope")
        settle(session)
        add(session, Point(90, 9), as_new_object=True)
        session.look.show(View.MASK)
        settle(session)
    assert (session.closing_messages, locks.recoverable_projects(home), offer.path.exists()) == (
        [],
        [],
        False,
    )
    with closing(open_project(path)) as document:
        assert (len(document.editor.objects), document.setup.style.view) == (2, View.MASK)
    assert Preferences(home).recent == [str(path), str(video)]


def test_neither_the_demos_own_object_nor_undone_work_leaves_a_draft(context, sam, video, home):
    with running(context, model=sam, home=home) as session:
        assert session.player.tracking.editor.objects
        session.open(str(video))
        settle(session)
        add(session, Point(20, 30))
        eventually(lambda: session.documents.current.path, "the draft")
        session.player.tracking.editor.undo()
    assert not locks.recoverable_projects(home)


def test_a_project_that_another_window_has_goes_on_as_a_draft(context, tiny, video, home, tmp_path):
    path = write_project(tmp_path / "p.maskscope", video, tiny)
    before, settings = path.read_bytes(), Options(str(path)).settings()
    with (
        closing(open_project(path, home)),
        running(context, settings=settings, home=home) as session,
    ):
        assert "open in another window" in said(session)
        add(session, Point(9, 9), as_new_object=True)
        session.documents.save_as(path)
        settle(session)
        assert "is open already" in said(session)
    assert path.read_bytes() == before
    (offer,) = locks.recoverable_projects(home)
    with closing(open_project(offer.path)) as document:
        assert [bool(document.editor.mask(o, 1)) for o in document.editor.objects] == [1, 1, 0]
    locks.dismiss(home, offer)
    assert not locks.recoverable_projects(home)


def test_a_project_that_cannot_be_written_says_so_and_ends_as_a_draft(
    context, tiny, video, home, tmp_path
):
    path = write_project(tmp_path / "p.maskscope", video, tiny)
    with running(context, settings=Options(str(path)).settings(), home=home) as session:
        path.unlink()
        add(session, Point(9, 9), as_new_object=True)
        eventually(lambda: "is not being saved" in said(session), "the warning")
    (offer,) = locks.recoverable_projects(home)
    with closing(open_project(offer.path)) as document:
        assert len(document.editor.objects) == 3


def test_an_onnx_project_brings_its_model_settings_and_hidden_classes(context, video, tmp_path):
    model = Options(model=str(models.write_linear(tmp_path / "m.onnx"))).settings().model
    with running(context, source=str(video), model=model) as session:
        session.runtime.onnx_editor.change(bgr=True)
        session.style = replace(session.style, hidden=frozenset({2}))
        settle(session)
        session.documents.save_as(path := tmp_path / "p.maskscope")
        settle(session)
    video.rename(moved := tmp_path / "moved.mp4")
    with running(context) as session:
        session.player.pipeline.looping = False
        session.open(str(path))
        settle(session)
        assert session.finder.missing.name == "v.mp4"
        session.finder.open_project(path, moved)
        settle(session)
        assert (session.runtime.onnx_editor.model.plan.how.bgr, session.style.hidden) == (True, {2})


def test_steps_go_through_a_folders_clips_with_their_projects(context, tiny, sam, tmp_path):
    for name in ("clip2.mp4", "clip10.mkv", "clip11.mp4", ".hidden.mp4"):
        write_video(tmp_path / name, 4)
    (tmp_path / "clip3.mp4").write_text("not a video")
    (tmp_path / "clip4.txt").write_text("no clip")
    write_project(tmp_path / "clip10.maskscope", tmp_path / "clip10.mkv", tiny)

    def step(*directions):
        for direction in directions:
            session.finder.step(direction)
        settle(session)
        return session.player.position.source.name, len(session.player.tracking.editor.objects)

    with running(context, source=str(tmp_path / "clip2.mp4"), model=sam) as session:
        add(session, Point(20, 30))
        assert step(1) == ("clip2.mp4", 1)
        assert "clip3.mp4 is not a video" in said(session)
        assert step(1) == ("clip10.mkv", 2)
        assert step(1) == step(1) == ("clip11.mp4", 0)
        assert "the last clip" in said(session)
        assert step(-1, -1, -1) == ("clip2.mp4", 1)


def test_a_project_that_is_visited_again_has_its_own_model_and_needs_its_own_source(
    context, tiny, sam, video, home, tmp_path
):
    def visit(what):
        session.open(str(what))
        settle(session)
        return session.player.position.source.name, session.runtime.traits.takes_prompts

    path = write_project(tmp_path / "v.maskscope", video, tiny)
    with running(context, settings=Options(str(path)).settings(), home=home) as session:
        session.player.pipeline.looping = False
        visit(other := write_video(tmp_path / "w.mp4", 2))
        assert visit(models.write_linear(tmp_path / "m.onnx")) == ("w.mp4", False)
        assert visit(video) == ("v.mp4", True)
        visit(other)
        write_video(video, 5)
        assert visit(path) == ("w.mp4", True)
        assert "v.mp4 has changed, or is not" in said(session)
        assert (visit(video), session.player.tracking.editor.objects) == (("v.mp4", True), ())
    with closing(Store(path)) as store:
        assert (store.read().setup.model, store.mask_length(0) + store.mask_length(1)) == (
            StoredSam(sam.origin.resolve(), sam.size),
            6,
        )


def test_prompts_on_the_command_line_leave_the_project_alone(context, tiny, video, home, tmp_path):
    before = (path := write_project(tmp_path / "p.maskscope", video, tiny)).read_bytes()
    with running(context, settings=Options(str(path), point=["99,9"]).settings(), home=home):
        pass
    assert path.read_bytes() == before
    assert [offer.is_draft for offer in locks.recoverable_projects(home)] == [True]


def test_a_folder_of_pictures_has_such_folders_for_neighbours(tmp_path):
    for name in "abc":
        (tmp_path / name).mkdir()
    for name in "ac":
        Image.fromarray(numbered(1)).save(tmp_path / name / "0.png")
    assert neighbour(str(tmp_path / "a"), 1) == tmp_path / "c"
    with pytest.raises(InputError, match="Only a file or a folder"):
        neighbour("demo", 1)


@pytest.mark.parametrize("text", ["", "[1]", '{"size": [1, "x"], "recent": 3, "profiler": 1}'])
def test_senseless_preferences_count_as_missing(home, text):
    (home / "window.json").write_text(text)
    kept = Preferences(home)
    assert (kept.pair("size"), kept.recent, kept.flag("profiler", False)) == (None, [], False)
    kept.note_recent("a")
    assert Preferences(home).recent == ["a"]


def test_two_windows_share_preferences_and_a_newer_file_is_left_alone(home):
    one, other = Preferences(home), Preferences(home)
    one.note_recent("a")
    other.note_recent("b")
    one.set(size=(700, 500))
    assert (Preferences(home).recent, Preferences(home).pair("size")) == (["b", "a"], (700, 500))
    (home / "window.json").write_text(newer := json.dumps({"version": 2}))
    one.set(size=(9, 9))
    assert (home / "window.json").read_text() == newer


def test_a_chosen_pace_outlasts_opening_a_project(context, tiny, tmp_path):
    project = write_project(tmp_path / "p.maskscope", write_video(tmp_path / "v.mp4", 3), tiny)
    with running(context, pace=Pace.MAX) as session:
        session.open(str(project))
        settle(session)
        assert (len(session.objects), session.player.pace) == (2, Pace.MAX)


def test_max_pace_is_kept_in_version_2_and_only_while_it_is_chosen(context, tiny, tmp_path, home):
    project = write_project(tmp_path / "p.maskscope", write_video(tmp_path / "v.mp4", 3), tiny)
    for choice, found, version in (
        (Pace.MAX, Pace.EVERY_FRAME, 2),
        (Pace.REALTIME, Pace.MAX, 1),
        (None, Pace.EVERY_FRAME, 1),
    ):
        with running(context, home=home, settings=Options(str(project)).settings()) as session:
            assert session.player.pace == found
            session.player.chosen_pace = choice
            settle(session)
        with closing(sqlite3.connect(project)) as db:
            assert db.execute("PRAGMA user_version").fetchone() == (version,)
