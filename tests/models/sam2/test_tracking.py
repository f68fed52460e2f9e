"""Whole clips: against transformers, against people's labels, and after edits and seeks."""

from dataclasses import astuple, replace

import numpy as np
import pytest

from maskscope.app.media import demo
from maskscope.app.projects.editor import Editor
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.rgba import to_rgba
from maskscope.models.sam2.graphs import focused_attention
from maskscope.models.sam2.graphs.network import GraphNetwork
from maskscope.models.sam2.spec import SamSpec
from maskscope.models.tracking.prompts import Point
from maskscope.models.tracking.timeline_marks import marks_of
from support import sam2_reference, tracking
from support.tracking import (
    DAVIS,
    RED,
    driver,
    iou,
    mean_iou,
    read_all,
    read_truth,
    red_balloon,
    with_boxes,
)

SIZE = 256
YELLOW = Point(450, 178)


@pytest.fixture(scope="module")
def clip():
    return tracking.small_demo(24)


@pytest.fixture(scope="module")
def cpu(tiny):
    with driver(SamSpec(tiny, SIZE, attention="exact")) as opened:
        yield opened


@pytest.fixture(scope="module")
def cuda(tiny, gpu):
    with driver(SamSpec(tiny, SIZE, "float32", "exact"), gpu) as opened:
        yield opened


@pytest.fixture
def sam(backend, request):
    return request.getfixturevalue(backend)


def middle_of(mask):
    return Point(*(round(axis.mean()) for axis in np.nonzero(mask)[::-1]))


def encoder_runs(sam, action):
    sam.meter.reset()
    action()
    return "encoder" in sam.meter.report().stages


def assert_alike(ours, theirs, ids):
    ious = np.array([[iou(a == n, b == n) for a, b in zip(ours, theirs, strict=True)] for n in ids])
    assert ious.min() >= 0.99, ious.round(3).tolist()
    assert all((ours[-1] == n).any() for n in ids)


def test_two_objects_and_a_correction_match_transformers_on_every_frame(sam, tiny, clip):
    """Long enough for the bank to fill, and to let go of its oldest memories and pointers."""
    reference = sam2_reference.Tracker(sam2_reference.load(tiny, SIZE), [to_rgba(p) for p in clip])
    editor = with_boxes(clip[0], {1: RED})
    editor.add(clip[0], YELLOW)
    reference.prompt(1, 0, [RED[:2], RED[2:]], [2, 3])
    reference.prompt(2, 0, [(YELLOW.x, YELLOW.y)], [1])
    ours, theirs = [], []
    for picture in clip:
        ours.append(sam.labels(editor, picture, 1))
        theirs.append(reference.labels(picture.index))
        if picture.index == 9:
            x, y, _ = astuple(middle_of(ours[-1] == 1))
            editor.select(editor.objects[0])
            editor.add(picture, Point(x, y + 45, include=False))
            reference.prompt(1, 9, [(x, y + 45)], [0])
            ours.append(sam.labels(editor, picture))
            theirs.append(reference.labels(9))
            assert iou(ours[-1] == 1, ours[-2] == 1) < 0.99
    assert_alike(ours, theirs, (1, 2))


def test_tracking_backwards_and_from_two_anchors_matches_transformers(sam, tiny, clip):
    clip = clip[:8]
    reference = sam2_reference.Tracker(sam2_reference.load(tiny, SIZE), [to_rgba(p) for p in clip])
    editor = Editor()
    for frame in (7, 3):
        box = tracking.boxes_of(red_balloon(clip[frame]).astype(int))[1]
        editor.add(clip[frame], box)
        reference.prompt(1, frame, [box[:2], box[2:]], [2, 3])
        reference.labels(frame)
    theirs = [reference.labels(picture.index, reverse=True) for picture in clip[::-1]]
    assert_alike(sam.play(editor, clip[::-1], -1), theirs, (1,))


def test_a_tracked_frame_comes_from_the_history_exactly_as_it_was(sam, clip):
    editor = with_boxes(clip[0], {200: RED})
    first = sam.play(editor, clip[:5])
    assert not encoder_runs(sam, lambda: sam.play(editor, clip[:5]))
    assert all(np.array_equal(sam.labels(editor, clip[n]), first[n]) for n in (3, 0, 4))
    assert np.unique(first[3]).tolist() == [0, 200]


def test_a_correction_outdates_the_frames_after_it_and_only_those(sam, clip):
    editor = with_boxes(clip[0], {1: RED})
    before = sam.play(editor, clip[:7])
    editor.select(editor.objects[0])
    editor.add(clip[3], replace(middle_of(before[3] == 1), include=False))
    assert editor.selected.prompts[3].is_correction
    assert not np.array_equal(sam.labels(editor, clip[3]), before[3])
    assert not encoder_runs(sam, lambda: [sam.labels(editor, clip[n]) for n in (2, 1, 6, 3)])
    assert encoder_runs(sam, lambda: sam.labels(editor, clip[4], 1))
    editor.undo()
    assert np.array_equal(sam.labels(editor, clip[3]), before[3])


def test_a_correction_reuses_its_frames_attention_with_the_same_result(sam, clip, monkeypatch):
    stages, run, results = [], GraphNetwork._run, []
    monkeypatch.setattr(GraphNetwork, "_run", lambda *a, **k: (stages.append(a[1]), run(*a, **k)))
    for hovers in (False, True):
        editor = with_boxes(clip[0], {1: RED})
        before = sam.play(editor, clip[:5])[-1]
        if hovers:  # the preview takes the place of what attention gave
            editor.annotations.hover = editor.preview_of(clip[4], YELLOW)
            sam.labels(editor, clip[4])
        editor.select(editor.objects[0])
        editor.add(clip[4], replace(middle_of(before), include=False))
        editor.annotations.hover, stages[:] = None, []
        results.append(sam.labels(editor, clip[4], length=5))
        if sam.engine.backend == "cpu":  # the kernels just compute it again
            assert ("attention" in stages) == hovers
    assert np.array_equal(*results)
    assert not np.array_equal(results[0], before)


def test_a_look_ahead_leaves_no_trace_in_what_playback_tracks(sam, clip):
    plain = sam.play(with_boxes(clip[0], {1: RED}), clip[:7])
    editor = with_boxes(clip[0], {1: RED})
    looks = [sam.labels(editor, clip[n]) for n in (4, 5)]
    assert not np.array_equal(looks[0], plain[4])
    assert all(map(np.array_equal, sam.play(editor, clip[:7]), plain))


def test_frames_before_an_anchor_follow_it_when_it_changes(sam, clip):
    editor = Editor()
    editor.add(clip[3], (215, 110, 333, 280))
    sam.play(editor, clip[3::-1], -1)
    editor.add(clip[3], (85, 65, 155, 165))
    assert sam.labels(editor, clip[2])[170, 260] == 1
    assert editor.mask(editor.selected, 2).is_outdated(editor.annotations.scene, editor.selected, 2)
    assert [(m[170, 260], m[105, 120]) for m in sam.play(editor, clip[1:3])] == [(0, 1)] * 2


def test_a_click_far_from_the_mask_moves_the_object_there(sam, clip):
    editor = with_boxes(clip[0], {1: RED})
    sam.play(editor, clip[:3])
    editor.select(editor.objects[0])
    editor.add(clip[2], Point(120, 100))
    assert editor.selected.anchors == (0, 2)
    assert sam.labels(editor, clip[2])[100, 120] == 1


def test_an_object_that_leaves_is_out_of_sight_and_is_found_again(sam, clip):
    empty = np.asarray(demo._landscape().reduce(2))
    pictures = [Picture((empty,), index=p.index) if p.index in (3, 4) else p for p in clip[:8]]
    editor = with_boxes(clip[0], {1: RED})
    labels = sam.play(editor, pictures)
    seen = [editor.mask(editor.objects[0], n).in_sight for n in range(8)]
    assert seen == [mask.any() for mask in labels] == [n not in (3, 4) for n in range(8)]
    assert iou(labels[7] == 1, red_balloon(clip[7])) > 0.85
    assert marks_of(editor.annotations.history, editor.annotations.scene, range(9)).tolist()[
        2:6
    ] == [
        1,
        3,
        1,
        3,
    ]


def test_another_engine_carries_on_from_the_prompts_and_the_history(sam, tiny, clip):
    editor = with_boxes(clip[0], {1: RED})
    first = sam.play(editor, clip[:4])
    with driver(SamSpec(tiny, 384, attention="exact")) as other:
        assert iou(other.labels(editor, clip[3]) == 1, first[3] == 1) > 0.97
        for picture in (clip[4], clip[5], clip[20]):
            assert iou(other.labels(editor, picture) == 1, red_balloon(picture)) > 0.85


def test_32_objects_share_one_encoder_pass_and_keep_their_own_memory(sam, clip):
    editor = with_boxes(clip[0], {n: (10 * n, 5, 10 * n + 8, 20) for n in range(1, 32)} | {32: RED})
    calls, encode = [], sam.meter.record
    sam.meter.record = lambda stage, *rest: (calls.append((stage, rest[0])), encode(stage, *rest))
    labels = sam.play(editor, clip[:2])
    del sam.meter.record
    assert calls.count(("encoder", "cpu")) == 2
    assert iou(labels[1] == 32, red_balloon(clip[1])) > 0.85


def test_more_anchors_than_the_bank_holds_are_learnt_when_they_are_near(sam, clip):
    editor = Editor()
    for picture in clip[::4]:
        editor.add(picture, tracking.boxes_of(red_balloon(picture).astype(int))[1])
    for picture in (clip[1], clip[22], clip[2]):
        assert iou(sam.labels(editor, picture) == 1, red_balloon(picture)) > 0.85


def test_the_candidates_of_a_click_differ_and_come_round_again(sam, clip):
    editor, masks = Editor(), []
    editor.add(clip[0], Point(255, 170))
    for _ in range(4):
        masks.append(sam.labels(editor, clip[0]).tobytes())
        editor.cycle_candidate(0)
    assert len(set(masks)) == 3
    assert masks[3] == masks[0]


@pytest.mark.parametrize("name", DAVIS)
def test_float16_is_as_accurate_as_transformers_on_davis(gpu, tiny, data, name):
    (box, expected), pictures = DAVIS[name], read_all(data / "tracking" / name / "frames")
    with driver(SamSpec(tiny, attention="exact"), gpu) as sam:
        assert (sam.engine.model.precision, sam.engine.notes) == ("float16", ())
        labels = sam.play(with_boxes(pictures[0], {1: box}), pictures)
    assert mean_iou(labels, read_truth(data / "tracking" / name)) == pytest.approx(
        expected, abs=0.01
    )


def test_dropped_frames_do_not_age_the_memory(cpu, clip):
    spaced = [replace(picture, index=30 * picture.index) for picture in clip[:4]]
    every, few = (cpu.play(with_boxes(p[0], {1: RED}), p) for p in (clip[:4], spaced))
    assert iou(every[-1] == 1, few[-1] == 1) > 0.98


@pytest.fixture
def focused(tiny, backend, request):
    gpu = request.getfixturevalue("gpu") if backend == "cuda" else None
    with driver(SamSpec(tiny, SIZE, attention="focused"), gpu) as opened:
        yield opened


def exact_frames(sam, editor, pictures, heading):
    shares = []
    for picture in pictures:
        sam.meter.reset()
        sam.labels(editor, picture, heading)
        shares.append(sam.meter.report().exact_share)
    return shares


@pytest.mark.parametrize("heading", [1, -1])
def test_focused_attention_finds_nearly_the_exact_masks(cpu, focused, clip, heading):
    pictures = clip[:12][::heading]
    box = tracking.boxes_of(red_balloon(pictures[0]).astype(int))
    ours, exact = (s.play(with_boxes(pictures[0], box), pictures, heading) for s in (focused, cpu))
    assert min(iou(a == 1, b == 1) for a, b in zip(ours, exact, strict=True)) > 0.97
    assert (focused.meter.report().exact_share, cpu.meter.report().exact_share) == (0, 1)


def test_attention_is_exact_while_an_object_is_gone_and_for_three_frames_after(focused, clip):
    blank = [replace(p, planes=(np.zeros_like(p.planes[0]),)) for p in clip[3:5]]
    pictures, editor = [*clip[:3], *blank, *clip[5:11]], with_boxes(clip[0], {1: RED})
    assert exact_frames(focused, editor, pictures, 1) == [None, 0, 0, 0, 1, 1, 1, 1, 0, 0, 0]
    assert iou(focused.labels(editor, clip[10]) == 1, red_balloon(clip[10])) > 0.8


def test_attention_is_exact_after_a_jump_but_not_after_a_stored_mask(focused, clip):
    editor = with_boxes(clip[0], {1: RED})
    focused.play(editor, clip[:3])
    assert exact_frames(focused, editor, [clip[8]], 0) == [1]
    focused.labels(editor, clip[2])
    assert exact_frames(focused, editor, clip[3:5], 1) == [0, 0]


def test_after_dropped_frames_only_the_memories_are_merged(tiny, clip, monkeypatch):
    merged, feed = [], focused_attention.feed

    def note(queries, keys, pointers):
        merged.append(tuple(groups.sizes.max() > 1 for groups in (queries, keys[-1])))
        return feed(queries, keys, pointers)

    with driver(SamSpec(tiny, SIZE, attention="focused")) as sam:
        monkeypatch.setattr(focused_attention, "feed", note)
        sam.play(with_boxes(clip[0], {1: RED}), [clip[n] for n in (0, 1, 3, 6, 7)])
    assert merged[1:] == [(True, True), (False, True), (True, True)]
