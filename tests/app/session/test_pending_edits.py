"""An edit that is still being made when the user goes on to something else."""

import shutil
import threading
from contextlib import closing

import pytest

from maskscope.app.exports.outputs import Outputs
from maskscope.app.projects import locks
from maskscope.app.projects.detected_tracks import DetectedTracks
from maskscope.app.runtime.jobs import EDITS, FILES
from maskscope.interop.system.errors import InputError
from maskscope.models.model import Role
from maskscope.models.sam2.spec import SamSpec
from maskscope.models.tracking.prompts import Point
from support.detectors import write_colour_detector, write_traffic
from support.projects import open_project
from support.running import eventually, pixels
from support.sessions import running
from support.soak import settle_paused
from support.videos import write_video


@pytest.fixture
def clips(tmp_path):
    return str(write_traffic(tmp_path / "a", 2)), str(write_video(tmp_path / "b.mp4", 2))


@pytest.fixture
def session(context, tiny, home, clips):
    how = {"source": clips[0], "model": SamSpec(tiny, 128), "backend": "cpu"}
    with running(context, home=home, **how) as session:
        yield session


@pytest.fixture
def go_on(session):
    event = threading.Event()
    yield event
    event.set()


def draw_slowly(session, go_on):
    def stroke(inside):
        go_on.wait()
        inside[10:30, 10:30] = True

    session.player.tracking.draw(session.player.display.picture, stroke)


def switch_to(session, clip):
    session.finder.open(clip)
    eventually(lambda: (session.update(), not session.finder.opener.busy)[1])
    session.jobs.finish(FILES)


def objects_in_drafts(session, home):
    session.close()
    counts = []
    for offer in locks.recoverable_projects(home):
        with closing(open_project(offer.path)) as document:
            counts.append(len(document.editor.objects))
    return counts


@pytest.mark.parametrize("route", [[1], [0], [1, 0]], ids=["another", "the same", "and back"])
def test_a_first_stroke_is_kept_when_a_source_opens_before_it_is_done(
    session, go_on, clips, home, route
):
    draw_slowly(session, go_on)
    for number in route:
        switch_to(session, clips[number])
    go_on.set()
    settle_paused(session)
    if route[-1]:
        assert not session.objects
        switch_to(session, clips[0])
    assert [o.drawn_on(0).pixels().sum() for o in session.objects] == [400]
    assert objects_in_drafts(session, home) == [1]


def test_a_first_click_is_kept_while_the_same_source_opens_again(session, clips):
    session.finder.open(clips[0])
    session.player.tracking.add(session.player.display.picture, Point(120, 30))
    settle_paused(session)
    assert len(session.objects) == 1


def test_a_first_track_is_kept_when_another_source_opens_during_its_frame(
    session, go_on, clips, home, tmp_path, monkeypatch
):
    has_begun, start = threading.Event(), DetectedTracks.start

    def start_slowly(*arguments):
        has_begun.set()
        go_on.wait()
        return start(*arguments)

    monkeypatch.setattr(DetectedTracks, "start", start_slowly)
    first = session.documents.current
    session.runtime.use_companion(Role.DETECTOR, str(write_colour_detector(tmp_path / "d.onnx")))
    eventually(lambda: (session.update(), has_begun.is_set())[1])
    switch_to(session, clips[1])
    go_on.set()
    settle_paused(session)
    assert [tracked.category for tracked in first.editor.objects] == ["red"]
    assert session.documents.find_by_source(clips[0]) is first


def test_undo_takes_back_the_stroke_that_is_not_done_and_nothing_earlier(session, go_on):
    tracking = session.player.tracking
    tracking.add(session.player.display.picture, Point(120, 30))
    tracking.editor.select(None)
    draw_slowly(session, go_on)
    tracking.undo()
    go_on.set()
    settle_paused(session)
    assert [bool(tracked.drawn) for tracked in session.objects] == [False]
    tracking.redo()
    assert [bool(tracked.drawn) for tracked in session.objects] == [False, True]


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_stroke_follows_an_object_that_changes_before_it_is_applied(session, is_removed):
    tracking, picture = session.player.tracking, session.player.display.picture
    tracking.add(picture, Point(120, 30))
    settle_paused(session)
    tracking.draw(picture, lambda inside: inside.fill(True))
    session.jobs.finish(EDITS)
    tracking.edit(lambda editor: editor.rename(editor.selected, "red"))
    if is_removed:
        tracking.edit(lambda editor: editor.remove(editor.selected))
    settle_paused(session)
    found = [(o.name, o.drawn_on(0).pixels().all()) for o in session.objects]
    assert found == ([] if is_removed else [("red", True)])
    assert not session.messages


def test_no_export_starts_without_the_stroke_that_is_not_done(session, go_on, tmp_path):
    outputs = Outputs({"masks": tmp_path / "out"})
    draw_slowly(session, go_on)
    with pytest.raises(InputError, match="Drawing is not done yet"):
        session.export(outputs)
    assert not (tmp_path / "out").exists()
    go_on.set()
    settle_paused(session)
    session.export(outputs)
    eventually(lambda: (session.update(), not session.exports.progress)[1])
    assert pixels(tmp_path / "out" / "00000.png").sum() == 400


@pytest.mark.parametrize("has_begun", [False, True])
def test_no_export_starts_without_the_import_that_is_not_done(session, tmp_path, has_begun):
    session.importer.start(tmp_path / "labels.json")
    if has_begun:
        session.importer.update()
    assert bool(session.importer.progress) == has_begun
    with pytest.raises(InputError, match=r"Importing labels\.json is not done yet"):
        session.export(Outputs({"masks": tmp_path / "out"}))


def test_closing_waits_for_the_strokes_that_are_not_done(session, go_on, home):
    draw_slowly(session, go_on)
    session.player.tracking.draw(session.player.display.picture, lambda inside: inside.fill(True))
    go_on.set()
    assert objects_in_drafts(session, home) == [1]
    assert session.objects[0].drawn_on(0).pixels().all()


def test_closing_names_an_edit_that_fails_and_saves_the_rest(session, home):
    session.player.tracking.draw(session.player.display.picture, lambda inside: None)
    session.player.tracking.draw(session.player.display.picture, lambda inside: inside.fill(True))
    assert objects_in_drafts(session, home) == [1]
    assert (
        session.closing_messages[0] == "Drawing failed. Select the object whose mask is to change."
    )


def test_a_folder_without_work_opens_again_with_its_new_pictures(session, clips):
    shutil.copy(f"{clips[0]}/00001.png", f"{clips[0]}/00002.png")
    switch_to(session, clips[0])
    settle_paused(session)
    assert session.player.length == 3
    assert not session.messages


def test_documents_without_work_do_not_pile_up(session, clips):
    for clip in clips * 3:
        switch_to(session, clip)
    settle_paused(session)
    assert session.documents._documents == [session.documents.current]
