import json

import numpy as np
import pytest

from maskscope.app.exports.coco_writer import CocoWriter, LabelMap
from maskscope.app.exports.rle import Changes
from maskscope.app.exports.sink import Track
from maskscope.interop.system.errors import InputError
from support.annotations import boxes_of, ids_of, ids_with, read, write_coco

A, B, C = (4, 4, 20, 20), (50, 10, 70, 40), (90, 30, 120, 60)


def box(place, **more):
    return {"segmentation": ids_with((1, *place)), **more}


def polygon(left, top, right, bottom):
    return [left, top, right, top, right, bottom, left, bottom]


def test_our_own_export_of_two_clips_comes_back_exactly(tmp_path, clip):
    random, writer = np.random.default_rng(0), CocoWriter(path := tmp_path / "ours.json")
    tracks = {2: Track("no", 0), 255: Track("a: b", 1)}
    frames = [random.choice(np.uint8([0, 2, 255]), (64, 128)), ids_with(), ids_with((2, *A))]
    for name, own in (("clip", frames), ("other", frames[::-1])):
        writer.begin_clip(name, tracks.values())
        for n, ids in enumerate(own):
            writer.add(f"{name}/{3 * n:05}.jpg", 3 * n, [LabelMap(Changes.of(ids), tracks)])
    writer.finish()
    writer.close()
    labels = read(path, clip)
    assert [(t.id, t.category) for t in labels.tracks] == [(2, "no"), (255, "a: b")]
    assert np.array_equal([ids_of(labels, n) for n in labels.times], frames)
    assert "left out, such as other" in labels.notes[0]
    assert boxes_of(read(path, clip, names=["other"]))[1][0] == A


def test_every_form_of_mask_and_of_track_id_is_read(tmp_path, clip):
    counts = [64 * 4 + 4, *[16, 48] * 15, 16, 44 + 64 * 108]
    frames = {
        "frame_000000.PNG": [box(A, track_id=7, attributes={"name": "Left"})],
        "frame_000001.PNG": [
            {"segmentation": {"size": [64, 128], "counts": counts}, "attributes": {"track_id": "7"}}
        ],
        "frame_000002.PNG": [{"segmentation": [polygon(*A), [1, 1, 2, 2]], "track_id": 7.0}],
        "frame_000003.PNG": [
            {"segmentation": [polygon(4, 4, 20, 9), polygon(4, 6, 20, 12)], "track_id": 7},
            {"segmentation": polygon(4, 12, 20, 20), "track_id": 7},
            {"segmentation": [], "bbox": [1, 1, 5, 5]},
        ],
    }
    labels = read(write_coco(tmp_path / "c.json", frames), clip)
    assert [(t.id, t.name, t.category) for t in labels.tracks] == [(7, "Left", "cup")]
    assert np.array_equal([ids_of(labels, n) for n in range(4)], [ids_with((7, *A))] * 4)
    assert labels.notes == ("1 annotations in c.json have no mask, and are left out.",)


def test_a_track_id_of_0_or_past_255_is_renumbered(tmp_path, clip):
    frames = {"0.jpg": [box(A, track_id=0), box(B, track_id=1), box(C, track_id=256)]}
    labels = read(write_coco(tmp_path / "c.json", frames), clip)
    assert boxes_of(labels) == {1: {0: B}, 2: {0: A}, 3: {0: C}}
    assert "0 in c.json is object 2, and 1 more" in labels.notes[0]


def test_categories_that_each_count_their_own_tracks_stay_apart(tmp_path, clip):
    frames = {"0.jpg": [box(A, track_id=1), box(B, track_id=1, category_id=2)]}
    labels = read(write_coco(tmp_path / "c.json", frames), clip)
    assert [(t.id, t.category) for t in labels.tracks] == [(1, "cup"), (2, "dog")]


def test_instances_without_track_ids_are_linked_by_category_and_overlap(tmp_path, clip):
    near_a, near_b = (8, 4, 24, 20), (55, 10, 75, 40)
    frames = {
        "0.jpg": [box(A), box(B), box(C, category_id=2)],
        "5.jpg": [box(near_b), box(A, category_id=2)],
        "9.jpg": [box(C), box(B), box(near_a, track_id=-1)],
    }
    labels = read(write_coco(tmp_path / "c.json", frames), clip)
    assert boxes_of(labels) == {
        1: {0: A, 9: near_a},
        2: {0: B, 5: near_b, 9: B},
        3: {0: C, 5: A},
        4: {9: C},
    }
    assert "linked" in labels.notes[0]


@pytest.mark.parametrize(
    "name", ["img10.jpg", "C:\\data\\bear\\IMG10.JPG", "../img010", "img10_png.rf.0a1b2c.jpg"]
)
def test_images_are_matched_by_their_stem(tmp_path, pictures, name):
    path = write_coco(tmp_path / "c.json", {name: [box(A)], "unlabelled.jpg": []})
    assert boxes_of(read(path, pictures)) == {1: {2: A}}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_file_is_found_in_its_folder_in_any_encoding(tmp_path, clip, encoding):
    path = write_coco(tmp_path / "instances.JSON", {"0.jpg": [box(A)]})
    path.write_text(path.read_text(), encoding)
    assert boxes_of(read(tmp_path, clip)) == {1: {0: A}}


def rle(counts, size=(64, 128)):
    return {"segmentation": {"size": size, "counts": counts}}


@pytest.mark.parametrize(
    ("name", "annotation", "message"),
    [
        ("40.jpg", box(A), "40.jpg in .*c.json is for frame 40, past the end"),
        ("cat.jpg", box(A), "cat.jpg in .*c.json belongs to no frame"),
        ("0.png", box(A), "0.jpg and 0.png in .*c.json are both for frame 0"),
        ("1.jpg", rle([100], (10, 10)), "1.jpg in .*c.json is 10×10 and its frame 128×64"),
        ("1.jpg", rle([5, 5]), "Annotation 2 of 1.jpg in .*c.json is damaged: .* do not add up"),
        ("1.jpg", rle([-1, 8193]), "do not add up"),
        ("1.jpg", rle("not RLE"), "not in COCO's code"),
        ("1.jpg", rle(["x"]), "Annotation 2 .* is damaged"),
        ("1.jpg", {"segmentation": {"counts": "0"}}, "it has no 'size'"),
        ("1.jpg", {"segmentation": [[1, 2, 3, 4, 5, 6, 7]]}, "no list of x and y"),
        ("1.jpg", {"segmentation": [[1, 2, 3, 4]]}, "fewer than three points"),
        ("1.jpg", {"segmentation": [[1, 2, 3, 4, 1e12, None]]}, "far outside"),
        ("1.jpg", box(A, category_id=9), "category 9 is not listed"),
        ("1.jpg", box(A, image_id=9), "c.json is damaged: its image 9 is not listed"),
    ],
)
def test_a_bad_annotation_is_refused_by_name(tmp_path, clip, name, annotation, message):
    with pytest.raises(InputError, match=message):
        read(write_coco(tmp_path / "c.json", {"0.jpg": [box(A)], name: [annotation]}), clip)


def test_a_file_that_cannot_be_used_is_refused_by_name(tmp_path, clip):
    path = tmp_path / "c.json"
    with pytest.raises(InputError, match=r"0.jpg in .*c.json is 256×128 and its frame 128×64"):
        read(write_coco(path, {"0.jpg": [{"segmentation": [polygon(*A)]}]}, (256, 128)), clip)
    with pytest.raises(InputError, match=r"c.json has only boxes"):
        read(write_coco(path, {"0.jpg": [{"bbox": [1, 1, 5, 5]}]}), clip)
    with pytest.raises(InputError, match=r"c.json takes the labels past 128 objects"):
        read(write_coco(path, {"0.jpg": [box(A, track_id=n) for n in range(129)]}), clip)
    for text, message in ((path.read_text()[:-9], "cut off"), (json.dumps([{}]), "no COCO")):
        path.write_text(text)
        with pytest.raises(InputError, match=f"c.json is .*{message}"):
            read(path, clip)
