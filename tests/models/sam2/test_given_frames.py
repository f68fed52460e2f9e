"""Tracking around the frames that the user has settled: drawn, absent, locked and reviewed."""

from dataclasses import replace

import numpy as np
import pytest

from maskscope.app.projects import drawing, range_edits
from maskscope.app.projects.editor import Editor
from maskscope.interop.frames.rgba import to_rgba
from maskscope.models.model import FrameContext
from maskscope.models.sam2.spec import SamSpec
from maskscope.models.tracking.passes import backward_passes, forward_passes
from maskscope.models.tracking.prompts import Point
from support import sam2_reference
from support.tracking import RED, driver, iou, red_balloon, small_demo, with_boxes

SIZE = 256


@pytest.fixture(scope="module")
def clip():
    return small_demo(8)


@pytest.fixture(scope="module")
def sam(tiny, request):
    gpu = None if request.param == "cpu" else request.getfixturevalue("gpu")
    with driver(SamSpec(tiny, SIZE, request.param if gpu else "auto", "exact"), gpu) as opened:
        yield opened


ON_CUDA = [pytest.param(precision, marks=pytest.mark.gpu) for precision in ("float32", "float16")]
pytestmark = pytest.mark.parametrize("sam", ["cpu", *ON_CUDA], indirect=True)


def paint(editor, tracked, picture, inside):
    editor.apply(drawing.draw(editor, tracked, picture, lambda mask: np.copyto(mask, inside)))


def track_all(sam, editor, clip):
    """Returns the frames that the encoder ran on."""
    annotations, encoded = editor.annotations, []
    for each in backward_passes(annotations) + forward_passes(annotations, len(clip)):
        for step, frame in enumerate(each.frames[: each.frame_count(len(clip))]):
            sam.meter.reset()
            context = FrameContext(annotations, each.direction, step > 0, fills_gaps=True)
            sam.engine.process(clip[frame], context).release()
            sam.engine.idle()
            encoded += [frame] * ("encoder" in sam.meter.report().stages)
    assert not backward_passes(annotations) + forward_passes(annotations, len(clip))
    return encoded


def test_a_drawn_mask_comes_out_exactly_and_is_tracked_as_transformers_does(sam, tiny, clip):
    inside = red_balloon(clip[0])
    inside[190, 200:300], inside[5, 5] = False, True
    paint(editor := Editor(), None, clip[0], inside)
    reference = sam2_reference.Tracker(sam2_reference.load(tiny, SIZE), [to_rgba(p) for p in clip])
    reference.draw(1, 0, inside)
    theirs = [reference.labels(picture.index) for picture in clip[:5]]
    ours = sam.play(editor, clip[:5])
    assert np.array_equal(ours[0], inside)
    assert min(iou(a == 1, b == 1) for a, b in zip(ours[1:], theirs[1:], strict=True)) > 0.99


def test_a_drawn_mask_wins_over_a_tracked_one_and_prompts_both_ways(sam, clip):
    editor, inside = with_boxes(clip[2], {1: RED}), red_balloon(clip[2])
    inside[:, 260:] = False
    paint(editor, None, clip[2], inside)
    track_all(sam, editor, clip[:5])
    assert np.array_equal(sam.labels(editor, clip[2]) == 2, inside)
    assert all(editor.mask(editor.objects[1], frame).in_sight for frame in (0, 4))


def test_an_absent_object_costs_no_time_and_is_found_again(sam, clip):
    editor = with_boxes(clip[0], {1: RED})
    editor.apply(range_edits.mark_absent(editor.objects[0], range(2, 6)))
    assert track_all(sam, editor, clip) == [0, 1, 6, 7]
    assert [sam.labels(editor, clip[n]).any() for n in (1, 2, 5)] == [True, False, False]
    assert iou(sam.labels(editor, clip[7]) == 1, red_balloon(clip[7])) > 0.85


def test_no_tracking_changes_a_locked_range(sam, clip):
    editor = with_boxes(clip[0], {1: RED})
    before = sam.play(editor, clip)
    editor.apply(range_edits.lock(editor.annotations, editor.objects, range(3, 6)))
    editor.select(editor.objects[0])
    editor.add(clip[1], (85, 65, 155, 165))
    assert not {3, 4, 5} & set(track_all(sam, editor, clip))
    editor.outdate_masks()
    sam.play(editor, clip[::-1], -1)
    after = sam.play(editor, clip)
    assert [*map(np.array_equal, before, after)][1:6] == [False, False, True, True, True]


def test_undo_brings_back_the_masks_and_that_they_were_up_to_date(sam, clip):
    editor = with_boxes(clip[0], {1: RED})
    before = sam.play(editor, clip[:6])
    editor.select(editor.objects[0])
    editor.add(clip[2], (85, 65, 155, 165))
    assert track_all(sam, editor, clip[:7]) == [2, 3, 4, 5, 6]
    editor.undo()
    assert track_all(sam, editor, clip[:7]) == [6]
    assert all(map(np.array_equal, sam.play(editor, clip[:6]), before))
    assert iou(sam.labels(editor, clip[6]) == 1, red_balloon(clip[6])) > 0.85


def test_a_removed_point_leaves_no_trace(sam, clip):
    keep, wrong, masks = Point(260, 190), Point(260, 140, include=False), []
    for clicks in ([keep], [wrong, replace(wrong, y=160), keep]):
        editor = with_boxes(clip[0], {1: RED})
        sam.play(editor, clip[:3])
        editor.select(editor.objects[0])
        for click in clicks:
            editor.add(clip[2], click)
            clicked = sam.labels(editor, clip[2], length=3)
        for _ in clicks[1:]:
            editor.apply(editor.moving_point(editor.selected, 2, 0, None))
        masks.append(sam.labels(editor, clip[2], length=3))
    assert iou(masks[0] == 1, clicked == 1) < 0.95
    assert iou(masks[0] == 1, masks[1] == 1) > 0.98
