import pytest

from maskscope.app.imports.formats import annotation_files
from maskscope.interop.system.errors import InputError
from support.annotations import boxes_of, read, yolo_row
from support.truths import write_files

A, B = (4, 4, 20, 20), (50, 10, 70, 40)
ROW = yolo_row(0, *A)
DATA_SET = {
    "data.yaml": "path: /gone\ntrain: images/train\nval: images/val\nnames:\n  0: no\n  1: 1.0\n",
    "labels/train/00000.txt": ROW + yolo_row(1, *B),
    "labels/train/00001.txt": "",
    "labels/val/00007.txt": yolo_row(1, *A) + ROW,
    "README.txt": "Some words",
}


@pytest.mark.parametrize("given", ["", "data.yaml", "labels"])
def test_a_data_set_is_read_from_its_folder_its_yaml_or_its_labels(tmp_path, clip, given):
    write_files(tmp_path, DATA_SET)
    labels = read(tmp_path / given, clip)
    assert boxes_of(labels) == {1: {0: A, 7: A}, 2: {0: B, 7: A}}
    assert [track.category for track in labels.tracks] == ["no", "1.0"]
    assert list(labels.times) == [0, 1, 7]
    assert "linked" in labels.notes[0]
    read_files = {tmp_path / name for name in DATA_SET if name != "README.txt"}
    assert set(annotation_files(tmp_path / given)) == read_files


def test_roboflows_layout_and_names_are_read(tmp_path, pictures):
    files = {
        "set/data.yaml": "train: ../train/images\nval: ../valid/images\nnames: ['cup']",
        "set/train/labels/img1_png.rf.0a1b.txt": ROW,
        "set/valid/labels/img10_png.rf.2c3d.txt": ROW,
    }
    write_files(tmp_path, files)
    assert boxes_of(read(tmp_path / "set/data.yaml", pictures)) == {1: {0: A, 2: A}}


def test_labels_may_lie_beside_their_pictures(pictures):
    write_files(pictures, {"img2.txt": yolo_row(1, *A), "classes.txt": "cup\ndog\n"})
    (track,) = read(pictures, pictures).tracks
    assert (track.category, list(track.masks)) == ("dog", [1])


def test_pictures_get_the_labels_that_begin_with_their_clips_name(tmp_path, pictures):
    write_files(tmp_path, {"set/bear_img2.txt": ROW, "set/cow_img2.txt": yolo_row(0, *B)})
    assert boxes_of(read(tmp_path / "set", pictures)) == {1: {1: A}}


def test_a_video_gets_the_labels_that_are_named_after_it(tmp_path, clip):
    write_files(tmp_path, {"clip_00002.txt": ROW, "clip-2_00002.txt": yolo_row(0, *B)})
    labels = read(tmp_path, clip)
    assert boxes_of(labels) == {1: {2: A}}
    assert labels.tracks[0].category == "class 0"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + ROW.replace("\n", " \r\n\r\n"),
        f"Labels of frame 3\nclass x1 y1 x2 y2\n# a comment\n{ROW}{ROW}",
        ROW.replace(" ", "\t"),
        ROW.replace(" ", ", "),
        ROW.replace(" ", ";").replace(".", ","),
        "0.0" + ROW[1:],
    ],
)
def test_a_file_as_people_save_it_gives_the_same_mask(tmp_path, clip, text):
    write_files(tmp_path, {"any.txt": text})
    assert boxes_of(read(tmp_path / "any.txt", clip, start=3)) == {1: {3: A}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 0.5 0.5 0.1 0.1", "is a box"),
        (ROW[:-10], "has 7 numbers"),
        ("0 4 4 20 4 20 20", "outside the picture"),
        ("0 0 0 nan 0 1 1", "outside the picture"),
        (yolo_row(2, *A), "has the class 2, but only 2"),
        (yolo_row(-1, *A), "no class number"),
        (yolo_row("cup", *A) + ROW, "has 'cup' where a number belongs"),
        ("damaged", "has 'damaged' where"),
    ],
)
def test_a_bad_row_is_refused_by_file_and_line(tmp_path, clip, text, message):
    write_files(tmp_path, DATA_SET | {"labels/val/00008.txt": f"\n{text}"})
    with pytest.raises(InputError, match=f"Line 2 of .*00008.txt .*{message}"):
        read(tmp_path, clip)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"labels/val/00099.txt": ROW}, "00099.txt is for frame 99, past the end"),
        ({"labels/val/00000.txt": ROW}, "00000.txt in .* are both for frame 0"),
        ({"data.yaml": "names: [a"}, "data.yaml is not valid YAML"),
    ],
)
def test_a_bad_data_set_is_refused_by_name(tmp_path, clip, files, message):
    write_files(tmp_path, DATA_SET | files)
    with pytest.raises(InputError, match=message):
        read(tmp_path, clip)
