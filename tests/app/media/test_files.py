"""What a file's pictures look like: colour, orientation and shape."""

import io
import itertools
import struct
import zlib
from fractions import Fraction

import av
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageCms, ImageOps

from maskscope.app.media.frames import to_picture
from maskscope.interop.frames.picture import Orientation
from maskscope.interop.frames.rgba import to_rgba
from maskscope.interop.system.errors import InputError
from support.scores import result_of
from support.videos import all_pictures, flat_frame, number_in, numbered, write_frames, write_video

LOSSLESS = {"qp": "0"}
ORANGE = (220, 120, 40)
SHARES = {1: (0.2126, 0.0722), 6: (0.299, 0.114), 9: (0.2627, 0.0593)}


def coded(rgb, matrix, full=False, bits=8):
    """H.273's equations, for RGB from 0 to 1."""
    (r, g, b), (red, blue) = rgb, SHARES[matrix]
    y = red * r + (1 - red - blue) * g + blue * b
    u, v, unit = (b - y) / (2 - 2 * blue), (r - y) / (2 - 2 * red), 2 ** (bits - 8)
    if full:
        return np.round(np.array([y, u, v]) * (2**bits - 1) + [0, 128 * unit, 128 * unit])
    return np.round(np.array([16 + 219 * y, 128 + 224 * u, 128 + 224 * v]) * unit)


def tagged(**tags):
    def prepare(container, stream):
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)

    return prepare


def assert_all(picture, rgb, within=2):
    assert np.abs(to_rgba(picture) - np.array([*rgb, 255])).max() <= within


@pytest.fixture
def played(opened, tmp_path):
    def first_picture(frame, name="v.mp4", codec="libx264", **more):
        more.setdefault("options", LOSSLESS if codec == "libx264" else {})
        return opened(write_frames(tmp_path / name, [frame], codec, **more)).picture(0)

    return first_picture


@pytest.mark.parametrize(("size", "matrix"), [((1280, 720), 1), ((720, 576), 6)])
def test_untagged_hd_is_bt709_and_untagged_sd_is_bt601(played, size, matrix):
    assert_all(played(flat_frame(coded((1, 0, 0), matrix), size)), (254, 0, 0), within=1)


@pytest.mark.parametrize(
    ("matrix", "full", "format"),
    [
        *itertools.product(SHARES, (False, True), ["yuv420p"]),
        *((1, False, name) for name in ("yuv422p", "yuv444p", "yuv422p10le", "yuv444p10le")),
        *((9, full, "yuv420p10le") for full in (False, True)),
    ],
)
def test_a_video_has_the_colour_that_its_tags_say(played, matrix, full, format):
    samples = coded(np.divide(ORANGE, 255), matrix, full, 10 if "10" in format else 8)
    tags = tagged(colorspace=matrix, color_range=1 + full)
    assert_all(played(flat_frame(samples, format=format), prepare=tags), ORANGE)


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize(
    "format", ["nv12", "yuyv422", "uyvy422", "p010le", "yuv411p", "yuv410p", "yuv444p12be"]
)
def test_packed_and_rare_formats_keep_their_colour(format, full):
    span = {"src_color_range": 1 + full, "dst_color_range": 1 + full}
    planar = flat_frame(coded(np.divide(ORANGE, 255), 1, full), colorspace=1, color_range=1 + full)
    assert_all(to_picture(planar.reformat(format=format, **span), Orientation(), None), ORANGE)


@pytest.mark.parametrize(
    ("format", "samples", "span", "rgb"),
    [
        ("gray", [100], 2, (100, 100, 100)),
        ("gray", [235], 1, (255, 255, 255)),
        ("gray16le", [100 * 257], 2, (100, 100, 100)),
        ("gbrp16le", [120 * 257, 40 * 257, 220 * 257], 2, ORANGE),
        ("yuva420p", [*coded(np.divide(ORANGE, 255), 6), 128], 1, (110, 60, 20)),
    ],
)
def test_grey_16_bit_and_translucent_video(played, format, samples, span, rgb):
    frame = flat_frame(samples, format=format, color_range=span)
    assert_all(played(frame, "v.mkv", "ffv1", prepare=tagged(color_range=span)), rgb)


def pq(nits):
    power = (np.array(nits) / 1e4) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


# BT.2087's matrix, on a colour of 60, 20 and 5 nits in BT.709.
IN_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]])
NITS = np.array([60, 20, 5])
AS_SDR = np.round(255 * (NITS / 203) ** (1 / 2.4))
SHOWN = (140, 89, 50)  # the same hue, and a fifth less light


@pytest.mark.parametrize(
    ("transfer", "signal", "rgb"),
    [
        (16, (0, 0, 0), (0, 0, 0)),
        (16, pq(IN_BT2020 @ NITS), SHOWN),
        # BT.2408 gives grey card and reference white as 38% and 58% in PQ, 38% and 75% in HLG.
        (16, (0.38,) * 3, (102,) * 3),
        (18, (0.38,) * 3, (102,) * 3),
        (16, (0.58,) * 3, (194,) * 3),
        (18, (0.75,) * 3, (194,) * 3),
        (16, pq((4000,) * 3), (255,) * 3),
        (18, (1, 1, 1), (255,) * 3),
        (14, (IN_BT2020 @ NITS / 203) ** (1 / 2.4), AS_SDR),
    ],
)
def test_hdr_and_wide_gamut_video_is_mapped_to_the_screen(played, transfer, signal, rgb):
    frame = flat_frame(coded(signal, 9, bits=10), format="yuv420p10le")
    tags = tagged(colorspace=9, color_primaries=9, color_trc=transfer)
    assert_all(played(frame, prepare=tags), rgb)


def test_hdr_in_rgb_planes_is_mapped_too():
    red, green, blue = np.round(pq(IN_BT2020 @ NITS) * 1023)
    frame = flat_frame((green, blue, red), format="gbrp10le", color_trc=16, colorspace=0)
    assert_all(to_picture(frame, Orientation(), None), SHOWN)


def test_an_odd_size_has_its_colour_right_to_the_edge(played):
    red, blue = coded((1, 0, 0), 6), coded((0, 0, 1), 6)
    planes = [
        np.full(shape, value) for shape, value in zip([(49, 65), *[(25, 33)] * 2], red, strict=True)
    ]
    for plane, value, rows in zip(planes, blue, (3, 2, 2), strict=True):
        plane[-rows:] = plane[:, -1] = value
    rgba = to_rgba(played(flat_frame(planes, (65, 49)), "v.mkv", "ffv1"))
    assert rgba.shape == (49, 65, 4)
    assert np.abs(rgba[:40, :60, :3] - np.array([255, 0, 0])).max() <= 2
    assert np.abs(np.vstack([rgba[-1], rgba[:, -1]])[:, :3] - np.array([0, 0, 255])).max() <= 2


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_video_is_turned_as_its_display_matrix_says(played, degrees, mirrored):
    luma = np.random.default_rng(0).integers(16, 236, (360, 640))
    picture = played(
        flat_frame((luma, 128, 128), (640, 360)),
        prepare=lambda _, stream: stream.set_display_rotation(degrees, hflip=mirrored),
    )
    expected = np.rot90((luma - 16) * 255 / 219, degrees // 90)[:, :: -1 if mirrored else 1]
    assert picture.size == ((360, 640) if degrees % 180 else (640, 360))
    assert np.abs(to_rgba(picture)[..., 0] - expected).max() <= 0.51


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_wide_pixels_are_made_square(opened, tmp_path, suffix):
    wide = tagged(sample_aspect_ratio=Fraction(2))
    picture = opened(write_video(tmp_path / f"v.{suffix}", 9, (640, 360), prepare=wide)).picture(5)
    assert (to_rgba(picture).shape, number_in(to_rgba(picture))) == ((360, 1280, 4), 5)


def test_the_shape_of_the_pixels_may_change_with_the_size(opened, tmp_path):
    wide, square = (tagged(sample_aspect_ratio=Fraction(n)) for n in (2, 1))
    first = write_video(tmp_path / "a.ts", 20, (64, 48), prepare=wide).read_bytes()
    second = write_video(tmp_path / "b.ts", 20, (320, 120), prepare=square).read_bytes()
    (tmp_path / "v.ts").write_bytes(first + second)
    sizes = [picture.size for picture in all_pictures(opened(tmp_path / "v.ts"))]
    assert sizes == [(128, 48)] * 20 + [(320, 120)] * 20


def test_a_gif_has_its_frames_and_their_delays(opened, tmp_path):
    first, *rest = (Image.fromarray(numbered(index)) for index in (1, 2, 3))
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest, duration=[100, 500, 200])
    source = opened(tmp_path / "a.gif")
    seen = [(number_in(to_rgba(p)), p.timestamp) for p in map(source.picture, (2, 0, 1))]
    assert seen == [(3, 0.6), (1, 0), (2, 0.1)]


def test_an_animation_of_another_kind_says_that_only_its_first_picture_shows(opened, tmp_path):
    first, second = (Image.fromarray(numbered(index)) for index in (1, 2))
    first.save(tmp_path / "a.webp", save_all=True, append_images=[second])
    opened(tmp_path / "a.webp").set_warning_listener((told := []).append)
    assert "only the first is shown" in told[0]


def test_cover_art_is_not_taken_for_the_video(opened, tmp_path):
    cover = io.BytesIO()
    Image.new("RGB", (900, 900), "red").save(cover, "PNG")
    path = write_video(
        tmp_path / "v.mkv",
        5,
        prepare=lambda c, _: c.add_attachment("cover.png", "image/png", cover.getvalue()),
    )
    with av.open(str(path)) as container:
        assert len(container.streams.video) == 2
    assert [number_in(to_rgba(p)) for p in all_pictures(opened(path))] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("name", ["12:30 %d é.mp4", "http:a [1]*.mp4", "camera:0", "50% #1?.MP4"])
def test_odd_names_and_tags_that_are_not_utf_8_do_no_harm(opened, tmp_path, name):
    data = write_video(tmp_path / "v.mp4").read_bytes()
    assert b"Lavf" in data
    (tmp_path / name).write_bytes(data.replace(b"Lavf", b"L\xe4vf"))
    assert len(all_pictures(opened(tmp_path / name))) == 40


def test_a_folder_plays_its_pictures_in_natural_order(opened, tmp_path):
    for index, suffix in ((10, "PNG"), (2, "Jpg"), (1, "png")):
        Image.fromarray(numbered(index)).save(tmp_path / f"é %d:{index}.{suffix}")
    (tmp_path / "notes.txt").write_text("not a picture")
    (tmp_path / "._shot1.png").write_text("left by macOS")
    (tmp_path / "folder.png").mkdir()
    found = [(p.stem, number_in(to_rgba(p))) for p in all_pictures(opened(tmp_path))]
    assert found == [("é %d:1", 1), ("é %d:2", 2), ("é %d:10", 10)]
    assert opened(tmp_path / "*:1*").length == 2


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "jpg", "heic", "avif"])
def test_a_photo_is_turned_as_its_exif_says(opened, tmp_path, suffix):
    pillow_heif.register_heif_opener()
    stored = Image.fromarray(result_of(None, (3, 2)).rgba[..., :3]).convert("L").resize((96, 64), 0)
    for orientation in range(1, 9):
        stored.getexif()[ExifTags.Base.Orientation] = orientation
        stored.save(path := tmp_path / f"{orientation}.{suffix}", exif=stored.getexif().tobytes())
        expected = np.asarray(ImageOps.exif_transpose(stored), int)
        assert np.abs(to_rgba(opened(path).picture(0))[..., 1] - expected).mean() < 2


def with_palette():
    image = Image.new("P", (8, 8), 1)
    image.putpalette([0, 0, 0, 0, *ORANGE, 128], "RGBA")
    return image


@pytest.mark.parametrize(
    ("image", "suffix", "rgb"),
    [
        (Image.new("L", (8, 8), 100), "png", (100, 100, 100)),
        (Image.new("1", (8, 8), 1), "png", (255, 255, 255)),
        (Image.new("LA", (8, 8), (200, 128)), "png", (100, 100, 100)),
        (Image.new("RGBA", (8, 8), (*ORANGE, 128)), "png", (110, 60, 20)),
        (with_palette(), "png", (110, 60, 20)),
        (Image.new("CMYK", (8, 8), (35, 135, 215, 0)), "jpg", ORANGE),
        *((Image.new("I;16", (8, 8), 100 * 257), s, (100,) * 3) for s in ("png", "tif", "pgm")),
        (Image.new("F", (8, 8), 0.5), "tif", (128, 128, 128)),
    ],
)
def test_pictures_of_every_mode_have_their_values(opened, tmp_path, image, suffix, rgb):
    image.save(tmp_path / f"p.{suffix}")
    assert_all(opened(tmp_path / f"p.{suffix}").picture(0), rgb, within=1)


def test_a_picture_follows_its_colour_profile_unless_that_is_damaged(opened, tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"xXYZ").replace(b"bXYZ", b"rXYZ").replace(b"xXYZ", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    for profile, rgb in ((srgb, ORANGE), (swapped, ORANGE[::-1]), (srgb[:90], ORANGE)):
        Image.new("RGB", (8, 8), ORANGE).save(tmp_path / "p.png", icc_profile=profile)
        assert_all(opened(tmp_path / "p.png").picture(0), rgb, within=1)


@pytest.mark.parametrize(
    ("suffix", "size"),
    [*itertools.product(("png", "y4m"), ((16385, 16), (16000, 16000))), ("png", (60000, 60000))],
)
def test_a_size_past_the_limit_is_refused_from_the_header_alone(opened, tmp_path, suffix, size):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    headers = {
        "png": b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIB4x", *size, 8))
        + chunk(b"IDAT", b""),
        "y4m": b"YUV4MPEG2 W%d H%d F25:1 C420\nFRAME\n" % size,
    }
    (tmp_path / f"large.{suffix}").write_bytes(headers[suffix])
    with pytest.raises(InputError, match="limit of 16384 pixels a side"):
        opened(tmp_path / f"large.{suffix}")


def test_8k_plays(played):
    assert played(
        flat_frame((81, 90, 240), (7680, 4320)), options={"preset": "ultrafast"}
    ).size == (7680, 4320)
