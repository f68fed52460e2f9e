"""The ids that label pictures give, however they are stored."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw, ImageFilter

from maskscope.app.scoring.label_picture import count_pages, read_label_picture
from maskscope.app.scoring.truth import TruthRequest
from maskscope.interop.system.errors import InputError
from support.truths import BLACK, GREEN, RED, WHITE, blocks, read_truth, write_files

MASK = blocks(0, 255, 0)
FROM_WHITE = [(255 - n,) * 3 for n in range(256)]
LABELMAP = (
    "# label:color_rgb:parts:actions\nbox:250,50,83::\nbackground:0,0,0::\nTV/monitor:12,200,7::\n"
)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        *((f"a.{kind}", MASK) for kind in ("png", "tif", "bmp", "pgm", "gif", "jpg", "webp")),
        *((f"a.{kind}", MASK.convert("1")) for kind in ("png", "tif", "bmp", "pbm", "gif")),
        *((f"a.{kind}", MASK.convert("RGB")) for kind in ("png", "ppm", "jpeg")),
        *(
            (f"a.{kind}", blocks(1, 0, 1, palette=[WHITE, BLACK]))
            for kind in ("png", "tif", "bmp", "gif")
        ),
        ("a.png", blocks(0, 65535, 0, dtype=np.uint16)),
        ("a.png", blocks((*BLACK, 0), (*BLACK, 255), (*BLACK, 0))),
        ("a.png", blocks((*BLACK, 0), (*WHITE, 255), (*BLACK, 0))),
    ],
)
def test_white_is_the_object_of_a_mask(tmp_path, name, image):
    write_files(tmp_path, {name: image})
    ids, notes = read_truth(tmp_path)
    assert ids == [[0, 1, 0]]
    assert "white (255) is taken as class 1" in notes
    assert ("split at 128" in notes) == name.endswith(("jpg", "jpeg", "webp"))


@pytest.mark.parametrize(
    ("first", "second", "ids"),
    [
        (
            blocks(0, 1, palette=[BLACK, WHITE]),
            blocks(0, 1, palette=[WHITE, BLACK]),
            [[0, 1], [1, 0]],
        ),
        (blocks(0, 1, palette=[BLACK, WHITE]), blocks(0, 0, palette=[WHITE]), [[0, 1], [1, 1]]),
        (blocks(0, 255), blocks(0, 1, palette=[WHITE, BLACK]), [[0, 1], [1, 0]]),
        (blocks(1, palette=[WHITE, BLACK]), blocks(1, palette=[WHITE, BLACK]), [[0], [0]]),
    ],
)
def test_the_order_of_a_black_and_white_palette_does_not_count(tmp_path, first, second, ids):
    write_files(tmp_path, {"a.png": first, "b.png": second})
    assert read_truth(tmp_path)[0] == ids


@pytest.mark.parametrize(
    ("palette", "stored", "ids"),
    [
        ([BLACK, RED, GREEN], [[0, 1], [2, 1]], None),
        ([WHITE, RED, GREEN], [[0, 1], [2, 1]], None),
        ([WHITE, RED, GREEN], [[0], [0]], None),
        ([BLACK, RED, RED], [[0, 1], [0, 2]], None),
        ([BLACK, RED, WHITE], [[0, 2], [0, 2]], None),
        ([RED, WHITE, BLACK], [[1, 2], [1, 2]], None),
        ([BLACK, *[RED] * 255], [[0, 255], [0, 0]], [[0, 1], [0, 0]]),
        ([BLACK, WHITE, *[BLACK] * 254], [[0, 255], [0, 1]], [[0, -1], [0, 1]]),
    ],
)
def test_a_palettes_indices_are_the_ids(tmp_path, palette, stored, ids):
    write_files(
        tmp_path,
        {f"{s}.png": blocks(*row, palette=palette) for s, row in zip("ab", stored, strict=True)},
    )
    assert read_truth(tmp_path, 3)[0] == (ids or stored)


@pytest.mark.parametrize(
    ("image", "mapping", "ids"),
    [
        (blocks(0, 255, palette=FROM_WHITE), "black=1,white=0", [0, 1]),
        (blocks(0, 255, palette=FROM_WHITE), "255=1", [0, 1]),
        (blocks(0, 1, palette=[RED, BLACK]), "0=1,1=0", [1, 0]),
        (blocks(0, 1, palette=[RED, BLACK]), "0=0", [0, 1]),
        (blocks((*WHITE, 0), (*BLACK, 255)), "white=1,black=0", [1, 0]),
    ],
)
def test_where_values_and_colours_disagree_the_user_decides(tmp_path, image, mapping, ids):
    write_files(tmp_path, {"a.png": image})
    with pytest.raises(InputError, match="either may be the object; give --map"):
        read_truth(tmp_path)
    assert read_truth(tmp_path, mapping=mapping)[0] == [ids]


def test_a_tiff_that_stores_white_as_0_needs_a_map(tmp_path):
    MASK.save(tmp_path / "a.tif", tiffinfo={262: 0})
    with pytest.raises(InputError, match="stores white as 0"):
        read_truth(tmp_path)
    assert read_truth(tmp_path, mapping="white=1,black=0")[0] == [[0, 1, 0]]


def discs(*levels):
    image = Image.new("L", (200, 120))
    for n, level in enumerate(levels):
        ImageDraw.Draw(image).ellipse((5 + 63 * n, 21, 60 + 63 * n, 93), level)
    return image


@pytest.mark.parametrize("quality", [30, 75, 100])
def test_a_jpeg_is_split_only_if_it_is_black_and_white(tmp_path, quality):
    path = tmp_path / "a.jpg"
    discs(255, 255).save(path, quality=quality)
    assert (read_label_picture(path).values != np.asarray(discs(255, 255))).mean() < 0.001
    for levels in ((128, 255), (85, 170, 255), (15, 255), (20, 40), (200, 255)):
        discs(*levels).save(path, quality=quality)
        with pytest.raises(InputError, match="JPEG would blur the ids"):
            read_label_picture(path)


def test_a_jpeg_of_small_ids_or_of_colours_is_refused(tmp_path):
    for image in (discs(1, 2, 3), blocks(BLACK, RED, WHITE)):
        image.save(tmp_path / "a.jpg")
        with pytest.raises(InputError, match="JPEG would blur the ids"):
            read_label_picture(tmp_path / "a.jpg")


def test_soft_edges_are_split(tmp_path):
    MASK.filter(ImageFilter.GaussianBlur(1)).save(tmp_path / "a.png")
    ids, notes = read_truth(tmp_path)
    assert (ids, "soft edges" in notes) == ([[0, 1, 0]], True)


COLOURS = blocks(BLACK, RED, GREEN)
NAMES = "tv_monitor", "Background", "Box"


@pytest.mark.parametrize(
    ("name", "table", "image"),
    [
        ("labelmap.txt", LABELMAP, COLOURS),
        ("labelmap.txt", LABELMAP, COLOURS.convert("RGBA")),
        ("labelmap.txt", LABELMAP, blocks(0, 1, 2, palette=[BLACK, RED, GREEN])),
        ("class_dict.csv", "name,r,g,b\nbg,0,0,0\nbox,250,50,83\ntv monitor,12,200,7", COLOURS),
        ("t/label_colors.txt", "0 0 0\tbackground\n250 50 83\tbox\n12 200 7\ttvmonitor", COLOURS),
        (
            "t/_classes.csv",
            "Pixel Value, Class\n0, background\n1, box\n2, tvmonitor",
            blocks(0, 1, 2),
        ),
        (
            "class_names.txt",
            "_background_\nbox\ntvmonitor\n",
            blocks(0, 1, 2, palette=[BLACK, RED, GREEN]),
        ),
    ],
)
def test_a_class_tables_names_are_matched_to_the_models(tmp_path, name, table, image):
    write_files(tmp_path, {name: table, "t/a.png": image})
    ids, notes = read_truth(tmp_path / "t", NAMES)
    assert (ids, "matched to the model's by name" in notes) == ([[1, 2, 0]], True)
    assert set(TruthRequest(tmp_path / "t").files()) == {tmp_path / name, tmp_path / "t/a.png"}


def test_a_name_that_the_model_lacks_is_mapped_or_ignored_by_the_user(tmp_path):
    write_files(tmp_path, {"labelmap.txt": LABELMAP, "a.png": COLOURS})
    names = "background", "box", "screen"
    with pytest.raises(InputError, match=r"no class 'TV/monitor'.*--map tvmonitor=ID"):
        read_truth(tmp_path, names)
    assert read_truth(tmp_path, names, mapping="TV/monitor=screen")[0] == [[0, 1, 2]]
    assert read_truth(tmp_path, names, ignore="tvmonitor")[0] == [[0, 1, -1]]


def test_the_one_object_of_a_table_is_that_of_a_model_of_two_classes(tmp_path):
    table = "box:250,50,83::\nbackground:0,0,0::"
    write_files(tmp_path, {"labelmap.txt": table, "a.png": blocks(BLACK, RED)})
    assert read_truth(tmp_path)[0] == read_truth(tmp_path, None)[0] == [[0, 1]]
    assert read_truth(tmp_path, ("thing", "background"))[0] == [[1, 0]]


def test_colours_without_a_table_are_mapped_by_the_user(tmp_path):
    write_files(tmp_path, {"a.png": COLOURS})
    with pytest.raises(InputError, match="holds colours, not ids"):
        read_truth(tmp_path, 3)
    assert read_truth(tmp_path, 3, mapping="black=0,#FA3253=2,#0cc807=1")[0] == [[0, 2, 1]]


@pytest.mark.parametrize("text", ["box\ncar\n", "0 box\n"])
@pytest.mark.parametrize("value", [1, 255])
def test_an_unrelated_file_with_a_tables_name_changes_no_id(tmp_path, text, value):
    write_files(tmp_path, {"classes.txt": text, "a.png": blocks(0, value)})
    ids, notes = read_truth(tmp_path, ("background", "box", "car"))
    assert (ids, "classes.txt is not used" in notes) == ([[0, 1]], True)


@pytest.mark.parametrize(
    ("name", "classes", "stored", "ids"),
    [
        ("a_gtFine_labelIds", 19, [0, 7, 9, 26, 33], [-1, 0, -1, 13, 18]),
        ("a_gtFine_labelIds", 34, [0, 7, 9, 26, 33], [0, 7, 9, 26, 33]),
        ("annotations/ADE_val_00000001", 150, [0, 1, 150], [-1, 0, 149]),
        ("predictions/ADE_val_00000001", 150, [0, 1, 149], [0, 1, 149]),
    ],
)
def test_cityscapes_and_ade20k_get_the_ids_of_their_models(tmp_path, name, classes, stored, ids):
    write_files(tmp_path, {f"{name}.png": blocks(*stored)})
    assert read_truth(tmp_path, classes, ("a", "ADE_val_00000001"))[0] == [ids]


def test_every_file_that_is_read_is_listed(tmp_path):
    files = {"t/x/masks/a_gt.jpg": MASK, "t/x/labelmap.txt": LABELMAP, "map.txt": "255=1"}
    write_files(tmp_path, files)
    request = TruthRequest(tmp_path / "t", mapping=str(tmp_path / "map.txt"))
    assert set(request.files()) == {tmp_path / name for name in files}
    single = tmp_path / "t/x/masks/a_gt.jpg"
    assert set(TruthRequest(single).files()) == {single, tmp_path / "t/x/labelmap.txt"}


@pytest.mark.parametrize("dtype", ["int64", "uint64", "float64", "float16"])
def test_a_tiff_of_any_type_gives_its_ids(tmp_path, dtype):
    pages = np.arange(2 * 20 * 24).reshape(2, 20, 24).astype(dtype)
    tifffile.imwrite(path := tmp_path / "a.tif", pages)
    assert count_pages(path) == 2
    assert np.array_equal(read_label_picture(path, 1).values, pages[1])
    tifffile.imwrite(path, pages[0])
    path.write_bytes(path.read_bytes()[:400])
    with pytest.raises(InputError, match="damaged"):
        read_label_picture(path)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("step", [1, 256, 257])
def test_ids_in_16_bit_colour_are_kept(tmp_path, name, step):
    imagecodecs.imwrite(
        tmp_path / name, np.asarray(blocks(0, 2, 1).convert("RGB"), np.uint16) * step
    )
    assert read_truth(tmp_path, 3)[0] == [[0, 2, 1]]
