import numpy as np
import pytest
from pycocotools import mask as reference

from maskscope.app.exports.rle import Changes, regions


def batches():
    random = np.random.default_rng(0)
    for _ in range(100):
        size, grain = (
            random.integers(1, 12, 2),
            np.ones(random.integers(1, 40, 2) ** random.integers(2), "u1"),
        )
        counts = random.integers(1, 5, random.integers(1, 4))
        yield [np.kron(random.integers(0, count, size, "u1"), grain) for count in counts]
    far_apart = np.zeros((8192, 16384), np.uint8)
    far_apart[0, 0] = far_apart[5, 16000] = far_apart[-1, -1] = 255
    yield [far_apart]
    yield [np.uint16([[4095, 256, 0]])]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_runs_boxes_and_areas_are_those_of_pycocotools():
    for maps in batches():
        found = [r for r in regions(list(map(Changes.of, maps))) if r.id]
        present = [(n, i) for n, ids in enumerate(maps) for i in np.unique(ids[ids > 0])]
        assert [(region.number, region.id) for region in found] == present
        for region in found:
            expected = reference.encode(np.asfortranarray(maps[region.number] == region.id, "u1"))
            assert region.counts == expected["counts"].decode()
            assert list(region.box_xywh) == reference.toBbox(expected).tolist()
            assert region.area == reference.area(expected)
