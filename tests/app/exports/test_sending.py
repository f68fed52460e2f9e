"""`--send`, to real readers of pipes and to a simulated loopback camera."""

import os
import signal
import subprocess
from contextlib import closing
from itertools import islice

import av
import numpy as np
import pytest

from maskscope.app.media.send_target import SendTarget
from maskscope.app.media.sender import Sender
from maskscope.interop.system.errors import InputError
from support import camera, ffmpeg
from support.running import COMMAND, assert_refused, environment, eventually, maskscope, succeed
from support.videos import number_in, numbered, write_video


def rgba_of(number, size=(128, 64)):
    return np.dstack([numbered(number, size), np.full(size[::-1], 255, np.uint8)])


@pytest.fixture
def fifo(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    return tmp_path / "fifo"


def exporting(*arguments):
    command = [*COMMAND, "export", "--model=none", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=environment(), **pipes)


@ffmpeg.needs_ffmpeg
def test_a_file_loses_no_frame_and_its_text_goes_to_standard_error(tmp_path):
    with exporting(write_video(tmp_path / "v.mp4", 30, (320, 240)), "--send=-") as process:
        frames = ffmpeg.decoded("-", (320, 240), stdin=process.stdout)
        assert process.stderr.read().endswith(b"maskscope: 30 frames in standard output\n")
    assert [*map(number_in, frames)] == [*range(30)]
    assert process.returncode == 0


@pytest.mark.parametrize(("ending", "cause"), [("close", b"has gone"), ("stop", b"was stopped")])
def test_a_file_ends_with_an_error_if_its_reader_leaves_or_it_is_stopped(tmp_path, ending, cause):
    with exporting(write_video(tmp_path / "v.mp4", 30, (320, 240)), "--send=-") as process:
        assert process.stdout.read(19) == b"YUV4MPEG2 W320 H240"
        process.stdout.close() if ending == "close" else process.send_signal(signal.SIGINT)
        assert process.wait(30) == 1
        assert cause in process.stderr.read()


def test_a_missing_or_slow_reader_costs_frames_and_a_new_one_gets_a_whole_stream(fifo):
    with closing(Sender(SendTarget(fifo), 50, drops=True)) as sender:
        for number in range(5):
            sender.put(rgba_of(number, (640, 480)))
        assert (sender.sent, sender.dropped, sender.has_reader) == (0, 4, False)
        with fifo.open("rb") as stalled:
            stalled.read(1)
            for number in range(5, 9):
                sender.put(rgba_of(number, (64, 48)))
            assert (sender.sent, sender.dropped) == (0, 7)
        eventually(lambda: not sender.has_reader, "the reader to be missed")
        with fifo.open("rb") as pipe, av.open(pipe, format="yuv4mpegpipe") as reader:
            assert reader.streams.video[0].average_rate == 50
            frames = [f.to_ndarray(format="rgb24") for f in islice(reader.decode(video=0), 3)]
        assert [(number_in(rgb), rgb.shape) for rgb in frames] == [(8, (480, 640, 3))] * 3
        assert sender.error is None


def test_a_stream_goes_on_at_one_size_while_its_source_is_away(web):
    with (
        exporting(f"{web.url}/camera", "--send=-") as process,
        av.open(process.stdout, format="yuv4mpegpipe") as reader,
    ):
        frames = (frame.to_ndarray(format="rgb24") for frame in reader.decode(video=0))
        next(frames)
        web.sending.clear()
        eventually(lambda: len({*map(number_in, islice(frames, 10))}) == 1, "a held frame")
        web.draw = lambda _: np.full((32, 32, 3), (200, 40, 90), np.uint8)
        web.sending.set()
        rgb = next(rgb for rgb in frames if np.ptp(rgb[32, 64]) > 100).astype(int)
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert rgb.shape == (64, 128, 3)
    assert np.abs(rgb[32, [10, 64]] - [(0, 0, 0), (200, 40, 90)]).max() <= 4
    assert process.returncode == 0


def test_a_loopback_gets_whole_frames_and_other_devices_say_how_to_make_one(tmp_path):
    devices, export = camera.build(tmp_path), ("export", "camera:2", "--model=none", "--frames=5")
    succeed(*export, "--camera-mode=320x240:yuyv422", "--send=/dev/video10", **devices)
    assert (tmp_path / "format").read_text() == "YU12 320x240"
    frames = np.fromfile(tmp_path / "sent", np.uint8).reshape(-1, 360, 320)
    assert {number_in(frame[:240, :, None].repeat(3, 2)) for frame in frames} == {1}
    missing = maskscope(*export, "--send=/dev/video7", **devices)
    assert_refused(missing, "sudo modprobe v4l2loopback video_nr=7")
    real = maskscope("export", "demo", "--model=none", "--send=/dev/video2", **devices)
    assert real.returncode == 1
    assert "It must be an idle loopback" in real.stderr


def test_a_plain_file_is_no_target(tmp_path):
    (tmp_path / "kept").write_text("kept")
    for name in ("kept", "missing"):
        with pytest.raises(InputError, match="mkfifo makes a FIFO"):
            SendTarget(tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]
