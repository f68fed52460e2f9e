import cv2
import numpy as np
import pytest
from pycocotools import mask as coco_mask

from maskscope.app.imports import masks
from maskscope.interop.frames.bitmap import Bitmap
from support.annotations import rle_of

SIZE = 61, 47
# A ring with its hole and an island, joined by a level bridge and a slanted one.
BRIDGED = [
    *[(5, 5), (30, 5), (41, 9), (61, 9), (61, 47), (41, 47), (41, 9), (30, 5), (30, 30), (5, 30)],
    *[(5, 20), (10, 20), (20, 20), (20, 10), (10, 10), (10, 20), (5, 20)],
]


def blobs(random, size=SIZE):
    noise = cv2.blur(random.random(size[::-1]), (7, 7))
    return noise > np.quantile(noise, random.random())


def test_run_lengths_give_what_pycocotools_encoded():
    random = np.random.default_rng(0)
    full = np.ones((2160, 3840), bool)
    for inside in (full, ~full, *(blobs(random) for _ in range(100))):
        counts = masks.counts_in(rle_of(inside)["counts"])
        assert masks.from_counts(counts, inside.shape[::-1]) == Bitmap.of(inside)


def test_polygons_are_filled_as_pycocotools_fills_them():
    random = np.random.default_rng(0)
    for n in range(600):
        points = random.uniform(-15, 75, (random.integers(3, 12), 2)).round(n % 3)
        points[1] = points[1 - n % 2]  # some have an edge of no length
        (rle,) = coco_mask.frPyObjects([points.ravel().tolist()], *SIZE[::-1])
        found = rle_of(masks.from_coco_polygon(points, SIZE).pixels())
        assert found["counts"] == rle["counts"].decode()


@pytest.mark.parametrize("fill", [masks.from_coco_polygon, masks.from_yolo_polygon])
def test_a_polygon_on_pixel_edges_comes_back_exactly_without_its_bridges(fill):
    inside = np.zeros(SIZE[::-1], bool)
    inside[5:30, 5:30] = inside[9:, 41:] = True
    inside[10:20, 10:20] = False
    points = (np.array(BRIDGED) / SIZE).round(6) * SIZE
    assert fill(points, SIZE) == Bitmap.of(inside)


def test_a_contour_through_pixel_centres_is_filled_as_ultralytics_fills_it():
    random, count = np.random.default_rng(0), 0
    for _ in range(40):
        found, _ = cv2.findContours(
            blobs(random).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        )
        for contour in (each[:, 0] for each in found if cv2.contourArea(each) > 30):
            expected = cv2.fillPoly(np.zeros(SIZE[::-1], np.uint8), [contour], 1)
            points, count = (contour / SIZE).round(6) * SIZE, count + 1
            assert masks.from_yolo_polygon(points, SIZE) == Bitmap.of(expected > 0)
    assert count > 50


def test_other_yolo_polygons_differ_from_ultralytics_in_single_pixels_of_the_outline():
    random = np.random.default_rng(0)
    for _ in range(50):
        angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
        points = 300 + random.uniform(100, 290, (12, 1)) * np.c_[np.cos(angles), np.sin(angles)]
        expected = cv2.fillPoly(np.zeros((600, 600), np.uint8), [points.astype(np.int32)], 1)
        wrong = masks.from_yolo_polygon(points, (600, 600)).pixels() != expected
        assert wrong.sum() < 0.005 * expected.sum()
