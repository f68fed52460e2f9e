import operator

import numpy as np
import pytest

from maskscope.models.tracking.spans import NO_END, NO_FRAMES, Spans


@pytest.mark.parametrize("how", [operator.or_, operator.and_, operator.xor, operator.sub])
def test_spans_combine_as_sets_do(how):
    random = np.random.default_rng(0)
    for _ in range(100):
        sets = [set(random.integers(0, 20, random.integers(15)).tolist()) for _ in "ab"]
        spans, expected = how(*map(Spans.of_frames, sets)), how(*sets)
        assert spans == Spans.of_frames(expected)
        assert {frame for run in spans for frame in run} == expected
        assert spans.flags(range(3, 22)).tolist() == [n in expected for n in range(3, 22)]
        assert spans.count(10) == len(expected & set(range(10)))


def test_a_run_may_have_no_end():
    spans = Spans.of(range(5, NO_END), range(2, 6), range(0))
    assert (spans.run_around(10**6), spans.run_around(1)) == (range(2, NO_END), range(0))
    assert (spans.count(12), spans - spans) == (10, NO_FRAMES)
