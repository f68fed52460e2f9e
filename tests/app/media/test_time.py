"""Which frame comes when, by playing and by seeking."""

import gc
import threading
from itertools import accumulate

import av
import numpy as np
import pytest

from maskscope.app.media import key_index
from maskscope.app.media.opening import open_source
from maskscope.app.media.source import WaitInterruptedError
from maskscope.interop.frames.rgba import to_rgba
from support.videos import all_pictures, number_in, write_resizing_video, write_video

OPEN_GOP = {"x264-params": "open-gop=1"}
FORMATS = [
    ("mp4", "libx264", {}),
    ("mp4", "libx264", OPEN_GOP),
    ("mp4", "libx265", {}),
    ("mkv", "libx264", {}),
    ("mkv", "libx265", {}),
    ("webm", "libvpx-vp9", {}),
    ("flv", "libx264", {}),
    ("ts", "libx264", {}),
    ("ts", "libx264", OPEN_GOP),
    ("ts", "mpeg2video", {}),
    ("avi", "libx264", {}),
    ("avi", "mpeg4", {}),
    ("avi", "mjpeg", {}),
    ("h264", "libx264", {}),
    ("mpg", "mpeg2video", {}),
    ("mpg", "libx264", {}),
    ("avi", "libx264", OPEN_GOP),
    ("h264", "libx264", OPEN_GOP),
]


def assert_seeks_find(source, numbers, times):
    """In every order, and from a source that has not played yet."""
    last = len(numbers) - 1
    assert list(source.timestamps(range(last + 9))) == pytest.approx(times, abs=1e-3)
    shuffled = np.random.default_rng(0).permutation(len(numbers)).tolist()
    for index in [last, 0, 10, 9, 9, 11, *range(last, -1, -1), *shuffled, *range(last + 1)]:
        picture = source.picture(index)
        assert (picture.index, number_in(to_rgba(picture))) == (index, numbers[index])
        assert picture.timestamp == pytest.approx(times[index], abs=1e-3)
    assert source.picture(last + 1) is None
    assert (source.length, source.damage) == (last + 1, [])
    assert number_in(to_rgba(source.picture(last))) == numbers[last]


@pytest.mark.parametrize(("suffix", "codec", "options"), FORMATS)
def test_seeking_lands_on_the_exact_frame(opened, tmp_path, suffix, codec, options):
    source = opened(write_video(tmp_path / f"v.{suffix}", codec=codec, options=options))
    assert_seeks_find(source, range(40), np.arange(40) / 25)


def test_start_20_in_a_transport_stream_with_a_key_frame_every_30_is_frame_20(tmp_path):
    path = write_video(tmp_path / "v.ts", 90, options={"g": "30"})
    source, picture = open_source(str(path), 20)
    source.close()
    assert number_in(to_rgba(picture)) == 20


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_time_follows_a_variable_rate_and_a_late_first_frame(opened, tmp_path, suffix):
    ticks = [*accumulate(np.random.default_rng(1).integers(1, 20, 39).tolist(), initial=250)]
    source = opened(write_video(tmp_path / f"v.{suffix}", times=ticks))
    assert_seeks_find(source, range(40), (np.array(ticks) - 250) / 25)


def test_frames_that_an_edit_list_cuts_off_have_no_number(opened, tmp_path):
    source = opened(write_video(tmp_path / "v.mp4", times=range(-13, 27)))
    assert_seeks_find(source, range(13, 40), np.arange(27) / 25)


def test_a_fragmented_mp4_seeks(opened, tmp_path):
    path = write_video(
        tmp_path / "v.mp4", container_options={"movflags": "frag_keyframe+empty_moov"}
    )
    assert_seeks_find(opened(path), range(40), np.arange(40) / 25)


def test_time_goes_on_where_joined_recordings_start_over(opened, tmp_path):
    path = write_video(tmp_path / "v.ts", 32)
    path.write_bytes(path.read_bytes() * 2)
    source = opened(path)
    numbers = [number_in(to_rgba(picture)) for picture in all_pictures(source)]
    assert (numbers, source.damage) == ([*range(32)] * 2, [])
    for index in (50, 5, 63, 31, 32, 44):
        picture = source.picture(index)
        assert (number_in(to_rgba(picture)), picture.timestamp) == (index % 32, index / 25)


def test_a_recording_that_begins_between_key_frames_starts_at_the_next(opened, tmp_path):
    path = write_video(tmp_path / "v.ts")
    with av.open(str(path)) as container:
        third = [packet.pos for packet in container.demux(video=0)][3]
    data = path.read_bytes()
    path.write_bytes(data[: 3 * 188] + data[third:])  # with its tables
    assert_seeks_find(opened(path), range(10, 40), np.arange(30) / 25)


@pytest.mark.parametrize("options", [{}, {"x264-params": "open-gop=1:b-adapt=0", "g": "8"}])
def test_b_frames_that_were_muxed_without_their_times_play_in_order(opened, tmp_path, options):
    raw = write_video(tmp_path / "v.h264", options=options)
    with av.open(str(raw)) as source, av.open(str(tmp_path / "v.mp4"), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for raw_index, packet in enumerate(p for p in source.demux(video=0) if p.size):
            packet.pts = packet.dts = round(raw_index / 25 / packet.time_base)
            packet.stream = stream
            target.mux(packet)
    assert_seeks_find(opened(tmp_path / "v.mp4"), range(40), np.arange(40) / 25)


# In a program stream, frames this small share their packets and have no position to seek to.
@pytest.mark.parametrize(("suffix", "codec", "options"), [f for f in FORMATS if f[0] != "mpg"])
def test_a_seek_does_not_decode_from_the_start(
    opened, tmp_path, monkeypatch, suffix, codec, options
):
    source = opened(write_video(tmp_path / f"v.{suffix}", 200, codec=codec, options=options))
    decoded, decode = [], source._reader._decode
    monkeypatch.setattr(source._reader, "_decode", lambda: decoded.append(1) or decode())
    assert number_in(to_rgba(source.picture(195))) == 195
    assert len(decoded) < 60


def test_a_stream_that_begins_late_in_the_file_does_no_harm(opened, tmp_path):
    path = write_video(tmp_path / "v.ts", 250)
    with av.open(str(tmp_path / "sound.ts"), "w", options={"mpegts_start_pid": "300"}) as container:
        stream = container.add_stream("mp2", 48000)
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 23040), np.int16))
        silence.sample_rate = 48000
        container.mux([*stream.encode(silence), *stream.encode()])
    path.write_bytes(path.read_bytes() + (tmp_path / "sound.ts").read_bytes())
    assert len(all_pictures(opened(path))) == 250


def test_a_video_may_change_size(opened, tmp_path):
    sizes = [(128, 64), (320, 240), (64, 48)]
    pictures = all_pictures(opened(write_resizing_video(tmp_path / "v.h264", sizes, 2)))
    assert [picture.size for picture in pictures[::2]] == sizes


def test_opening_and_an_early_seek_do_not_wait_for_the_rest_of_the_file(
    opened, tmp_path, monkeypatch
):
    class Slow(key_index.Packets):
        def __iter__(self):
            for readback in super().__iter__():
                if self.raw_index == 100 and threading.current_thread().name == "index":
                    rest.wait(60)
                yield readback

    rest = threading.Event()
    monkeypatch.setattr("maskscope.app.media.video.Packets", Slow)
    source = opened(write_video(tmp_path / "v.mkv", 200))
    assert number_in(to_rgba(source.picture(55))) == 55
    source.interrupt()
    with pytest.raises(WaitInterruptedError):
        source.picture(150)
    rest.set()
    assert number_in(to_rgba(source.picture(150))) == 150


def test_playing_leaves_no_frames_behind(opened, tmp_path):
    def frames_alive():
        return sum(type(owner) is av.video.plane.VideoPlane for owner in gc.get_objects())

    source = opened(write_video(tmp_path / "v.mp4", 250))
    gc.collect()
    gc.disable()
    try:
        before, held = frames_alive(), source.picture(0)
        assert frames_alive() > before, "this way of counting sees no frames"
        for index in range(250):
            held = source.picture(index)
        assert frames_alive() - before <= len(held.planes)
    finally:
        gc.enable()


def test_the_demo_is_the_same_every_time_and_moves(opened):
    first, again = opened("demo"), opened("demo")
    assert not np.array_equal(first.picture(0).planes[0], first.picture(100).planes[0])
    assert np.array_equal(first.picture(100).planes[0], again.picture(100).planes[0])
