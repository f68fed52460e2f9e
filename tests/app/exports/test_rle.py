import numpy as np
import pytest
from pycocotools import mask as reference

from maskscope.app.exports.rle import regions


def label_maps():
    random = np.random.default_rng(0)
    for _ in range(150):
        size, grain = random.integers(1, 12, 2), random.integers(1, 40, 2)
        yield np.kron(random.integers(0, random.integers(1, 5), size), np.ones(grain)).astype("u1")
    far_apart = np.zeros((4320, 7680), np.uint16)
    far_apart[0, 0] = far_apart[5, 7000] = far_apart[-1, -1] = 300
    yield far_apart


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_runs_boxes_and_areas_are_those_of_pycocotools():
    for labels in label_maps():
        found = list(regions(labels, range(1, 301)))
        assert [region.id for region in found] == np.unique(labels[labels > 0]).tolist()
        for region in found:
            expected = reference.encode(np.asfortranarray(labels == region.id, np.uint8))
            assert region.counts == expected["counts"].decode()
            assert list(region.box_xywh) == reference.toBbox(expected).tolist()
            assert region.area == reference.area(expected)
