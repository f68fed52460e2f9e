"""Memory and graphs follow the number of objects."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from maskscope.app.media.demo import DemoSource
from maskscope.interop.cuda.driver import cu
from maskscope.interop.cuda.stream import Event
from maskscope.interop.system.errors import UnavailableError
from maskscope.models.sam2.spec import SamSpec
from maskscope.models.tracking.prompts import MAX_OBJECTS
from support.device import Allocations
from support.tracking import driver, iou, with_boxes

RED, MIB = (390, 210, 630, 550), 1 << 20
PICTURES = [replace(DemoSource().picture(0), index=n) for n in range(12)]


def red_and_specks(objects):
    """The last object is the red balloon."""
    specks = {n: (9 * n, 5, 9 * n + 8, 20) for n in range(1, objects)}
    return with_boxes(PICTURES[0], specks | {objects: RED})


@pytest.mark.parametrize("attention", ["exact", "focused"])
def test_the_last_of_the_most_objects_is_tracked_as_if_alone(backend, request, tiny, attention):
    gpu = request.getfixturevalue("gpu") if backend == "cuda" else None
    with driver(SamSpec(tiny, 128, attention=attention), gpu) as sam:
        masks = []
        for objects in (1, MAX_OBJECTS):
            editor = red_and_specks(objects)
            sam.play(editor, PICTURES[:2])
            assert len(editor.objects) == objects
            masks.append(editor.annotations.history.get(editor.objects[-1].key, 1).logits() > 0)
    assert (masks[0].any(), iou(*masks) > 0.98) == (True, True)


@pytest.mark.parametrize("attention", ["exact", "focused"])
def test_tracking_allocates_and_builds_only_for_new_objects(gpu, tiny, monkeypatch, attention):
    with driver(SamSpec(tiny, 256, attention=attention), gpu) as sam:
        alone = sam.play(red_and_specks(1), PICTURES)[-1] == 1
        for objects in (3, 9, 2):
            editor = red_and_specks(objects)
            sam.play(editor, PICTURES[:6])
            with monkeypatch.context() as patch:
                for call in ("cuMemAlloc", "cuGraphInstantiate", "cuModuleLoadData"):
                    patch.setattr(cu, call, None)
                together = [sam.labels(editor, picture, 1, 12) for picture in PICTURES[6:]]
            assert iou(together[-1] == objects, alone) > 0.99


def test_memory_follows_the_number_of_objects(gpu, tiny, monkeypatch):
    allocations, used = Allocations(monkeypatch), {}
    with driver(SamSpec(tiny), gpu) as sam:
        for objects in (1, 8, 16):
            sam.play(red_and_specks(objects), PICTURES[:6])
            used[objects] = allocations.used / MIB
    assert used[1] < 500
    assert used[8] - used[1] < 600
    assert 8 * 7 < used[16] - used[8] < 8 * 9
    assert allocations.used == 0


@pytest.mark.parametrize("precision", ["float16", "float32"])
@pytest.mark.parametrize("spare_mib", [40, 72])
def test_when_memory_runs_out_it_says_how_many_objects_fit_and_those_do(
    gpu, tiny, monkeypatch, precision, spare_mib
):
    allocations = Allocations(monkeypatch)
    with driver(SamSpec(tiny, 256, precision), gpu) as sam:
        editor = red_and_specks(1)
        before = sam.play(editor, PICTURES[:6])
        allocations.limit = allocations.used + spare_mib * MIB
        with pytest.raises(UnavailableError, match=r"holds \d+ of the 100 objects") as refusal:
            sam.play(red_and_specks(100), PICTURES[:1])
        fit = int(str(refusal.value).split()[4])
        assert fit > 1
        assert np.array_equal(sam.play(editor, PICTURES[:6]), before)
        assert iou(sam.play(red_and_specks(fit), PICTURES[:6])[-1] == fit, before[-1] == 1) > 0.99
        with pytest.raises(UnavailableError, match=f"holds {fit} of the {fit + 9} objects"):
            sam.play(red_and_specks(fit + 9), PICTURES[:1])


@pytest.mark.parametrize(("frames_ms", "is_sliced"), [([101], True), ([101, 101, 99], False)])
def test_float16_is_sliced_from_three_slow_frames_in_a_row_to_three_quick_ones(
    gpu, tiny, monkeypatch, frames_ms, is_sliced
):
    with driver(SamSpec(tiny, 128), gpu) as sam:
        whole = sam.play(red_and_specks(1), PICTURES)
        budget, timed, real = sam.engine._model._network._budget, count(), Event.milliseconds_since

        def on_a_slow_card(event, other):
            if event is budget._stop:
                return frames_ms[next(timed) % len(frames_ms)]
            return 1.0 if budget.milliseconds else real(event, other)

        monkeypatch.setattr(Event, "milliseconds_since", on_a_slow_card)
        assert np.array_equal(sam.play(red_and_specks(1), PICTURES), whole)
        notes, slices = sam.engine.notes, sam.engine.runs_on.slices
        assert (
            "101 ms with CUDA, so it is cut into pieces of 25 ms" in "".join(notes)
        ) == is_sliced
        assert [max(each.nodes) for each in slices] == [25, 25] * is_sliced
        frames_ms = [79]
        assert np.array_equal(sam.play(red_and_specks(1), PICTURES), whole)
        assert (sam.engine.notes, slices) == ((), [])
