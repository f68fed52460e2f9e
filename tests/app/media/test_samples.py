"""Pictures and video show what they hold, however their samples are stored."""

import struct

import av
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from maskscope.app.media.levels import parse_levels
from maskscope.app.media.stills import read_picture
from maskscope.interop.frames.rgba import to_rgba
from maskscope.interop.system.errors import InputError
from support.running import assert_refused, maskscope, pixels, succeed
from support.videos import all_pictures, flat_frame, write_frames

SCENE = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
GREY = SCENE[..., 0]


def look(source):
    """Returns the RGB of every frame, and the notes."""
    frames, notes = [to_rgba(picture)[..., :3] for picture in all_pictures(source)], []
    source.set_warning_listener(notes.append)
    return np.array(frames), " ".join(notes)


def stored(values, dtype):
    return (values.astype(float) * (1 / 255 if dtype[0] == "f" else 257)).astype(dtype)


def halves(top, bottom, dtype="u2"):
    return np.repeat(np.array([top, bottom], dtype), 8 * 16).reshape(16, 16)


def levels_in(frames):
    return frames[:, [0, -1], 0, 0].tolist()


def write_exr(path, **channels):
    """Uncompressed, in float32. Two underscores in a channel's name are a dot."""

    def attribute(name, kind, value):
        return f"{name}\0{kind}\0".encode() + struct.pack("<i", len(value)) + value

    names = sorted(channels)
    rows = np.stack([channels[name] for name in names], axis=1).astype("<f4")
    listed = "".join(f"{n.replace('__', '.')}\0\2" + "\0" * 7 + "\1\0\0\0" * 2 for n in names)
    window = struct.pack("<4i", 0, 0, rows.shape[2] - 1, len(rows) - 1)
    header = b"v/1\1\2\0\0\0" + attribute("channels", "chlist", f"{listed}\0".encode())
    header += attribute("compression", "compression", b"\0")
    header += attribute("dataWindow", "box2i", window) + attribute("displayWindow", "box2i", window)
    header += attribute("lineOrder", "lineOrder", b"\0") + b"\0"
    lines = [struct.pack("<2i", y, row.nbytes) + row.tobytes() for y, row in enumerate(rows)]
    offsets = len(header) + 8 * len(lines) + len(lines[0]) * np.arange(len(lines))
    path.write_bytes(header + offsets.astype("<u8").tobytes() + b"".join(lines))
    return path


@pytest.mark.parametrize("dtype", ["u2", "f2", "f4", "f8"])
@pytest.mark.parametrize(
    "layout",
    [{}, {"planarconfig": "separate"}, {"byteorder": ">", "tile": (16, 16), "compression": "lzw"}],
)
def test_a_colour_tiff_of_any_type_and_layout_has_its_pixels(opened, tmp_path, dtype, layout):
    values = stored(np.moveaxis(SCENE, 2, 0) if "planarconfig" in layout else SCENE, dtype)
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="rgb", **layout)
    frames, notes = look(opened(tmp_path / "a.tif"))
    assert (np.array_equal(frames, [SCENE]), notes) == (True, "")


@pytest.mark.parametrize("layout", ["contig", "separate", None])
def test_the_first_three_of_many_bands_show_with_a_note(opened, tmp_path, layout):
    bands = np.dstack([SCENE, GREY, GREY])
    bands = np.moveaxis(bands, 2, 0) if layout == "separate" else bands
    tifffile.imwrite(tmp_path / "a.tif", bands, photometric="minisblack", planarconfig=layout)
    frames, notes = look(opened(tmp_path / "a.tif"))
    assert np.array_equal(frames, [SCENE])
    assert "has 5 bands" in notes


def test_the_infrared_of_an_array_is_no_alpha(opened, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.dstack([SCENE, GREY]).astype("u2") * 16)
    frames, notes = look(opened(tmp_path / "a.tif"))
    assert np.array_equal(frames, [SCENE])
    assert "has 4 bands" in notes


@pytest.mark.parametrize(
    ("values", "options", "levels"),
    [
        (halves(0, 4095), {"bitspersample": 12}, [0, 255]),
        (halves(0, 65535), {"photometric": "miniswhite"}, [255, 0]),
        (halves(0, 9, "u1"), {"colormap": np.tile(np.arange(256, dtype="u2"), (3, 1))}, [0, 9]),
        (np.dstack([halves(1, 1, "f4"), halves(0.2, 1, "f4")]), {"extrasamples": [2]}, [51, 255]),
        (halves(np.nan, 1, "f4"), {}, [0, 255]),
    ],
)
def test_rarer_kinds_of_tiff(opened, tmp_path, values, options, levels):
    tifffile.imwrite(tmp_path / "a.tif", values, **options)
    assert levels_in(look(opened(tmp_path / "a.tif"))[0]) == [levels]


@pytest.mark.parametrize(
    "options", [{}, {"bigtiff": True}, {"imagej": True, "truncate": True}, {"ome": True}]
)
def test_every_page_of_a_stack_is_a_frame(opened, tmp_path, options):
    pages = np.stack([halves(n, 255, "u1") for n in range(5)])
    tifffile.imwrite(tmp_path / "a.tif", pages, metadata={"axes": "TYX"}, **options)
    assert levels_in(look(opened(tmp_path / "a.tif"))[0]) == [[n, 255] for n in range(5)]


def test_a_thumbnail_is_no_frame(opened, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(SCENE)
        file.write(SCENE[::4, ::4], subfiletype=1)
    assert np.array_equal(look(opened(tmp_path / "a.tif"))[0], [SCENE])


def test_only_a_tiff_that_is_cut_off_is_called_truncated(opened, tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.ones((64, 64, 4), "f4"), photometric=5)
    with pytest.raises(InputError, match=r"kind of TIFF that cannot be read \(32-bit SEPARATED"):
        opened(path)
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(InputError, match="truncated"):
        opened(path)


@pytest.mark.parametrize("suffix", ["tga", "jp2", "sgi", "pcx", "qoi"])
def test_a_folder_of_a_specialist_format_plays(opened, tmp_path, suffix):
    for n in range(2):
        Image.fromarray(SCENE).save(tmp_path / f"{n}.{suffix}")
    assert np.array_equal(look(opened(tmp_path))[0], [SCENE] * 2)


@pytest.mark.parametrize("format", ["gbrp10le", "rgb48be"])
def test_a_folder_of_dpx_plays(opened, tmp_path, format):
    frame = av.VideoFrame.from_ndarray(SCENE, "rgb24").reformat(format=format)
    write_frames(tmp_path / "a.dpx", [frame], "dpx", container_options={"update": "1"})
    assert np.abs(look(opened(tmp_path))[0] - SCENE.astype(int)).max() <= 1


def test_a_jpeg_of_twelve_bits_opens(opened, tmp_path):
    (tmp_path / "a.jpg").write_bytes(imagecodecs.jpeg8_encode(halves(0, 4095), bitspersample=12))
    assert levels_in(look(opened(tmp_path / "a.jpg"))[0]) == [[0, 255]]


@pytest.mark.parametrize(("magic", "bands", "level"), [("Pf", 1, 46), ("PF", 3, 118)])
def test_pfm_is_upright_though_its_rows_go_upwards(opened, tmp_path, magic, bands, level):
    rows = np.dstack([halves(1, 0.18, "<f4")] * bands)
    (tmp_path / "a.pfm").write_bytes(f"{magic}\n16 16\n-1.0\n".encode() + rows.tobytes())
    for source in (tmp_path, tmp_path / "a.pfm"):
        assert levels_in(look(opened(source))[0]) == [[level, 255]]


@pytest.mark.parametrize(
    "names", ["R G B", "Y", "R G B Z", "L__Combined__R L__Combined__G L__Combined__B"]
)
def test_linear_light_in_exr_is_shown_as_srgb(opened, tmp_path, names):
    path = write_exr(tmp_path / "a.exr", **dict.fromkeys(names.split(), halves(0.18, 4, "f4")))
    for source in (tmp_path, path):
        frames, notes = look(opened(source))
        assert (levels_in(frames), notes) == ([[118, 255]], "")


def test_an_exr_of_distances_says_which_levels_show_it(opened, tmp_path):
    path = write_exr(tmp_path / "a.exr", **dict.fromkeys("RGB", halves(2, 40, "f4")))
    for source in (tmp_path, path):
        assert "--levels 2,40 would show" in look(opened(source))[1]
        assert levels_in(look(opened(source, levels=(2, 40)))[0]) == [[0, 255]]


def test_an_exr_without_colours_is_not_called_truncated(opened, tmp_path):
    path = write_exr(tmp_path / "a.exr", Z=halves(2, 40, "f4"))
    for source in (tmp_path, path):
        with pytest.raises(InputError, match="kind of EXR that cannot be read; save R, G and B"):
            opened(source)


def write_deep(folder, kind, frames):
    if kind in ("gray16le", "gbrp16le"):
        planes = 1 if kind == "gray16le" else 3
        video = (flat_frame([values] * planes, (16, 16), kind) for values in frames)
        return write_frames(folder / "a.mkv", video, "ffv1")
    if kind == "stack":
        tifffile.imwrite(folder / "a.tif", np.stack(frames), photometric="minisblack")
        return folder / "a.tif"
    for n, values in enumerate(frames):
        if kind == "colour png":
            (folder / f"{n}.png").write_bytes(imagecodecs.png_encode(np.dstack([values] * 3)))
        else:
            Image.fromarray(values).save(folder / f"{n}.{kind}")
    return folder


DEEP = ["png", "colour png", "pgm", "tif", "jp2", "stack", "gray16le", "gbrp16le"]


@pytest.mark.parametrize("kind", DEEP)
def test_a_narrow_range_is_stretched_alike_in_all_frames(opened, tmp_path, kind):
    path = write_deep(tmp_path, kind, [halves(7400, 7600), halves(7520, 8000)])
    frames, notes = look(opened(path))
    assert levels_in(frames) == [[0, 85], [51, 255]]
    assert "from 7400 as black to 8000 as white" in notes
    frames, notes = look(opened(path, levels=(7500, 7600)))
    assert (levels_in(frames), notes) == ([[0, 255], [51, 255]], "")


@pytest.mark.parametrize("kind", DEEP)
def test_a_clip_that_spans_its_range_is_not_stretched_for_a_dark_frame(opened, tmp_path, kind):
    path = write_deep(tmp_path, kind, [halves(0, 2570), halves(257 * 30, 257 * 120)])
    frames, notes = look(opened(path))
    assert (levels_in(frames), notes) == ([[0, 10], [30, 120]], "")


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("i2", -1000, 2000), ("f4", 0, 255), ("f4", 20.5, 36.6), ("f8", 0, 0.001), ("u4", 9, 10**9)],
)
def test_values_on_another_scale_are_stretched(tmp_path, dtype, low, high):
    tifffile.imwrite(tmp_path / "a.tif", halves(low, high, dtype))
    assert to_rgba(read_picture(tmp_path / "a.tif"))[[0, -1], 0, 0].tolist() == [0, 255]


def test_a_dead_and_a_hot_pixel_do_not_set_the_range(opened, tmp_path):
    values = halves(7400, 8000)
    values[3, 3], values[9, 9] = 0, 65535
    assert levels_in(look(opened(write_deep(tmp_path, "png", [values])))[0]) == [[0, 255]]


def test_values_that_the_survey_missed_get_a_note(opened, tmp_path):
    frames = [halves(7400, 9000 if n == 1 else 8000) for n in range(600)]
    assert "--levels 7400,9000" in look(opened(write_deep(tmp_path, "stack", frames)))[1]


def test_ten_bit_video_keeps_its_look_unless_levels_are_given(opened, tmp_path):
    frame = flat_frame([halves(64, 164), 512, 512], (16, 16), "yuv420p10le")
    path = write_frames(tmp_path / "a.mkv", [frame], "ffv1")
    assert levels_in(look(opened(path))[0]) == [[0, 29]]
    assert levels_in(look(opened(path, levels=(64, 164)))[0]) == [[0, 255]]


@pytest.mark.parametrize("text", ["-5,20", "-5 20", " -5 , 20.0 ", "-5:20", "-5-20", "-5;2e1"])
def test_levels_as_people_type_them(text):
    assert parse_levels(text) == (-5, 20)


@pytest.mark.parametrize("text", ["", "5", "9,5", "5,5", "1,2,3", "a,b", "nan,1", "0,inf"])
def test_other_text_is_refused_as_levels(text):
    with pytest.raises(InputError, match="the lower first"):
        parse_levels(text)


def test_the_command_line_sets_the_levels_of_deep_pictures_only(tmp_path):
    write_deep(tmp_path, "png", [halves(7400, 8000)])
    options = (
        "--model=none",
        "--images=out",
        "--image-format=png",
        "--force",
        "--levels",
        "-1000,8000",
    )
    succeed("export", "0.png", *options, cwd=tmp_path)
    assert pixels(tmp_path / "out" / "0.png")[[0, -1], 0, 0].tolist() == [238, 255]
    Image.fromarray(SCENE).save(tmp_path / "flat.png")
    assert_refused(maskscope("export", "flat.png", *options, cwd=tmp_path), "more than 8 bits")


@pytest.mark.parametrize("codec", ["libvpx", "libvpx-vp9"])
def test_webm_with_alpha_is_shown_over_black_after_a_seek_too(opened, tmp_path, codec):
    planes = [235, 128, 128, halves(0, 255)]
    frames = (flat_frame(planes, (16, 16), "yuva420p") for _ in range(12))
    options = {"g": "4", "auto-alt-ref": "0"}
    source = opened(write_frames(tmp_path / "a.webm", frames, codec, options=options))
    for index in (0, 1, 10, 5):
        assert to_rgba(source.picture(index))[[0, -1], 0, 0] == pytest.approx([0, 255], abs=3)
    assert "alpha" in source.why_not_nvdec
