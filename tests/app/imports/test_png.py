import numpy as np
import pytest
from PIL import Image

from maskscope.app.imports.formats import annotation_files
from maskscope.app.media.picture_writer import write_mask
from maskscope.interop.system.errors import InputError
from support.annotations import boxes_of, ids_of, ids_with, read, write_ids

A, B = (4, 4, 20, 20), (50, 10, 70, 40)
DAVIS = [0, 0, 0, 128, 0, 0, 0, 128, 0, *[9] * 252 * 3, 224, 224, 192]


def test_one_picture_of_0_and_255_is_one_object_on_the_first_frame(tmp_path, clip):
    labels = read(write_ids(tmp_path / "00003.png", ids_with((255, *A))), clip, start=7)
    assert boxes_of(labels) == {1: {7: A}}
    assert labels.times == {7: 7 / 25}
    assert not labels.notes


@pytest.mark.parametrize("numbers", [range(1, 129), range(128, 256), [255], [3]])
def test_our_own_masks_come_back_exactly(tmp_path, clip, numbers):
    random = np.random.default_rng(0)
    frames = [random.choice([0, *numbers], (64, 128)).astype(np.uint8) for _ in range(2)]
    for n, ids in enumerate([*frames, ids_with()]):
        write_mask(tmp_path / f"{5 * n:05}.png", ids)
    labels = read(tmp_path, clip)
    assert list(labels.times) == [0, 5, 10]
    assert np.array_equal([ids_of(labels, n) for n in labels.times], [*frames, ids_with()])
    assert labels.notes == ("1 of the 3 labelled frames show no object, so all are absent there.",)


@pytest.mark.parametrize("palette", [DAVIS, None])
def test_void_is_background(tmp_path, clip, palette):
    write_ids(tmp_path / "00000.png", ids_with((2, *A), (255, *B)), palette)
    write_ids(tmp_path / "00001.png", ids_with((255, *B)), palette)
    labels = read(tmp_path, clip)
    assert boxes_of(labels) == {2: {0: A}}
    assert "void" in labels.notes[0]


def test_ids_past_255_are_renumbered_around_those_that_stay(tmp_path, clip):
    path = write_ids(tmp_path / "a.png", ids_with((1, *A), (2001, *B), dtype=np.uint16))
    labels = read(path, clip)
    assert boxes_of(labels) == {1: {0: A}, 2: {0: B}}
    assert "2001 in a.png is object 2" in labels.notes[0]


def test_each_colour_is_an_object_with_the_category_of_the_class_table(tmp_path, clip):
    colours = np.array([(0, 0, 0), (250, 50, 83), (12, 200, 7)], np.uint8)
    write_ids(tmp_path / "masks/frame_000000.png", colours[ids_with((1, *A))])
    write_ids(tmp_path / "masks/frame_000002.png", colours[ids_with((1, *B), (2, *A))])
    table = tmp_path / "labelmap.txt"
    table.write_text("background:0,0,0::\ncar:250,50,83::\nbus:12,200,7::\n")
    labels = read(tmp_path / "masks", clip)
    assert boxes_of(labels) == {1: {0: A, 2: B}, 2: {2: A}}
    assert [track.category for track in labels.tracks] == ["car", "bus"]
    assert table in annotation_files(tmp_path / "masks")


def test_pictures_get_their_masks_by_name_and_from_their_own_folder(tmp_path, pictures):
    write_ids(tmp_path / "all/bear/IMG10_mask.png", ids_with((1, *A)))
    write_ids(tmp_path / "all/cow/img1_mask.png", ids_with((1, *B)))
    assert boxes_of(read(tmp_path / "all", pictures)) == {1: {2: A}}


def test_masks_of_pictures_that_a_pattern_skips_are_left_out(tmp_path, pictures):
    for name in ("img1", "img2", "img10"):
        write_ids(tmp_path / f"masks/{name}.png", ids_with((1, *A)))
    labels = read(tmp_path / "masks", pictures / "img1*.png")
    assert list(labels.times) == [0, 1]
    assert "such as img2.png" in labels.notes[0]


def test_a_turned_photo_takes_an_upright_mask(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (64, 128)).save(photo := tmp_path / "photo.jpg", exif=exif)
    assert boxes_of(read(write_ids(tmp_path / "m.png", ids_with((1, *B))), photo)) == {1: {0: B}}
    with pytest.raises(InputError, match=r"m.png is 64×128 and its frame 128×64"):
        read(write_ids(tmp_path / "m.png", ids_with((1, *A), size=(64, 128))), photo)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("00040.png", ids_with((1, *A)), "00040.png is for frame 40, past the end of clip.mp4"),
        ("extra.png", ids_with((1, *A)), "extra.png in .* belongs to no frame of clip.mp4"),
        ("0.png", ids_with((1, *A)), "0.png and 00000.png in .* are both for frame 0"),
        ("00009.png", ids_with(size=(64, 64)), "00009.png is 64×64 and its frame 128×64"),
        ("00009.png", b"\x89PNG\r\n\x1a\n", "00009.png is damaged"),
        (
            "00009.png",
            ids_with() + np.arange(128, dtype=np.uint8) + 2,
            "00009.png takes .* past 128",
        ),
    ],
)
def test_a_bad_mask_is_refused_by_name(tmp_path, clip, name, content, message):
    write_ids(tmp_path / "00000.png", ids_with((1, *A)))
    path = tmp_path / name
    path.write_bytes(content) if isinstance(content, bytes) else write_ids(path, content)
    with pytest.raises(InputError, match=message):
        read(tmp_path, clip)


def test_a_mask_for_no_picture_is_refused_by_name(tmp_path, pictures):
    write_ids(tmp_path / "masks/img3.png", ids_with((1, *A)))
    with pytest.raises(InputError, match=r"No label picture in .*masks .* not img3.png"):
        read(tmp_path / "masks", pictures)
    write_ids(tmp_path / "masks/img1.png", ids_with((1, *A)))
    with pytest.raises(InputError, match=r"img3.png in .* belongs to no frame of bear"):
        read(tmp_path / "masks", pictures)


def test_what_holds_no_labels_is_refused(tmp_path, clip):
    with pytest.raises(InputError, match="holds no annotations"):
        read(tmp_path, clip)
    with pytest.raises(InputError, match=r"gone.png does not exist"):
        read(tmp_path / "gone.png", clip)
    with pytest.raises(InputError, match=r"clip.mp4 is in no format"):
        read(clip, clip)
    with pytest.raises(InputError, match=r"black.png shows no object"):
        read(write_ids(tmp_path / "black.png", ids_with()), clip)


def test_progress_is_reported_and_can_end_the_import(tmp_path, clip):
    for n in range(9):
        write_ids(tmp_path / f"{n}.png", ids_with((1, *A)))

    def report(done, total):
        if done == 3:
            raise KeyboardInterrupt(total)

    with pytest.raises(KeyboardInterrupt, match="9"):
        read(tmp_path, clip, report=report)
