import av
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from maskscope.app.media.camera import CameraSource
from maskscope.app.media.opening import open_source
from maskscope.interop.errors import InputError
from maskscope.interop.rgba import to_rgba
from support.scores import result_of
from support.videos import number_in, numbered, write_resizing_video, write_video

FORMATS = [
    ("mp4", "libx264"),
    ("mkv", "libx264"),
    ("ts", "libx264"),
    ("avi", "libx264"),
    ("h264", "libx264"),
    ("avi", "mpeg4"),
    ("mpg", "mpeg2video"),
]


@pytest.fixture
def opened():
    sources = []

    def open_one(what):
        sources.append(open_source(str(what))[0])
        return sources[-1]

    yield open_one
    for source in sources:
        source.close()


def all_pictures(source):
    pictures = []
    while picture := source.picture(len(pictures)):
        pictures.append(picture)
    return pictures


@pytest.mark.parametrize(("suffix", "codec"), FORMATS)
def test_seeking_lands_on_the_exact_frame(opened, tmp_path, suffix, codec):
    source = opened(write_video(tmp_path / f"v.{suffix}", codec=codec))
    for index in [
        39,
        0,
        10,
        9,
        9,
        11,
        *range(39, -1, -1),
        *np.random.default_rng(0).permutation(40).tolist(),
    ]:
        picture = source.picture(index)
        assert (picture.index, number_in(to_rgba(picture))) == (index, index)
        assert picture.timestamp == pytest.approx(index / 25)
    assert source.picture(40) is None
    assert source.length == 40
    assert number_in(to_rgba(source.picture(39))) == 39


def test_odd_names_and_tags_that_are_not_utf_8_do_no_harm(opened, tmp_path):
    data = write_video(tmp_path / "v.mp4").read_bytes()
    assert b"Lavf" in data
    (tmp_path / "12:30 %d é.mp4").write_bytes(data.replace(b"Lavf", b"L\xe4vf"))
    assert len(all_pictures(opened(tmp_path / "12:30 %d é.mp4"))) == 40


def test_a_video_may_change_size(opened, tmp_path):
    sizes = [(128, 64), (320, 240), (64, 48)]
    pictures = all_pictures(opened(write_resizing_video(tmp_path / "v.h264", sizes, 2)))
    assert [picture.size for picture in pictures[::2]] == sizes


def test_a_truncated_mp4_with_its_index_in_front_is_refused_at_once(opened, tmp_path):
    path = write_video(tmp_path / "v.mp4", container_options={"movflags": "faststart"})
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=r"v\.mp4 is truncated"):
        opened(path)


def test_a_truncated_mkv_says_where_it_breaks_off_and_can_still_seek(opened, tmp_path):
    path = write_video(tmp_path / "v.mkv", 200)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    source = opened(path)
    with pytest.raises(InputError, match=r"truncated: decoding breaks off at frame \d\d;"):
        all_pictures(source)
    assert number_in(to_rgba(source.picture(15))) == 15


def test_a_folder_plays_its_pictures_in_natural_order(opened, tmp_path):
    for index in (10, 2, 1):
        Image.fromarray(numbered(index)).save(tmp_path / f"shot{index}.PNG")
    (tmp_path / "notes.txt").write_text("not a picture")
    (tmp_path / "._shot1.png").write_text("left by macOS")
    found = [(p.stem, number_in(to_rgba(p))) for p in all_pictures(opened(tmp_path))]
    assert found == [("shot1", 1), ("shot2", 2), ("shot10", 10)]
    assert opened(tmp_path / "shot1*").length == 2


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_as_its_exif_says(opened, tmp_path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(result_of(None, (5, 3)).rgba).save(tmp_path / "p.png", exif=exif)
    with Image.open(tmp_path / "p.png") as image:
        expected = ImageOps.exif_transpose(image)
    assert np.array_equal(to_rgba(opened(tmp_path / "p.png").picture(0)), expected)


def test_the_demo_is_the_same_every_time_and_moves(opened):
    first, again = opened("demo"), opened("demo")
    assert not np.array_equal(first.picture(0).planes[0], first.picture(100).planes[0])
    assert np.array_equal(first.picture(100).planes[0], again.picture(100).planes[0])


def test_a_capture_device_gives_pictures_and_reports_being_unplugged():
    """FFmpeg's pattern generator stands in for a camera, in a webcam's pixel format."""
    pattern = "color=red:size=64x48:rate=10:duration=0.3,format=yuyv422"
    camera = CameraSource("camera:0", "lavfi", pattern, {})
    pictures = [camera.picture(0) for _ in range(3)]
    assert [picture.index for picture in pictures] == [0, 1, 2]
    assert np.abs(to_rgba(pictures[2]) - np.array([255, 0, 0, 255])).max() <= 3
    with pytest.raises(InputError, match="camera:0 stopped sending pictures"):
        camera.picture(0)
    camera.close()


@pytest.mark.parametrize(
    "name",
    [
        "videos/highway.mp4",
        "videos/person.mkv",
        "media/bear-vp9-odd-dimensions.webm",
        "media/iibbibb_editlist_videoonly.mp4",
        "media/sample_h262_mpeg_audio.ts",
        "media/iss634.gif",
    ],
)
def test_real_videos_seek_to_the_frames_that_ffmpeg_plays(opened, data, name):
    with av.open(str(data / name)) as container:
        frames = [f for f, _ in zip(container.decode(video=0), range(40), strict=False)]
    source = opened(data / name)
    for index in (len(frames) - 1, len(frames) // 2, 0):
        picture = source.picture(index)
        matrix = f"ITU{picture.colour.matrix.name[2:]}" if picture.colour else None
        expected = frames[index].to_ndarray(format="rgb24", src_colorspace=matrix).astype(int)
        if picture.size == picture.stored_size:
            assert np.abs(to_rgba(picture)[..., :3] - expected).mean() < 2
        assert picture.timestamp == pytest.approx(frames[index].time - frames[0].time)
