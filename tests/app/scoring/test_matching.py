"""Which label picture each frame gets, in the layouts of public data sets."""

import pytest

from maskscope.app.media.pictures import PictureSource
from maskscope.app.scoring.matching import match
from maskscope.interop.system.errors import InputError
from support.truths import blocks


def touch(folder, names):
    paths = [folder / name for name in names.split()]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return paths


def matched(folder, frames, labels, root="t", pattern=""):
    touch(folder, labels)
    matches = match(
        folder / root,
        PictureSource("frames", touch(folder, frames), first_pages_only=True),
        pattern,
    )
    return {n: str(path.relative_to(folder)) for n, path in matches.files.items()}, matches.notes


# The frames, their label pictures in the same order, and other files.
LAYOUTS = {
    "a suffix": ("p/img1.png p/img10.png", "t/img1_mask.png t/img10_mask.png", ""),
    "a prefix": ("p/img1.png p/img10.png", "t/mask_img1.png t/mask_img10.png", ""),
    "a word in place of another": ("p/image_1.png p/image_2.png", "t/mask_1.png t/mask_2.png", ""),
    "a word joined to the number": ("p/img1.png p/img10.png", "t/mask1.png t/mask10.png", ""),
    "a suffix joined to the number": ("p/a1.png p/a10.png", "t/a1mask.png t/a10mask.png", ""),
    "a suffix joined to a word": ("p/cat.png p/dog.png", "t/catMask.png t/dogMask.png", ""),
    "both extensions": ("p/a.jpg p/b.jpg", "t/a.jpg.png t/b.jpg.png", ""),
    "other letter case": ("p/IMG_1.JPG p/IMG_2.JPG", "t/img_1.PNG t/img_2.PNG", ""),
    "other zeros": ("p/img_1.jpg p/img_2.jpg", "t/img_001.png t/img_002.png", ""),
    "a frame named as another's label": ("p/a.jpg p/a_b.jpg", "t/a_gt.png t/a_b_gt.png", ""),
    "frames of another kind": ("p/a_rgb.png p/a_depth.png", "t/a_mask.png", ""),
    "altered copies of frames": ("p/a.png p/a-flipped.png", "t/a_mask.png", ""),
    "a stray label picture": ("p/1.png p/aug_2.png", "t/1.png", "t/2.png"),
    "a name in two letter cases": ("p/A.png", "t/A.png", "t/a.png"),
    "previews beside the ids": ("p/a.jpg p/b.jpg", "t/a.png t/b.png", "t/a.jpg t/a_color.png"),
    "Cityscapes": (
        "leftImg8bit/val/ulm/ulm_000000_000019_leftImg8bit.png",
        "t/val/ulm/ulm_000000_000019_gtFine_labelIds.png",
        "t/val/ulm/ulm_000000_000019_gtFine_color.png "
        "t/val/ulm/ulm_000000_000019_gtFine_instanceIds.png",
    ),
    "Cityscapes with train ids": (
        "p/ulm_000000_000019_leftImg8bit.png",
        "t/ulm_000000_000019_gtFine_labelTrainIds.png",
        "t/ulm_000000_000019_gtFine_labelIds.png",
    ),
    "DAVIS": (
        "JPEGImages/480p/bear/00000.jpg",
        "t/480p/bear/00000.png",
        "t/480p/bus/00000.png t/1080p/bear/00000.png",
    ),
    "VOC": (
        "t/JPEGImages/2007_000032.jpg",
        "t/SegmentationClass/2007_000032.png",
        "t/SegmentationObject/2007_000032.png",
    ),
    "CamVid": ("p/0001TP_006690.png", "t/0001TP_006690_L.png", ""),
    "DRIVE": ("p/21_training.tif p/22_training.tif", "t/21_manual1.gif t/22_manual1.gif", ""),
    "ISIC": ("p/ISIC_0000001.jpg", "t/ISIC_0000001_segmentation.png", ""),
    "Carvana": ("p/0cdf_01.jpg p/0cdf_02.jpg", "t/0cdf_01_mask.gif t/0cdf_02_mask.gif", ""),
    "DeepGlobe": ("t/104_sat.jpg t/1040_sat.jpg", "t/104_mask.png t/1040_mask.png", ""),
    "Kvasir": ("t/images/cju0q.jpg", "t/masks/cju0q.jpg", ""),
    "CDnet": ("input/in000001.jpg input/in000002.jpg", "t/gt000001.png t/gt000002.png", ""),
    "Cell Tracking Challenge": ("01/t000.tif 01/t001.tif", "t/man_seg000.tif t/man_seg001.tif", ""),
    "KITTI road": (
        "p/um_000000.png p/uu_000000.png",
        "t/um_road_000000.png t/uu_road_000000.png",
        "",
    ),
    "nnU-Net": ("p/a_001_0000.png p/a_002_0000.png", "t/a_001.png t/a_002.png", ""),
    "frames that count from 0000": (
        "p/a1_0000.png p/a1_0001.png",
        "t/a1_0000.png t/a1_0001.png",
        "",
    ),
    "ISBI 2012": (
        "p/train-volume00.tif p/train-volume01.tif",
        "t/train-labels00.tif t/train-labels01.tif",
        "",
    ),
    "edges beside the masks": ("p/a.jpg", "t/GT/a.png", "t/GT_Edge/a.png"),
    "Potsdam": ("p/top_potsdam_2_10_RGB.tif", "t/top_potsdam_2_10_label.tif", ""),
    "BUSI": ("p/benign(1).png p/benign(10).png", "t/benign(1)_mask.png t/benign(10)_mask.png", ""),
    "Roboflow": ("t/a_jpg.rf.0f3a.jpg", "t/a_jpg.rf.0f3a_mask.png", ""),
    "labelme": (
        "p/a.jpg p/b.jpg",
        "t/a_json/label.png t/b_json/label.png",
        "t/a_json/img.png t/a_json/label_viz.png",
    ),
    "a folder for each sample": ("t/1/image.png t/2/image.png", "t/1/mask.png t/2/mask.png", ""),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_frame_gets_its_own_label_picture(tmp_path, layout):
    frames, labels, others = LAYOUTS[layout]
    files, _ = matched(tmp_path, frames, f"{labels} {others}")
    assert files == dict(enumerate(labels.split()))


def test_a_frame_without_a_label_picture_takes_no_other(tmp_path):
    labels = "t/img10_mask.png t/img1_2_mask.png t/img11_mask.png"
    files, notes = matched(tmp_path, "p/img1.png p/img10.png", labels)
    assert files == {1: "t/img10_mask.png"}
    assert "img10.png is paired with img10_mask.png" in notes[0]
    assert "2 of the 3 label pictures belong to no frame" in notes[1]


def test_label_pictures_among_the_frames_are_not_scored_themselves(tmp_path):
    files, _ = matched(tmp_path, "t/a.png t/a_mask.png t/b.png t/b_mask.png", "")
    assert files == {0: "t/a_mask.png", 2: "t/b_mask.png"}


@pytest.mark.parametrize(
    ("frames", "labels", "cause"),
    [
        ("p/cat_1.png", "t/dog_1.png", "No label picture"),
        ("p/img1.png", "t/img10_mask.png", "No label picture"),
        ("p/left_1.png", "t/right_1_mask.png", "No label picture"),
        ("p/a_left.png", "t/a_right_mask.png", "No label picture"),
        ("p/um_1.png", "t/uu_road_1.png", "No label picture"),
        ("p/a_left.png p/a_right.png", "t/a_mask.png", "may be for a_left.png or for a_right.png"),
        ("p/t1.05.png", "t/t1.5.png", "No label picture"),
        ("p/a.jpg", "t/GT_Edge/a.png t/GT_Object/a.png", "both for frame 0"),
        ("p/test-volume01.tif", "t/train-labels01.tif", "No label picture"),
        ("p/a1.png", "t/a1_0000.png t/a1_0001.png", "No label picture"),
        ("bear/0.png", "t/bus/0.png t/car/0.png", "both for frame 0"),
        ("p/a.png", "t/a_1stHO.png t/a_2ndHO.png", "both for frame 0.*--truth-files"),
    ],
)
def test_doubtful_pairs_are_refused(tmp_path, frames, labels, cause):
    with pytest.raises(InputError, match=cause):
        matched(tmp_path, frames, labels)


def test_a_pattern_chooses_among_several_label_pictures(tmp_path):
    files, _ = matched(tmp_path, "p/a.png", "t/a_1stHO.png t/a_2ndHO.png", pattern="*2ndho*")
    assert files == {0: "t/a_2ndHO.png"}


def test_a_stack_of_label_pictures_goes_page_by_page(tmp_path):
    (tmp_path / "t").mkdir()
    for name, pages in (("cells.tif", 3), ("t/cells_mask.tif", 3), ("short.tif", 2)):
        blocks(0).save(tmp_path / name, save_all=True, append_images=[blocks(1)] * (pages - 1))
    source = PictureSource("cells", [tmp_path / "cells.tif"])
    for root in ("t", "t/cells_mask.tif"):
        assert match(tmp_path / root, source).pages == {0: 0, 1: 1, 2: 2}
    with pytest.raises(InputError, match="holds 2 label pictures, for 3 frames"):
        match(tmp_path / "short.tif", source)
