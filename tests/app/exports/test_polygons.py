import numpy as np
import pytest

from maskscope.app.exports.polygons import polygon_of, polygons_of
from support.data_sets import rasterised

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # from pycocotools


def drawn(*rows):
    return np.array([[mark == "#" for mark in row] for row in rows])


def assert_exact(mask):
    polygon = polygon_of(mask)
    assert np.array_equal(rasterised(polygon, mask.shape), mask)
    (x, y), (next_x, next_y) = polygon.T, np.roll(polygon, -1, axis=0).T
    assert ((x == next_x) != (y == next_y)).all()
    # So holes run against their outlines, which readers that count windings need.
    assert abs((x * next_y - y * next_x).sum()) == 2 * mask.sum()


def test_a_rectangle_has_its_four_corners_and_so_has_one_pixel():
    ids = np.zeros((6, 9), np.uint16)
    ids[1:3, 2:7], ids[5, 8], ids[4, 0] = 300, 2, 7
    found = {n: sorted(each.tolist()) for n, each in polygons_of(ids, {2, 3, 300}).items()}
    assert found == {2: [[8, 5], [8, 6], [9, 5], [9, 6]], 300: [[2, 1], [2, 3], [7, 1], [7, 3]]}


@pytest.mark.parametrize(
    "rows",
    [
        ["#"],
        ["#.", ".#"],
        ["###", "#.#", "###"],
        [".#.", "#.#", ".#."],
        ["#####", "#...#", "#.#.#", "#...#", "#####"],
        ["#.......", "........", ".......#"],
    ],
)
def test_holes_islands_and_pixels_that_touch_at_a_corner_come_back(rows):
    assert_exact(drawn(*rows))


def test_any_mask_comes_back():
    random = np.random.default_rng(0)
    for share in np.linspace(0.05, 0.95, 60):
        assert_exact(random.random(random.integers(6, 40, 2)) < share)
    assert_exact(np.indices((80, 80)).sum(axis=0) % 2 == 0)


def test_a_bridge_takes_the_short_way():
    polygon = polygon_of(drawn("####..##", "####..##"))
    assert np.abs(polygon - np.roll(polygon, 1, axis=0)).sum() == 12 + 8 + 2 * 2
