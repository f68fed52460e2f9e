import numpy as np
import pytest

from maskscope.app.projects.editor import Editor
from maskscope.interop.frames.picture import Picture
from maskscope.models.tracking.mask import Origin
from maskscope.models.tracking.passes import backward_passes, forward_passes
from maskscope.models.tracking.prompts import Point
from maskscope.models.tracking.spans import NO_END
from support.projects import bar

LENGTH, BOX = 20, (1, 1, 5, 5)


def picture(index):
    return Picture((np.zeros((8, 8, 4), np.uint8),), index=index)


def prompted_on(*frames):
    editor = Editor()
    for frame in frames:
        editor.select(None)
        editor.add(picture(frame), BOX)
    return editor


def fill(editor, frames=range(LENGTH), is_guess=False):
    annotations = editor.annotations
    for tracked in editor.objects:
        for frame in frames:
            direction = 0 if frame in tracked.anchors else np.sign(frame - tracked.anchors[0])
            mask = bar(0, Origin(annotations.scene.serial, direction, is_guess))
            annotations.history.put(tracked.key, frame, mask, False)


def planned(editor, start=0):
    annotations = editor.annotations
    passes = backward_passes(annotations, start) + forward_passes(annotations, LENGTH)
    return [each.frames for each in passes]


def test_one_pass_in_each_direction_serves_all_objects():
    assert planned(prompted_on(4, 9, 15)) == [range(15, -1, -1), range(3, NO_END)]
    assert planned(prompted_on(0)) == [range(NO_END)]


def test_the_backward_pass_ends_at_the_first_frame_that_is_wanted():
    assert planned(prompted_on(9), start=6)[0] == range(9, 5, -1)
    assert len(planned(prompted_on(9), start=9)) == 1


def test_what_is_up_to_date_is_left_out_and_a_guess_is_not():
    fill(editor := prompted_on(4, 9))
    assert planned(editor) == []
    fill(editor, [1, 12, 13], is_guess=True)
    assert planned(editor) == [range(2, 0, -1), range(11, 14)]


@pytest.mark.parametrize(
    ("frame", "expected"), [(2, range(3, -1, -1)), (7, range(6, 12)), (15, range(14, NO_END))]
)
def test_a_correction_is_tracked_away_from_the_first_anchor_up_to_the_next(frame, expected):
    editor = prompted_on(4)
    editor.add(picture(12), BOX)
    fill(editor)
    editor.add(picture(frame), Point(1, 1, include=False))
    assert planned(editor) == [expected]


def test_a_new_name_or_colour_outdates_nothing():
    fill(editor := prompted_on(4))
    before = editor.annotations.scene
    editor.rename(editor.selected, "cup")
    editor.recolour(editor.selected, (1, 2, 3))
    assert (planned(editor), editor.annotations.scene.tracks_like(before)) == ([], True)
    editor.outdate_masks()
    assert not editor.annotations.scene.tracks_like(before)
