"""Masks that are damaged, of another size, or too many to read at once."""

import gc
import sqlite3
import threading
import weakref
from contextlib import closing

import numpy as np
import pytest

from maskscope.app.media.opening import open_source
from maskscope.app.options.common import Options
from maskscope.app.projects import store, stored_masks
from maskscope.app.projects.document import Document
from maskscope.app.projects.records import Setup
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking import mask_history
from maskscope.models.tracking.mask import Origin
from maskscope.models.tracking.prompts import Point
from support.projects import bar, change, marks_in, open_project, write_project
from support.running import eventually, pixels, succeed
from support.sessions import running, settle
from support.videos import write_video

SECOND = "WHERE object = 1 AND frame = 1"
DAMAGED = "The stored mask of Object 2 on frame 1 is damaged, and will be tracked again."


@pytest.fixture
def project(tmp_path, tiny):
    return write_project(tmp_path / "p.maskscope", write_video(tmp_path / "v.mp4", 5), tiny, 5)


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(store, "_SMALL_BYTES", 0)
    monkeypatch.setattr(mask_history, "_BLOCK", 2)


def flip_a_bit(path):
    with closing(sqlite3.connect(path)) as db:
        (blob,) = db.execute(f"SELECT logits FROM masks {SECOND}").fetchone()
    data = bytearray(path.read_bytes())
    data[data.index(blob) + 9] ^= 4
    path.write_bytes(data)


@pytest.mark.parametrize(
    "spoil",
    [
        flip_a_bit,
        lambda path: change(path, f"UPDATE masks SET crc = crc + 1 {SECOND}"),
        lambda path: change(path, f"UPDATE masks SET logits = CAST(logits AS TEXT) {SECOND}"),
        lambda path: change(path, f"UPDATE masks SET area = 'x' {SECOND}"),
    ],
)
@pytest.mark.parametrize("is_large", [False, True])
def test_a_damaged_mask_is_lost_alone_and_reported_once(project, spoil, is_large, request):
    if is_large:
        request.getfixturevalue("as_if_large")
    spoil(project)
    with closing(open_project(project)) as document:
        editor = document.editor
        for _ in range(2):
            found = [[bool(editor.mask(o, frame)) for frame in range(3)] for o in editor.objects]
        assert found == [[1, 1, 1], [1, 0, 1]]
        assert (document.warnings, marks_in(document, 4)) == ([DAMAGED], [1, 0, 3, 1])


def test_an_export_and_the_window_track_a_damaged_mask_again(context, project, home, tmp_path):
    flip_a_bit(project)
    run = succeed(
        "export", project, "--masks", tmp_path, "--save-project", tmp_path / "q.maskscope"
    )
    assert DAMAGED in run.stderr
    with running(context, settings=Options(str(project)).settings(), home=home) as session:
        assert DAMAGED in [message.text for message in session.messages]
        session.player.toggle_track_all()
        eventually(lambda: (session.update(), not session.player.track_all.progress)[1])
    for path in (project, tmp_path / "q.maskscope"):
        with closing(open_project(path)) as document:
            assert (document.warnings, all(np.array(marks_in(document, 5)) & 1)) == ([], True)


@pytest.mark.parametrize("backend", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_stored_masks_come_out_the_same_at_any_size(tmp_path, tiny, backend, request):
    if backend == "cuda":
        request.getfixturevalue("gpu")
    project, how = tmp_path / "p.maskscope", ("--backend", backend, "--frames=2")
    first = "demo", "--model", tiny, "--size=256", "--save-project", project
    succeed("export", *first, *how, "--masks", tmp_path / "256")
    # This object is tracked at the other size, beside the stored one.
    for size, more in (("128", ()), ("128", ("--box=840,240,1000,490,2",)), ("384", ())):
        succeed(
            "export", project, *how, "--size", size, *more, "--masks", tmp_path / size, "--force"
        )
        for path in (tmp_path / "256").iterdir():
            ids = pixels(tmp_path / size / path.name)
            assert np.array_equal(ids == 1, pixels(path) == 1)
            assert (ids == 2).any() == bool(more)


def test_a_large_project_opens_without_listing_its_masks(project, as_if_large, monkeypatch):
    listed, rows = [], stored_masks.rows
    monkeypatch.setattr(stored_masks, "rows", lambda *a: listed.append(a[1:]) or rows(*a))
    with closing(open_project(project)) as document:
        history = document.editor.annotations.history
        assert history.get(1, 4).logits()[0].argmax() == 20
        assert (listed, history.is_listed) == ([], False)
        history.put(0, 1, bar(0, Origin(9, 1)), doubts=1)
        assert marks_in(document, 2) == [1, 3]
        assert listed == [(0, range(2)), (1, range(2))]
        assert (marks_in(document, 7), history.is_listed) == ([1, 3, 3, 1, 1, 0, 0], True)


def test_the_window_lists_a_large_project_in_the_background(context, project, home, as_if_large):
    with running(context, settings=Options(str(project)).settings(), home=home) as session:
        eventually(lambda: session.player.tracking.marks(5).tolist() == [1, 1, 3, 1, 1])
        settle(session)
        assert not session.player.track_all.why_not(session.player.position, session.runtime.model)


def test_a_commands_copy_sees_no_later_change_and_leaves_the_file_alone(project, monkeypatch):
    monkeypatch.setattr(store, "_PAGES_AT_A_TIME", 1)
    with closing(open_project(project)) as document:
        change(project, "DELETE FROM masks")
        document.editor.annotations.history.put(0, 9, bar(0, Origin(9, 1)), False)
        document.save()
        assert document.editor.annotations.history.get(1, 3)
    with closing(open_project(project)) as document:
        assert not document.editor.annotations.history.get(0, 9)


def test_prompts_hold_few_pictures_and_fetch_the_right_ones(tmp_path):
    video, held = write_video(tmp_path / "v.mp4", 30), []
    source, _ = open_source(str(video))
    with closing(source), closing(Document(str(video), source)) as document:
        for frame in range(30):
            held.append(weakref.ref(picture := source.picture(frame)))
            document.editor.add(picture, Point(5, 6))
        gc.collect()
        assert sum(each() is not None for each in held) <= 4
        document.save_copy(tmp_path / "p.maskscope", Setup())
        with closing(open_project(tmp_path / "p.maskscope")) as restored:
            for frame in (17, 3, 29):
                fetched = restored.editor.objects[0].prompts[frame].fetch_picture()
                assert np.array_equal(fetched.planes[0], source.picture(frame).planes[0])
        write_video(video, 31)
        with pytest.raises(InputError, match="has changed since it was opened"):
            document.editor.objects[0].prompts[0].fetch_picture()


@pytest.mark.parametrize("is_moved", [False, True])
def test_work_can_be_saved_after_the_copy_has_failed(project, monkeypatch, tmp_path, is_moved):
    connect, has_failed = store._connect, threading.Event()

    def full_once(path):
        if path is None and not has_failed.is_set():
            has_failed.set()
            raise sqlite3.OperationalError("database or disk is full")
        return connect(path)

    monkeypatch.setattr(store, "_connect", full_once)
    before = project.read_bytes()
    with closing(open_project(project)) as document:
        document.editor.annotations.history.put(0, 5, bar(0, Origin(9, 1)), False)
        if not is_moved:
            document.save()
        document.save_as(tmp_path / "q.maskscope")
    with closing(open_project(tmp_path / "q.maskscope")) as document:
        assert all(document.editor.annotations.history.get(0, frame) for frame in range(6))
    assert (has_failed.is_set(), project.read_bytes()) == (True, before)
