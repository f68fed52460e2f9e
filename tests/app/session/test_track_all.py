"""Track all, in the window's session."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from maskscope.app.options.common import Options
from maskscope.app.playback.pacing import Pace
from maskscope.app.runtime.jobs import MODELS
from maskscope.app.scoring.truth import TruthRequest
from maskscope.interop.system.errors import InputError
from maskscope.models.sam2.tracker import Tracker
from maskscope.models.tracking.mask_table import Mark
from maskscope.models.tracking.prompts import Point
from maskscope.models.tracking.timeline_marks import marks_of
from support.projects import open_project
from support.running import eventually, succeed
from support.sessions import running, settle

LENGTH = 12


def box(row, frame):
    return 10 + 3 * frame, 10 + 40 * row, 40 + 3 * frame, 40 + 40 * row


@pytest.fixture
def clip(tmp_path):
    """Three squares that move to the right."""
    (folder := tmp_path / "clip").mkdir()
    for frame in range(LENGTH):
        rgb = np.full((128, 128, 3), 230, np.uint8)
        for row in range(3):
            left, top, right, bottom = box(row, frame)
            rgb[top:bottom, left:right] = 200 * np.eye(3)[row]
        Image.fromarray(rgb).save(folder / f"{frame:02}.png")
    return folder


@pytest.fixture
def session(context, clip, tiny, backend, home):
    settings = Options(str(clip), str(tiny), backend=backend).settings()
    settings = replace(settings, model=replace(settings.model, size=128))
    with running(context, settings=settings, home=home) as opened:
        yield opened


@pytest.fixture
def tracked(monkeypatch):
    """Lists the id and the frame of each mask that is tracked from memory, in order."""
    found, plain = [], Tracker._query_for

    def noting(tracker, step, tracked):
        found.append((tracked.id, step.frame))
        return plain(tracker, step, tracked)

    monkeypatch.setattr(Tracker, "_query_for", noting)
    return found


def show(session, frame):
    session.player.pipeline.seek(frame)
    settle(session)


def add_object(session, row, frame):
    show(session, frame)
    player = session.player
    player.tracking.add(player.display.picture, box(row, frame), as_new_object=True)
    settle(session)


def run_until(session, condition):
    eventually(lambda: (session.update(), condition())[1])


def finish(session):
    run_until(session, lambda: not session.player.track_all.progress)
    settle(session)
    return session.messages[-1].text


def track_all(session):
    session.player.toggle_track_all()
    return finish(session)


def is_complete(document):
    annotations = document.editor.annotations
    marks = marks_of(annotations.history, annotations.scene, range(LENGTH))
    return (marks & (Mark.TRACKED | Mark.OUTDATED).value == Mark.TRACKED).all()


def logits_of(document):
    editor = document.editor
    return np.array([[editor.mask(o, n).logits(32) for n in range(LENGTH)] for o in editor.objects])


@pytest.mark.parametrize(
    ("anchor", "first", "last", "frames"),
    [(5, 3, 7, [4, 3, 6, 7]), (1, 4, 6, [2, 3, 4, 5, 6]), (10, 6, 8, [9, 8, 7, 6])],
)
def test_in_and_out_points_bound_it_but_for_the_way_from_a_prompt(
    session, tracked, anchor, first, last, frames
):
    add_object(session, 0, anchor)
    session.player.set_bounds(first, last)
    tracked.clear()
    assert track_all(session).startswith(f"Tracked the clip from frame {first} to {last} in")
    assert [frame for _, frame in tracked] == frames
    assert track_all(session).startswith("Every frame is tracked and up to date from")
    assert not is_complete(session.documents.current)


def test_it_gives_the_masks_that_an_export_gives_and_tracks_each_once(
    session, tracked, backend, tmp_path
):
    for row, frame in enumerate((2, 5, 9)):
        add_object(session, row, frame)
    document = session.documents.current
    document.save_copy(tmp_path / "before.maskscope", document.setup)
    tracked.clear()
    assert track_all(session).startswith("Tracked the clip")
    anchors = {1: 2, 2: 5, 3: 9}
    backwards = [(n, f) for f in range(8, -1, -1) for n in anchors if f < anchors[n]]
    forwards = [(n, f) for f in range(LENGTH) for n in anchors if f > anchors[n]]
    assert tracked == backwards + forwards
    assert session.player.display.picture.index == 9
    how = "--save-project=after.maskscope", "--renew", "--backend", backend
    succeed("export", "before.maskscope", *how, cwd=tmp_path)
    with closing(open_project(tmp_path / "after.maskscope")) as exported:
        assert np.array_equal(logits_of(document), logits_of(exported))
    for row, logits in enumerate(logits_of(document)):
        for frame in (0, LENGTH - 1):
            left, top, _, _ = box(row, frame)
            assert logits[frame][(top + 15) // 4, (left + 15) // 4] > 0
    assert track_all(session) == "Every frame is tracked and up to date."
    assert len(tracked) == len(backwards + forwards)


def test_it_stops_and_goes_on_and_saves_as_it_goes(session, tracked):
    add_object(session, 0, 0)
    session.player.toggle_track_all()
    progress = session.player.track_all.progress
    run_until(session, lambda: progress.done >= 2)
    assert progress.total == LENGTH
    session.player.toggle_track_all()
    assert finish(session).startswith("Tracking stopped. T goes on")
    document, reached = session.documents.current, tracked[-1][1]
    assert not is_complete(document)

    def is_saved():
        try:
            with closing(open_project(document.path)) as draft:
                return draft.editor.mask(draft.editor.objects[0], reached)
        except (InputError, TypeError, AttributeError):  # the draft is not there yet
            return False

    eventually(is_saved, "the draft")
    track_all(session)
    assert is_complete(document)
    assert tracked == [(1, frame) for frame in range(1, LENGTH)]


def test_an_edit_meanwhile_is_taken_in_and_spares_the_other_objects(session, tracked):
    add_object(session, 0, 0)
    add_object(session, 1, 0)
    player = session.player
    player.toggle_track_all()
    run_until(session, lambda: player.display.picture.index == 5)
    player.tracking.add(player.display.picture, box(1, 5))
    player.tracking.add(player.display.picture, box(2, 5), as_new_object=True)
    assert finish(session).startswith("Tracked ")
    assert is_complete(session.documents.current)
    assert [frame for n, frame in tracked if n == 1] == list(range(1, LENGTH))
    assert [frame for n, frame in tracked if n == 2 and frame < 5] == [1, 2, 3, 4]
    editor = player.tracking.editor
    assert not any(editor.mask(o, n).origin.is_guess for o in editor.objects for n in range(LENGTH))


def edit(session, frame, shape):
    show(session, frame)
    session.player.tracking.add(session.player.display.picture, shape)
    settle(session)


def play(session, start, direction=1):
    show(session, start)
    session.player.pipeline.looping = False
    session.player.pipeline.play(direction)
    settle(session)


def test_an_earlier_anchor_is_tracked_forwards_up_to_the_next(session, tracked):
    add_object(session, 0, 8)
    track_all(session)
    edit(session, 3, box(0, 3))
    tracked.clear()
    track_all(session)
    assert [frame for _, frame in tracked] == [2, 1, 0, 4, 5, 6, 7]


def test_playing_and_scoring_leave_the_masks_past_the_next_anchor(session, tracked, tmp_path):
    add_object(session, 0, 6)
    track_all(session)
    edit(session, 3, Point(120, 120, include=False))
    track_all(session)
    tracked.clear()
    for frame in range(LENGTH):
        Image.new("L", (128, 128)).save(tmp_path / f"{frame:02}.png")
    session.player.scoring.load(TruthRequest(tmp_path))
    settle(session)
    session.player.scoring.start_run()
    settle(session)
    assert (tracked, session.player.scoring.evaluation.tally.summary().frames) == ([], LENGTH)
    play(session, 0)
    assert [frame for _, frame in tracked] == [4, 5]


def test_a_correction_of_frames_that_were_played_backwards_is_carried_on(session, tracked):
    add_object(session, 0, 0)
    edit(session, 9, box(0, 9))
    track_all(session)
    play(session, 9, -1)
    edit(session, 5, Point(120, 120, include=False))
    tracked.clear()
    track_all(session)
    assert {6, 7, 8} <= {frame for _, frame in tracked} <= set(range(9))


def test_a_guess_is_replaced_from_sound_frames_only(session, tracked, backend, tmp_path):
    add_object(session, 0, 0)
    play(session, 6)
    document = session.documents.current
    document.save_copy(tmp_path / "guess.maskscope", document.setup)
    how = "--renew", "--start=8", "--save-project=renewed.maskscope", "--backend", backend
    succeed("export", "guess.maskscope", *how, cwd=tmp_path)
    editor = document.editor
    with closing(open_project(tmp_path / "renewed.maskscope")) as renewed:
        kept, guess = (e.mask(e.objects[0], 10) for e in (renewed.editor, editor))
    assert np.array_equal(kept.logits(32), guess.logits(32))
    tracked.clear()
    track_all(session)
    assert [frame for _, frame in tracked] == list(range(1, LENGTH))


def test_an_edit_just_before_a_stop_is_shown(session):
    add_object(session, 0, 0)
    player = session.player
    player.toggle_track_all()
    run_until(session, lambda: player.display.picture.index == 3)
    player.tracking.add(player.display.picture, box(1, 3), as_new_object=True)
    player.toggle_track_all()
    finish(session)
    assert (player.display.picture.index, player.display.content.ids) == (3, (0, 1, 2))


def test_it_needs_no_redraw_to_get_through_the_clip(context, clip, tiny, backend):
    options = Options(str(clip), str(tiny), box=["25,10,55,40"], start=5, backend=backend)
    settings = replace(options.settings(), pace=Pace.EVERY_FRAME, frames=2)
    settings = replace(settings, model=replace(settings.model, size=128))
    with running(context, settings=settings, paced=True) as session:
        session.player.toggle_track_all()
        eventually(lambda: is_complete(session.documents.current), "the masks")
        assert finish(session).startswith("Tracked ")


def test_it_goes_on_through_a_change_of_model_size(session):
    add_object(session, 0, 0)
    session.player.toggle_track_all()
    session.runtime.use_sam(size=160)
    # Results wait to be taken, so it is still under way when the engine changes.
    session.jobs.finish(MODELS)
    assert finish(session).startswith("Tracked ")
    editor = session.documents.current.editor
    assert [editor.mask(editor.selected, n).side for n in (0, LENGTH - 1)] == [32, 40]
    assert not any(editor.mask(editor.selected, n).origin.is_guess for n in range(LENGTH))


def test_it_says_why_it_cannot_start_or_go_on(session):
    assert track_all(session) == "There is nothing to track yet. Click an object."
    add_object(session, 0, 0)
    session.player.toggle_track_all()
    session.player.tracking.edit(lambda editor: editor.remove(editor.selected))
    assert "stopped. There is nothing to track" in finish(session)


def test_a_picture_that_cannot_be_read_ends_it_and_keeps_the_rest(session, clip):
    add_object(session, 0, 0)
    (clip / "07.png").unlink()
    session.player.toggle_track_all()
    finish(session)
    assert session.player.tracking.marks(7).all()
    assert any("07.png" in message.text for message in session.messages)
