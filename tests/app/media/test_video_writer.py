import shutil
from contextlib import closing, suppress
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image

from maskscope.app.media.suffixes import CONTAINERS
from maskscope.app.media.video_writer import VideoWriter
from maskscope.interop.frames.rgba import to_rgba
from maskscope.interop.system.errors import MaskscopeError
from support.disk import file_size_limit
from support.videos import (
    BEEP_S,
    RATE,
    all_pictures,
    number_in,
    numbered,
    numbered_frame,
    write_frames,
    write_with_sound,
)


def written(source, path, start=0, change=lambda rgba: rgba, is_whole=False):
    """Gives the finished writer."""
    frames = [(change(to_rgba(p)), p.timestamp) for p in all_pictures(source)[start:]]
    with closing(VideoWriter(path, source, frames[0][0].shape[1::-1], is_whole=is_whole)) as writer:
        for rgba, seconds in frames:
            writer.add(writer.converter.convert(rgba), seconds)
        writer.finish(1)
    return writer


def copy(source, path, *more, **options):
    written(source, path, *more, **options)
    return path


def beep_and_end(path, after_s=-1):
    """In seconds after the first picture."""
    with av.open(path) as file:
        zero = next(file.decode(video=0)).time
    with av.open(path) as file:
        frames = [frame for frame in file.decode(audio=0) if frame.time > after_s]
    loud = ((frame, np.abs(frame.to_ndarray()[0]) > 0.3) for frame in frames)
    beep = next(frame.time + at.argmax() / frame.rate for frame, at in loud if at.any())
    return beep - zero, frames[-1].time - zero


@pytest.mark.parametrize(
    ("name", "codec", "offset_s", "start", "target"),
    [
        ("v.mp4", "aac", 0, 0, "o.mp4"),
        ("v.mp4", "aac", 0, 50, "o.mov"),
        ("v.ts", "aac", 100, 50, "o.mkv"),
        ("v.mkv", "pcm_s16le", 0, 13, "o.mp4"),
        ("v.mkv", "libopus", 0, 0, "o.mp4"),
    ],
)
def test_sound_stays_in_step(opened, tmp_path, name, codec, offset_s, start, target):
    source = opened(write_with_sound(tmp_path / name, codec, offset_s))
    beep, end = beep_and_end(copy(source, tmp_path / target, start))
    assert beep == pytest.approx(BEEP_S - start / 10, abs=0.005)
    assert end == pytest.approx(7 - start / 10, abs=0.06)


@pytest.mark.parametrize(
    ("name", "codec", "target"),
    [("v.mp4", "aac", "o.mp4"), ("v.ts", "aac", "o.mkv"), ("v.mkv", "pcm_s16le", "o.mp4")],
)
def test_a_whole_clip_keeps_the_sound_around_its_pictures(opened, tmp_path, name, codec, target):
    source = opened(write_with_sound(tmp_path / name, codec, 0, shown=range(20, 30)))
    beep, end = beep_and_end(path := copy(source, tmp_path / target, is_whole=True))
    assert (beep, end) == (pytest.approx(BEEP_S - 2, abs=0.005), pytest.approx(5, abs=0.06))
    with av.open(path) as file:
        assert sum(f.samples for f in file.decode(audio=0)) / RATE == pytest.approx(7, abs=0.06)
    assert len(all_pictures(opened(path))) == 10


def test_sound_keeps_packets_that_share_a_time(opened, tmp_path):
    with av.open(tmp_path / "v.mkv", "w") as file:
        video = file.add_stream("libx264", 10, width=128, height=64)
        sound = file.add_stream("pcm_s16le", RATE, layout="mono")
        file.mux([*video.encode(numbered_frame(0)), *video.encode()])
        for start in range(0, RATE, 40):  # as short as TrueHD's
            part = av.AudioFrame.from_ndarray(np.zeros((1, 40), np.int16), "s16", "mono")
            part.rate, part.time_base, part.pts = RATE, Fraction(1, RATE), start
            file.mux(sound.encode(part))
    with av.open(copy(opened(tmp_path / "v.mkv"), tmp_path / "o.mp4", is_whole=True)) as file:
        assert sum(f.samples for f in file.decode(audio=0)) / RATE == pytest.approx(1, abs=0.03)


def losses_of(source, path, is_whole=True):
    return " ".join(written(source, path, is_whole=is_whole).losses)


def joined(path, *parts):
    path.write_bytes(b"".join(write_with_sound(path, *part).read_bytes() for part in parts))
    return path


@pytest.mark.parametrize(("codec", "layout"), [("aac", "mono"), ("mp2", "stereo")])
@pytest.mark.parametrize("start", [0, 120])
def test_joined_recordings_keep_the_sound_of_each(opened, tmp_path, codec, layout, start):
    source = opened(joined(tmp_path / "v.ts", (codec, 50), (codec, 20, range(70), layout)))
    path = copy(source, tmp_path / "o.mkv", start, is_whole=not start)
    beep, end = beep_and_end(path, after_s=0 if start else 7)
    assert beep == pytest.approx(7 + BEEP_S - start / 10, abs=0.03)
    assert end == pytest.approx(14 - start / 10, abs=0.06)


def test_sound_that_cannot_be_kept_whole_is_named(opened, tmp_path):
    surround = opened(write_with_sound(tmp_path / "v.mkv", "flac", 0, range(2), "5.1"))
    assert "mixed down" in losses_of(surround, tmp_path / "o.mp4")
    assert losses_of(surround, tmp_path / "o.mkv") == ""
    overlapping = opened(joined(tmp_path / "v.ts", *[("aac", 0, range(10))] * 2))
    assert "some of it is missing" in losses_of(overlapping, tmp_path / "o.mp4")


def test_a_whole_clip_keeps_its_subtitles_chapters_and_track_names(opened, tmp_path):
    (tmp_path / "s.srt").write_text("1\n00:00:05,000 --> 00:00:06,500\nHello\n\n")
    chapter = {"id": 1, "start": 2, "end": 4, "time_base": Fraction(1), "metadata": {"title": "B"}}
    with (
        av.open(write_with_sound(tmp_path / "plain.mkv", "aac", 0, range(5))) as plain,
        av.open(tmp_path / "s.srt") as subtitles,
        av.open(tmp_path / "v.mkv", "w") as file,
    ):
        copies = {s: file.add_stream_from_template(s) for s in (*plain.streams, *subtitles.streams)}
        file.streams.audio[0].metadata.update(language="fra", title="Commentary")
        file.set_chapters([chapter])
        for packet in filter(lambda p: p.size, [*plain.demux(), *subtitles.demux()]):
            packet.stream = copies[packet.stream]
            file.mux(packet)
    source = opened(tmp_path / "v.mkv")
    assert losses_of(source, tmp_path / "o.mkv") == ""
    with av.open(tmp_path / "o.mkv") as file:
        cue = next(file.demux(subtitles=0))
        assert bytes(cue) == b"Hello"
        assert (cue.pts, cue.duration) == pytest.approx((5000, 1500), abs=50)
        sound = file.streams.audio[0]
        assert (sound.language, sound.metadata["title"]) == ("fra", "Commentary")
    assert "subtitles are left out" in losses_of(source, tmp_path / "o.mp4")
    for name in ("o.mkv", "o.mp4"):
        with av.open(tmp_path / name) as file:
            found = file.chapters()[-1]
        assert found["metadata"] == chapter["metadata"]
    assert "only a whole clip" in losses_of(source, tmp_path / "part.mkv", is_whole=False)


def test_frames_of_another_shape_get_bars(opened, tmp_path):
    shapes = iter([(64, 128), (32, 32), (16, 128), (128, 256), (4000, 1)])
    source = opened(write_frames(tmp_path / "v.mp4", map(numbered_frame, range(5))))
    path = copy(source, tmp_path / "o.mp4", 0, lambda _: np.full((*next(shapes), 4), 255, np.uint8))
    whites = [Image.fromarray(to_rgba(p)[..., 1] > 127) for p in all_pictures(opened(path))]
    assert [white.getbbox() for white in whites] == [
        (0, 0, 128, 64),
        (32, 0, 96, 64),
        (0, 24, 128, 40),
        (0, 0, 128, 64),
        (63, 0, 64, 64),
    ]


LIVE = SimpleNamespace(live=True, rate=10.0)


def frames_in(path):
    with av.open(path) as file:
        return [(f.time, number_in(f.to_ndarray(format="rgb24"))) for f in file.decode(video=0)]


def record(writer, times):
    for n, seconds in enumerate(times):
        rgba = np.dstack([numbered(n), np.full((64, 128), 255, np.uint8)])
        writer.add(writer.converter.convert(rgba), 100 + seconds)
        yield n


@pytest.mark.parametrize("suffix", CONTAINERS)
def test_a_recording_plays_at_every_moment_and_ends_as_an_ordinary_file(opened, tmp_path, suffix):
    path, times = tmp_path / f"o{suffix}", [*np.arange(20) / 10, 2.03, 5, 5.1, 9, 9.1]
    expected = [(pytest.approx(seconds, abs=0.001), n) for n, seconds in enumerate(times)]
    path.write_bytes(b"older")
    with closing(VideoWriter(path, LIVE, (128, 64))) as writer:
        for n in record(writer, times):
            found = frames_in(path) if path.read_bytes() != b"older" else []
            assert found == expected[: len(found)]
            assert times[n] - times[len(found)] < 0.61
        source = opened(shutil.copy(path, tmp_path / f"killed{suffix}"))
        assert (number_in(to_rgba(all_pictures(source)[-1])), source.damage) == (22, [])
        writer.finish(1)
    assert frames_in(path) == expected
    with av.open(path) as file:
        assert file.duration / av.time_base == pytest.approx(9.2)
        assert file.streams.video[0].frames == (0 if suffix == ".mkv" else len(times))


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv"])
def test_a_recording_plays_wherever_the_disk_fills(tmp_path, suffix):
    def attempt(path):
        added = 0
        with closing(VideoWriter(path, LIVE, (128, 64))) as writer, suppress(MaskscopeError):
            for n in record(writer, np.arange(20) / 10):
                added = n + 1
            writer.finish(1)
        return added

    attempt(whole := tmp_path / f"whole{suffix}")
    for missing in (1, 30, 200, 600, 1000, 1500, 2000):
        with file_size_limit(whole.stat().st_size - missing):
            added = attempt(path := tmp_path / f"{missing}{suffix}")
        numbers = [number for _, number in frames_in(path)] if path.exists() else []
        assert numbers == list(range(len(numbers)))
        assert len(numbers) >= added - 6
    assert not list(tmp_path.glob(".*"))


def test_a_variable_rate_is_kept(opened, tmp_path):
    times = [0, 1, 2, 9, 10, 30, 31]
    source = opened(write_frames(tmp_path / "v.mp4", map(numbered_frame, range(7)), times=times))
    pictures = all_pictures(opened(copy(source, tmp_path / "o.mp4")))
    assert [picture.timestamp for picture in pictures] == [time / 25 for time in times]


def test_colours_are_tagged_and_come_back_at_any_size(opened, tmp_path):
    rgba = np.full((33, 65, 4), (200, 40, 90, 255), np.uint8)
    rgba[:, 32:, 3] = 0
    source = opened(write_frames(tmp_path / "v.mp4", map(numbered_frame, range(2))))
    with av.open(path := copy(source, tmp_path / "o.mp4", change=lambda _: rgba)) as file:
        codec = file.streams.video[0].codec_context
        tags = codec.colorspace, codec.color_primaries, codec.color_trc, codec.color_range
        assert (codec.name, codec.pix_fmt, tags) == ("h264", "yuv420p", (1, 1, 1, 1))
    back = to_rgba(opened(path).picture(0)).astype(int)
    assert back.shape == (34, 66, 4)
    assert np.abs(back[9, [9, 50], :3] - [(200, 40, 90), (0, 0, 0)]).max() <= 2
