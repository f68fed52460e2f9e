"""Drawing, ranges and changes of tracks, with undo, on masks that no model gave."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from maskscope.app.projects import drawing, range_edits, track_edits
from maskscope.app.projects.drawing import Polygon, Stroke
from maskscope.app.projects.frame_ids import ids_on
from maskscope.app.projects.labels import LabelledTrack, add_labels
from maskscope.interop.frames.bitmap import Bitmap
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking import journal
from maskscope.models.tracking.mask import Origin
from maskscope.models.tracking.prompts import Point
from maskscope.models.tracking.spans import NO_END, Spans
from support.projects import bar, change, open_project, write_project
from support.videos import write_video

FRAMES, SIZE = 10, (64, 48)


@pytest.fixture
def path(tmp_path):
    video = write_video(tmp_path / "v.mp4", FRAMES, SIZE)
    return write_project(tmp_path / "p.maskscope", video, frames=FRAMES)


@pytest.fixture
def document(path, home):
    with closing(open_project(path, home)) as opened:
        yield opened


@pytest.fixture
def editor(document):
    return document.editor


def clip_of(editor):
    return np.array([ids_on(editor.annotations, frame, SIZE) for frame in range(FRAMES)])


def up_to_date(editor):
    scene, history = editor.annotations.scene, editor.annotations.history
    return np.array([history.up_to_date(scene, o, range(FRAMES)) for o in scene.objects])


def state(editor):
    ranges = [(o.id, o.anchors, o.absent, o.locked, o.reviewed) for o in editor.objects]
    return clip_of(editor).tolist(), up_to_date(editor).tolist(), ranges


def version(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def draw(editor, number, frame, how):
    tracked = None if number is None else editor.objects[number]
    return drawing.draw(editor, tracked, editor.read_picture(frame), how)


def retrack(editor):
    """Gives each mask that is due a bar that no frame had."""
    scene = editor.annotations.scene
    for tracked, flags in zip(scene.objects, up_to_date(editor), strict=True):
        for frame in np.flatnonzero(~flags).tolist():
            mask = bar(13, Origin(scene.serial, int(np.sign(frame - tracked.anchors[0]))))
            editor.annotations.history.put(tracked.key, frame, mask, False)


def imported(editor):
    masks = {frame: Bitmap.of(np.eye(48, 64, frame, bool)) for frame in (2, 5)}
    tracks = [LabelledTrack(2, masks), LabelledTrack(9, {5: Bitmap.of(np.eye(48, 64, 20, bool))})]
    return add_labels(editor, tracks, [2, 5], editor.read_picture)


EDITS = {
    "stroke": lambda e: draw(e, 0, 4, Stroke([(3, 3), (60, 40)], 3)),
    "new object": lambda e: draw(e, None, 4, Polygon([(3, 3), (60, 4), (30, 40)])),
    "erase all": lambda e: draw(e, 0, 4, Stroke([(30, 20)], 200, adds=False)),
    "absent": lambda e: range_edits.mark_absent(e.objects[0], range(3, 6)),
    "absent from here on": lambda e: range_edits.mark_absent(e.objects[1], range(3, NO_END)),
    "lock": lambda e: range_edits.lock(e.annotations, e.objects, range(2, 5)),
    "review": lambda e: range_edits.mark_reviewed(e.annotations, e.objects[:1], range(2, 50)),
    "split": lambda e: track_edits.split(e, e.objects[0], 4),
    "swap": lambda e: track_edits.swap(e, *e.objects[:2], 4),
    "merge": lambda e: track_edits.merge(e, *e.objects[:2]),
    "import": imported,
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_is_saved_as_format_2_and_is_undone_whole(document, editor, path, name):
    def saved():
        document.save()
        editor.annotations.history.clear_cache()
        with closing(open_project(path)) as again:
            return state(again.editor), version(path)

    before = state(editor)
    editor.apply(EDITS[name](editor))
    retrack(editor)
    assert (tracked := state(editor)) != before
    assert saved() == (tracked, 2)
    editor.undo()
    assert state(editor) == before
    assert saved() == (before, 1)
    editor.redo()
    retrack(editor)
    assert state(editor) == tracked


def test_any_run_of_edits_is_undone_whole(document, editor):
    random = np.random.default_rng(0)
    for _ in range(12):
        states = []
        for name in random.choice(list(EDITS), 4):
            before = state(editor)
            try:
                edit = EDITS[name](editor) if len(editor.objects) > 1 else None
                if edit and (edit.before or edit.after):
                    editor.apply(edit)
                    states.append(before)
            except InputError:
                assert state(editor) == before
            retrack(editor)
            if random.random() < 0.5:
                document.save()
        for before in reversed(states):
            editor.undo()
            assert state(editor) == before


def test_a_mask_that_arrives_after_its_edit_was_undone_is_dropped(editor):
    before, history = state(editor), editor.annotations.history
    editor.apply(EDITS["stroke"](editor))
    late = bar(13, Origin(editor.annotations.scene.serial, 1))
    editor.undo()
    history.put(editor.objects[0].key, 5, late, False)
    assert state(editor) == before


def test_drawing_amends_the_mask_that_is_shown_to_the_pixel(editor):
    expected = clip_of(editor)
    editor.apply(draw(editor, 0, 4, Stroke([(42.9, 7.1)], 1)))
    editor.apply(draw(editor, 0, 4, Stroke([(10.5, 0.5), (10.5, 2.5)], 1, adds=False)))
    assert (expected[4, 7, 42], expected[4, 0, 10]) == (2, 1)
    expected[4, 7, 42], expected[4, :3, 10] = 1, 0
    assert np.array_equal(clip_of(editor), expected)
    assert up_to_date(editor).sum(axis=1).tolist() == [5, FRAMES]


def test_the_last_stroke_wins_where_two_drawn_masks_meet(editor):
    for number in (1, 0):
        editor.apply(draw(editor, number, 4, Stroke([(30.5, 7.5)], 1)))
        assert clip_of(editor)[4, 7, 30] == number + 1


def test_a_click_does_not_discard_a_drawn_mask(editor):
    editor.apply(EDITS["stroke"](editor))
    editor.select(editor.objects[0])
    for shape in (Point(5, 5), (1, 1, 9, 9)):
        with pytest.raises(InputError, match="on frame 4 is drawn"):
            editor.add(editor.read_picture(4), shape)


def test_a_click_where_the_object_is_absent_brings_it_back_from_there(editor):
    editor.apply(EDITS["absent from here on"](editor))
    editor.select(editor.objects[1])
    editor.add(editor.read_picture(7), Point(50, 5))
    assert (editor.selected.absent, editor.selected.anchors) == (Spans((3, 7)), (0, 7))


def test_splitting_swapping_and_merging_move_the_masks_and_need_no_tracking(editor):
    first = clip_of(editor)
    editor.apply(track_edits.swap(editor, *editor.objects, 6))
    expected = np.concatenate([first[:6], np.array([0, 2, 1])[first[6:]]])
    assert np.array_equal(clip_of(editor), expected)
    editor.apply(track_edits.split(editor, editor.objects[0], 3))
    assert np.array_equal(clip_of(editor)[3:], np.array([0, 3, 2])[expected[3:]])
    assert editor.objects[2].category == "cup"
    editor.apply(track_edits.merge(editor, editor.objects[0], editor.objects[2]))
    assert np.array_equal(clip_of(editor), expected)
    editor.apply(track_edits.merge(editor, *editor.objects))
    assert np.array_equal(clip_of(editor), first > 0)
    assert up_to_date(editor).all()


@pytest.mark.parametrize("name", ["stroke", "absent", "split", "swap", "merge", "import"])
def test_a_locked_frame_refuses_every_edit(editor, name):
    editor.apply(range_edits.lock(editor.annotations, editor.objects, range(4, 6)))
    before = state(editor)
    with pytest.raises(InputError, match="unlock it first"):
        editor.apply(EDITS[name](editor))
    assert state(editor) == before


def test_an_edit_takes_back_the_review_of_what_it_outdates_but_not_of_what_is_locked(editor):
    editor.apply(range_edits.mark_reviewed(editor.annotations, editor.objects, range(FRAMES)))
    editor.apply(range_edits.lock(editor.annotations, editor.objects, range(7, 9)))
    editor.apply(EDITS["stroke"](editor))
    assert [o.reviewed.bounds for o in editor.objects] == [(0, 4, 7, 9), (0, FRAMES)]
    assert np.flatnonzero(~up_to_date(editor)[0]).tolist() == [5, 6, 9]
    with pytest.raises(InputError, match="no up-to-date mask on frame 5"):
        range_edits.lock(editor.annotations, editor.objects, range(FRAMES))


def test_an_edit_of_objects_that_have_changed_meanwhile_is_refused(editor):
    edit = EDITS["split"](editor)
    editor.rename(editor.objects[0], "mug")
    with pytest.raises(InputError, match="changed meanwhile"):
        editor.apply(edit)


def test_an_imported_track_is_absent_on_the_labelled_frames_that_lack_it(editor):
    editor.apply(imported(editor))
    assert [(o.id, o.anchors, o.absent.bounds) for o in editor.objects] == [
        *((1, (0,), ()), (2, (0, 2, 5), ()), (9, (5,), (2, 3)))
    ]


def test_a_damaged_drawn_mask_is_the_only_loss(document, editor, path):
    editor.apply(imported(editor))
    document.save()
    change(path, "UPDATE drawn SET x1 = x1 - 1 WHERE frame = 5")
    with closing(open_project(path)) as again:
        assert [o.anchors for o in again.editor.objects] == [(0,), (0, 2)]
        assert [text.split(" is damaged. ")[1] for text in again.warnings[:2]] == [
            *("It is tracked there instead.", "The object is left out.")
        ]


def test_a_point_can_be_moved_and_removed(editor):
    editor.apply(editor.moving_point(editor.objects[0], 0, 0, Point(9, 9)))
    assert editor.objects[0].prompts[0].points == (Point(9, 9),)
    editor.apply(editor.moving_point(editor.objects[0], 0, 0, None))
    assert [tracked.id for tracked in editor.objects] == [2]


def changed(rows, how):
    how(inside := np.array([[c == "#" for c in row] for row in rows.split()]))
    return " ".join("".join(".#"[n] for n in row.tolist()) for row in inside)


@pytest.mark.parametrize(
    ("how", "before", "after"),
    [
        (Stroke([(1.5, 1.5)], 2), "... ... ...", ".#. ### .#."),
        (Stroke([(0, 0), (2.9, 2.9)], 0.5), "... ... ...", "#.. .#. ..#"),
        (Stroke([(-500, 1.5), (500, 1.5)], 1, False), "### ### ###", "### ... ###"),
        (Polygon([(1, 1), (3, 1), (3, 2), (1, 2)]), ".... .... ....", ".... .##. ...."),
        (Polygon([(-4, -4), (7.5, -4), (-4, 7.5)], False), "### ### ###", "... ..# .##"),
        (drawing.fill_holes, ".#.. #.#. .#..", ".#.. ###. .#.."),
        (drawing.fill_holes, "#.# ###", "#.# ###"),
        (drawing.fill_holes, "... ...", "... ..."),
        (drawing.remove_specks, "#" * 21 + ".#.##", "#" * 21 + "...##"),
    ],
)
def test_each_tool_sets_exactly_its_pixels(how, before, after):
    assert changed(before, how) == after


def review_all(editor):
    editor.apply(range_edits.mark_reviewed(editor.annotations, editor.objects, range(FRAMES)))


def test_redo_does_not_review_masks_that_it_did_not_bring_back(editor):
    editor.apply(draw(editor, 0, 4, Stroke([(3, 3), (60, 40)], 3)))
    retrack(editor)
    review_all(editor)
    for step in (editor.undo, editor.undo, editor.redo, editor.redo):
        step()
    assert editor.annotations.scene.reviewed == Spans.of(range(5))


def test_undo_brings_back_reviewed_masks_however_they_were_replaced(editor):
    review_all(editor)
    before = state(editor)
    editor.apply(range_edits.mark_unreviewed(editor.objects, range(FRAMES)))
    backwards = bar(13, Origin(editor.annotations.scene.serial, -1))
    editor.annotations.history.put(0, 3, backwards, 0)
    editor.undo()
    assert state(editor) == before


def test_the_oldest_steps_lose_their_masks_first_and_with_them_their_review(editor, monkeypatch):
    review_all(editor)
    for frame in (1, 6):
        editor.apply(draw(editor, 0, frame, Stroke([(3, 3), (60, 40)], 3)))
        retrack(editor)
        if frame == 1:
            between = state(editor)
            editor.annotations.history.deflate()
            monkeypatch.setattr(journal, "MAX_BYTES", editor.annotations.history.journals[0].bytes)
    editor.undo()
    assert state(editor) == between
    editor.undo()
    assert editor.objects[0].reviewed == Spans.of(range(2))
    assert np.flatnonzero(up_to_date(editor)[0]).tolist() == [0, 1]


def test_outdating_everything_leaves_what_is_reviewed(editor):
    editor.apply(range_edits.mark_reviewed(editor.annotations, editor.objects, range(3, 6)))
    editor.outdate_masks()
    assert np.flatnonzero(up_to_date(editor)[0]).tolist() == [3, 4, 5]


def test_an_object_with_locked_frames_is_not_removed(editor):
    editor.apply(range_edits.lock(editor.annotations, editor.objects, range(3, 6)))
    with pytest.raises(InputError, match="locked on frame 3"):
        editor.remove(editor.objects[0])
    assert len(editor.objects) == 2


def test_a_merge_keeps_a_drawing_that_covers_the_other_object(editor):
    editor.apply(draw(editor, 1, 0, Polygon([(0, 0), (20, 0), (20, 48), (0, 48)])))
    before = clip_of(editor)[0] > 0
    editor.apply(track_edits.merge(editor, *editor.objects))
    assert np.array_equal(clip_of(editor)[0] == 1, before)


def test_a_merge_that_would_drop_reviewed_masks_is_refused(editor):
    review_all(editor)
    editor.apply(draw(editor, None, 4, Stroke([(60, 40)], 3)))
    with pytest.raises(InputError, match="Object 3 is not tracked on frame 0, where Object 1 is"):
        track_edits.merge(editor, *editor.objects[::2])
