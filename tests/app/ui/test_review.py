"""Reviewing in the session and in the real window, and exporting what is reviewed."""

import json
from collections import Counter
from contextlib import closing

import pytest
from imgui_bundle import imgui

from maskscope.app.commands.shot import draw_window
from maskscope.app.options.common import Options
from maskscope.app.projects import range_edits
from maskscope.app.projects.editor import Editor
from maskscope.app.ui import keys
from maskscope.app.ui.pages import REVIEW
from maskscope.app.ui.screen import Screen
from maskscope.models.tracking.doubts import Doubt
from maskscope.models.tracking.prompts import Point
from maskscope.models.tracking.spans import Spans
from support.desktop import viewer
from support.projects import change, open_project, write_project
from support.running import assert_refused, eventually, maskscope, succeed
from support.sessions import running, settle
from support.videos import write_video

FRAMES = 40
DOUBTS = [  # the key, the first and last frame, and why
    (0, 2, 2, Doubt.UNSTATED),
    (1, 2, 2, 0),
    (1, 10, 14, Doubt.JUMPED | Doubt.CHANGED_SIZE),
    (0, 25, 26, Doubt.VANISHED | Doubt.OVERLAPS | Doubt.LOW_CONFIDENCE | Doubt.CAME_BACK),
]


@pytest.fixture
def project(tmp_path, tiny):
    video = write_video(tmp_path / "v.mp4", FRAMES, (128, 64))
    path = write_project(tmp_path / "p.maskscope", video, tiny, FRAMES)
    for key, first, last, doubts in DOUBTS:
        where = f"object = {key} AND frame BETWEEN {first} AND {last}"
        change(path, f"UPDATE masks SET is_doubtful = {int(doubts)} WHERE {where}")
    return path


@pytest.fixture
def session(context, project):
    with running(context, settings=Options(str(project), backend="cpu").settings()) as opened:
        yield opened


def place(session):
    settle(session)
    return session.player.tracking.editor.selected.id, session.player.display.picture.index


@pytest.mark.parametrize(
    ("is_by_time", "expected"),
    [(True, [(1, 2), (2, 10), (1, 25), (1, 2)]), (False, [(2, 10), (1, 25), (1, 2), (2, 10)])],
)
def test_next_goes_round_in_time_or_from_the_worst(session, is_by_time, expected):
    for each in expected:
        session.player.review.go_to_next(is_by_time)
        assert place(session) == each


def test_fine_takes_a_stretch_off_the_list_and_undo_or_an_edit_brings_work_back(session):
    review, tracking = session.player.review, session.player.tracking
    assert not review.hint
    review.go_to_next(is_by_time=False)
    assert review.hint == "Object 2, frames 10 to 14: jumped, changed size. Enter if it is fine."
    review.accept()
    assert place(session) == (1, 25)
    assert (len(review.stretches), review.reviewed) == (2, 0)
    assert tracking.editor.objects[1].reviewed == Spans.of(range(10, 15))
    tracking.edit(Editor.undo)
    assert len(review.stretches) == 3
    review.mark(range(FRAMES))
    assert (review.stretches, review.reviewed, review.pending) == ([], FRAMES, 0)
    session.player.pipeline.seek(30)
    settle(session)
    tracking.add(session.player.display.picture, Point(100, 30))
    settle(session)
    assert (review.stretches, review.reviewed, review.pending) == ([], 30, FRAMES - 31)


def test_outside_a_stretch_fine_marks_the_frame_and_an_absent_object_needs_no_review(session):
    review, tracking = session.player.review, session.player.tracking
    review.accept()
    settle(session)
    assert (review.reviewed, session.player.display.picture.index) == (1, 1)
    annotations, (cup, plate) = tracking.editor.annotations, tracking.editor.objects
    tracking.apply(lambda: range_edits.mark_reviewed(annotations, [cup], range(30, 40)))
    tracking.apply(lambda: range_edits.mark_absent(plate, range(35, 40)))
    assert annotations.scene.reviewed == Spans.of(range(1), range(35, 40))


def test_no_key_has_two_meanings(session):
    with closing(Screen(session)) as screen:
        bindings = screen._bindings + keys.for_tracking(session) + screen._object_bindings
    used = Counter((key, bool(each.with_ctrl)) for each in bindings for key in each.keys)
    assert [key for (key, _), count in used.items() if count > 1] == [imgui.Key.escape]


def test_the_review_tab_matches_its_reference(session, match_reference):
    session.player.review.mark(range(30, 40))
    session.player.review.go_to_next(is_by_time=False)
    settle(session)
    session.meter.reset()
    match_reference("window-review", draw_window(session, tab=REVIEW))


@pytest.mark.parametrize("route", ["copy", pytest.param("zero-copy", marks=pytest.mark.gpu)])
def test_the_window_reviews_by_keys_and_exports_only_that(display, project, route, request):
    if route == "zero-copy":
        request.getfixturevalue("gpu")
    backend = "cpu" if route == "copy" else "cuda"
    with viewer(display, project, "--backend", backend, "--display", route) as window:
        window.click("Review")
        window.click("stretch 2")
        window.rect("25 / 39")
        window.press("Return")
        window.rect("2 / 39")
        window.press("shift+d")
        window.rect("10 / 39")
        window.press("i", "d")
        window.rect("2 / 39")
        window.press("shift+Return")
        window.rect("30 of 40 frames, 75%")
        window.rect("DOUBTFUL STRETCHES: 1")
        window.press("i", "x")
        window.click("export/reviewed")
        window.click("export/Export")
        eventually((coco := project.with_name("p-export") / "coco.json").exists, "the export")
        assert window.close() == 0
    assert [each["frame_id"] for each in json.loads(coco.read_text())["images"]] == [*range(10, 40)]


def test_an_export_of_reviewed_frames_tracks_no_others(project, tmp_path, home):
    options = project, "--reviewed", "--backend=cpu", "--masks", tmp_path / "m"
    assert_refused(maskscope("export", *options), "None of the frames is reviewed")
    with closing(open_project(project, home)) as document:
        editor = document.editor
        for frames in (range(3, 6), range(20, 23)):
            editor.apply(range_edits.mark_reviewed(editor.annotations, editor.objects, frames))
        editor.apply(range_edits.mark_reviewed(editor.annotations, editor.objects[:1], range(9)))
        document.save()
    change(project, "DELETE FROM masks WHERE frame BETWEEN 10 AND 19")
    assert_refused(maskscope("export", *options, "--start=23"), "None of the frames is reviewed")
    succeed("export", *options, "--every=2", "--save-project", copy := tmp_path / "c.maskscope")
    assert sorted(int(path.stem) for path in (tmp_path / "m").iterdir()) == [3, 5, 20, 22]
    with closing(open_project(copy)) as document:
        assert document.editor.annotations.history.get(0, 15) is None
