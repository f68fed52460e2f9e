"""Which tokens focused attention merges, and when it is exact, on the host and in the kernel."""

import numpy as np
import pytest

from maskscope.interop.cuda.buffers import DeviceBuffer
from maskscope.models.nn.program import Program
from maskscope.models.nn.storage import Constants
from maskscope.models.sam2.bank import BankSlots, MemorySelection
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.focus import KEPT_AREAS, Focus, TokenGroups, square_tokens
from maskscope.models.sam2.fused.parameters import (
    BANK,
    FOCUS_INTS,
    BankTensors,
    Batch,
    KernelParameters,
)
from maskscope.models.sam2.network import ObjectQuery
from support.device import to_host

SURE = 5, 0.9, 0


def logits_of(area, side=16):
    return np.where(np.arange(16 * side * side) < area, 4.0, -4.0).reshape(4 * side, -1)


def exact_frames(*frames):
    """Each frame is an area, or an area with its stats."""
    focus, found = None, []
    for frame in frames:
        area, stats = frame if isinstance(frame, tuple) else (frame, SURE)
        focus = Focus.of(logits_of(area), np.float32(stats), focus)
        found.append(focus.exact_frames)
    return found


@pytest.mark.parametrize("side", [8, 22, 64])
@pytest.mark.parametrize("share", [0, 0.3, 0.95, 1])
def test_every_token_is_in_one_group_whose_mean_and_size_are_right(side, share):
    random = np.random.default_rng(side)
    is_single, x = random.random((side, side)) < share, random.random(side * side)
    groups = TokenGroups.of(is_single)
    assert np.array_equal(np.bincount(groups.group_of), groups.sizes)
    assert (groups.sizes[groups.group_of[is_single.ravel()]] == 1).all()
    assert np.array_equal(groups.group_of[groups.centres], np.arange(len(groups.rows)))
    rows = np.concatenate([x, (x[square_tokens(side)] * groups.shares).sum(axis=1)])
    np.testing.assert_allclose(rows[groups.rows], np.bincount(groups.group_of, x) / groups.sizes)
    y, x = np.divmod(np.flatnonzero(~is_single), side)
    assert len(groups.rows) == is_single.sum() + len(set(zip(y // 4, x // 4, strict=True)))


def test_a_merged_group_stands_at_its_most_central_token():
    is_single = np.zeros((4, 4), bool)
    assert TokenGroups.of(is_single).centres.tolist() == [5]
    is_single[1:3, 1:3] = True
    assert TokenGroups.of(is_single).centres.tolist() == [5, 6, 9, 10, 1]


def test_tokens_stay_single_within_two_of_the_mask_as_keys_and_four_as_queries():
    logits = logits_of(0)
    logits[4 * 7 + 3, 4 * 1] = 1
    focus = Focus.of(logits, np.float32(SURE), None)
    for groups, reach in ((focus.keys, 2), (focus.queries, 4)):
        near = np.arange(256).reshape(16, 16)[7 - reach : 8 + reach, : 2 + reach]
        assert groups.rows[groups.rows < 256].tolist() == near.ravel().tolist()


@pytest.mark.parametrize("doubt", [(100, (1.9, 0.9, 0)), (100, (5, 0.69, 0)), 74, 134, 0])
def test_three_frames_after_a_doubtful_one_are_exact(doubt):
    assert exact_frames(100, 100, doubt, 100, 100, 100, 100) == [0, 0, 3, 2, 1, 0, 0]


def test_an_area_is_held_against_the_median_of_the_last_five_that_were_not_empty():
    assert exact_frames(100, 75) == exact_frames(100, 133) == [0, 0]
    assert exact_frames(100, *[0] * 9, 100, 300)[-2:] == [2, 3]
    assert exact_frames(*[100] * 5, *[300] * 6)[5:] == [3, 3, 3, 2, 1, 0]


def members(group, side):
    first, bits = divmod(int(group) % 2**32, 1 << 16)
    return frozenset(first + n // 4 * side + n % 4 for n in range(16) if bits >> n & 1)


@pytest.mark.parametrize("side", [8, 22, 64])
def test_the_kernel_finds_the_same_groups_and_doubts(stream, tiny, side):
    p, random = Program(stream, Constants(Checkpoint(tiny), stream)), np.random.default_rng(side)
    send, foci = p.constants.send, DeviceBuffer(stream).array((2, FOCUS_INTS), np.int32)
    packer = KernelParameters(p.weights, [BankTensors(None, None, foci)])
    expected, doubts = None, set()
    for frame, area in enumerate([60, 62, 50, 61, 0, 70, 59, 60, 64, 9, 16 * side**2, 1, 58]):
        logits = np.full(16 * side**2, -0.0, np.float16)
        cells = len(logits) if frame % 2 else max(area, 200)  # scattered, or in the first rows
        logits[random.choice(cells, area, replace=False)] = 0.01
        logits = logits.reshape(4 * side, -1)[:: -1 if frame % 4 else 1]
        stats = np.float32([1.9 if frame == 6 else 2, 0.69 if frame == 12 else 0.71, 0])
        selection = MemorySelection([], [], False, (frame - 1) % 2 if frame else None)
        packed = packer.pack([ObjectQuery(None, selection, BankSlots(frame % 2, None))])
        batch = Batch(p, send(packed[None], np.uint8), side, is_focused=True)
        mask = send(logits), send(stats, np.float32), side
        batch.launch("keep_focus", 1, batch.parameters, *mask, file=BANK)
        p.finish().run()

        expected, found = Focus.of(logits, stats, expected), to_host(stream, foci)[frame % 2]
        (exact, key_count, query_count), areas = found[:3], found[3 : 3 + KEPT_AREAS]
        keys, queries, query_of = found[3 + KEPT_AREAS :].reshape(3, -1)
        assert (exact, tuple(areas[areas > 0])) == (expected.exact_frames, expected.areas)
        for ours, groups in (
            (keys[:key_count], expected.keys),
            (queries[:query_count], expected.queries),
        ):
            theirs = [frozenset(np.flatnonzero(groups.group_of == n)) for n in range(len(ours))]
            assert len(ours) == len(groups.rows)
            assert {members(group, side) for group in ours} == set(theirs)
        assert all(n in members(queries[query_of[n]], side) for n in range(side**2))
        doubts.add(exact)
    assert doubts == {0, 1, 2, 3}
