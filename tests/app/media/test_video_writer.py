from contextlib import closing
from fractions import Fraction

import av
import numpy as np
import pytest

from maskscope.app.media.video_writer import VideoWriter
from maskscope.interop.frames.rgba import to_rgba
from support.videos import all_pictures, numbered_frame, write_frames

RATE, BEEP_S = 48000, 5.5


def copy(source, path, start=0, change=lambda rgba: rgba):
    with closing(VideoWriter(path, source)) as writer:
        for picture in all_pictures(source)[start:]:
            writer.add(change(to_rgba(picture)), picture.timestamp)
        writer.finish(1)
    return path


def write_with_sound(path, codec, offset_s):
    """Seven seconds, silent but for a beep."""
    samples = np.zeros((1, 7 * RATE), np.float32)
    samples[0, int(BEEP_S * RATE) :][:4800] = 0.8 * np.sin(np.arange(4800) / 8)
    with av.open(path, "w") as file:
        video, sound = file.add_stream("libx264", 10), file.add_stream(codec, RATE)
        video.codec_context.width, video.codec_context.height = 128, 64
        sound.codec_context.layout = "mono"
        for n in range(70):
            picture = numbered_frame(n)
            picture.pts, picture.time_base = n + 10 * offset_s, Fraction(1, 10)
            part = av.AudioFrame.from_ndarray(samples[:, 4800 * n :][:, :4800], "fltp", "mono")
            part.rate, part.time_base, part.pts = RATE, Fraction(1, RATE), picture.pts * 4800
            file.mux([*video.encode(picture), *sound.encode(part)])
        file.mux([*video.encode(), *sound.encode()])
    return path


def beep_and_end(path):
    """In seconds after the first picture."""
    with av.open(path) as file:
        zero = next(file.decode(video=0)).time
    with av.open(path) as file:
        frames = list(file.decode(audio=0))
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
