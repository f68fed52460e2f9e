"""NVDEC against software decoding, and software taking over."""

import random
import socket
from contextlib import closing, nullcontext, suppress

import numpy as np
import pytest

from maskscope.app.media.video import VideoSource
from maskscope.interop.cuda.buffers import DeviceBuffer
from maskscope.interop.cuda.driver import cu
from maskscope.interop.frames.device_pixels import DevicePixels, PixelPool
from maskscope.interop.frames.rgba import DeviceConverter, to_rgba
from maskscope.interop.profiling.meter import Meter, Traffic
from maskscope.interop.system.errors import UnavailableError
from support.device import to_host
from support.servers import Sender, free_port
from support.videos import number_in, numbered_frame, write_frames, write_video

SIZE = 256, 192  # NVDEC has a least size
ON_GPU = (
    "media/bbb_800x640_768kbps_30fps_avc_2b_firstpts_10_sec.mp4",
    "media/dolbyVision-hdr.MOV",
    "media/long_1080p_videoonly_lowbitrate.mp4",
    "media/sample_android_slow_motion.mp4",
    "media/sample_h262_mpeg_audio.ts",
    "media/sample_rotate_and_reflect.mp4",
    "videos/cups.mp4",
    "videos/dog.mp4",
    "videos/highway.mp4",
    "videos/person.mkv",
)
DEPENDS_ON_THE_CARD = (
    "media/bear-vp9-odd-dimensions.webm",
    "media/hdr10-av1.mp4",
    "media/iibbibb_editlist_videoonly.mp4",
    "media/iss634.gif",
)


@pytest.fixture
def on_screen(stream):
    converter, buffer = DeviceConverter(stream), DeviceBuffer(stream)

    def convert(picture):
        rgba = buffer.array((*picture.size[::-1], 4), np.uint8)
        return to_host(stream, converter.convert(picture, rgba))

    return convert


def is_on_gpu(picture):
    return isinstance(picture.planes[0], DevicePixels)


@pytest.mark.parametrize("name", ON_GPU + DEPENDS_ON_THE_CARD)
def test_real_files_look_as_they_do_in_software(gpu, opened, data, on_screen, name):
    ours, software = opened(data / name), opened(data / name)
    with nullcontext() if name in ON_GPU else suppress(UnavailableError):
        ours.use_decoder(gpu)
    last = software.length - 2
    for index in (*range(min(12, last)), last, last // 2, 1):
        picture, expected = ours.picture(index), software.picture(index)
        assert is_on_gpu(picture) == (not ours.nvdec_error)
        assert (picture.timestamp, picture.size) == (expected.timestamp, expected.size)
        difference = np.abs(on_screen(picture).astype(int) - on_screen(expected))
        assert difference.max() <= (8 if "h262" in name else 0)  # MPEG-2 leaves rounding open
    assert np.array_equal(to_rgba(picture), on_screen(picture))
    assert not ours.damage
    assert ours.decoder == "gpu" or (name not in ON_GPU and "NVDEC" in ours.nvdec_error)


@pytest.mark.parametrize(
    ("codec", "size", "format"),
    [("libvpx-vp9", SIZE, "yuv420p"), ("libx265", (258, 194), "yuv420p12le")],
)
def test_vp9_and_twelve_bits(gpu, opened, tmp_path, on_screen, codec, size, format):
    frames = (numbered_frame(n, size, format) for n in range(4))
    ours, software = map(opened, [write_frames(tmp_path / "a.mkv", frames, codec)] * 2)
    ours.use_decoder(gpu)
    assert np.array_equal(on_screen(ours.picture(3)), to_rgba(software.picture(3)))


@pytest.mark.parametrize("bits", [10, 12])
def test_levels_mean_the_same_as_in_software(gpu, opened, tmp_path, on_screen, bits):
    frames = (numbered_frame(n, SIZE, f"yuv420p{bits}le") for n in range(4))
    path = write_frames(tmp_path / "a.mkv", frames, "libx265")
    ours, software = (opened(path, levels=(0, 2 ** (bits + 1))) for _ in range(2))
    ours.use_decoder(gpu)
    assert is_on_gpu(picture := ours.picture(3))
    assert np.array_equal(on_screen(picture), expected := to_rgba(software.picture(3)))
    assert 100 < expected[..., 1].max() < 130


def test_seeking_and_switching_keep_the_numbers(gpu, opened, tmp_path, on_screen):
    source, chance = opened(write_video(tmp_path / "a.mp4", 60, SIZE)), random.Random(0)
    for wanted in (gpu, None, gpu):
        source.use_decoder(wanted)
        for index in (*range(35, 5, -1), *chance.sample(range(60), 8), 59):
            picture = source.picture(index)
            assert (number_in(on_screen(picture)), is_on_gpu(picture)) == (index, bool(wanted))
        assert source.picture(60) is None
        assert source.length == 60


def test_frames_stay_on_the_gpu_and_outlive_their_source(gpu, opened, stream, tmp_path, on_screen):
    source, meter = opened(write_video(tmp_path / "a.mp4", 30, SIZE)), Meter()
    source.use_decoder(gpu)
    source.set_meter(meter)
    kept = source.picture(3)
    assert [number_in(on_screen(source.picture(n))) for n in range(4, 30)] == [*range(4, 30)]
    assert meter.report().bytes_per_frame[Traffic.TO_HOST] == 0
    assert stream.meter.report().bytes_per_frame[Traffic.TO_DEVICE] == 0
    source.close()
    assert number_in(on_screen(kept)) == 3


@pytest.mark.parametrize(
    ("codec", "size", "format", "reason"),
    [
        ("ffv1", SIZE, "yuv420p", "does not decode ffv1"),
        ("libx264", SIZE, "yuv444p", "does not decode this h264"),
        ("libx264", (32, 16), "yuv420p", "does not decode this h264"),
        ("libvpx-vp9", (257, 193), "yuv420p", "another picture than software"),  # it is stretched
        ("libx265", SIZE, "yuv444p", "4:2:0 only"),
    ],
)
def test_what_nvdec_cannot_decode_stays_in_software(
    gpu, opened, tmp_path, codec, size, format, reason
):
    frames = (numbered_frame(n, size, format) for n in range(8))
    source = opened(write_frames(tmp_path / "a.mkv", frames, codec))
    for _ in range(2):
        with pytest.raises(UnavailableError, match=reason):
            source.use_decoder(gpu)
    assert source.decoder == "cpu"
    assert [number_in(to_rgba(source.picture(n))) for n in range(8)] == [*range(8)]


def test_software_takes_over_midway_and_says_so(gpu, opened, tmp_path, on_screen):
    path = tmp_path / "a.h264"
    parts = [write_video(path, 10, size).read_bytes() for size in (SIZE, (32, 16))]
    path.write_bytes(b"".join(parts))
    source, told = opened(path), []
    source.set_warning_listener(told.append)
    source.use_decoder(gpu)
    pictures = [source.picture(n) for n in range(20)]
    assert [number_in(on_screen(picture)) for picture in pictures] == [*range(10)] * 2
    assert (is_on_gpu(pictures[1]), is_on_gpu(pictures[-1]), source.decoder) == (True, False, "cpu")
    assert len(told) == 1
    assert told[0].startswith("Decoding on the CPU from here: NVDEC")


@pytest.mark.parametrize("midway", [False, True])
def test_software_takes_over_when_the_gpu_has_no_memory(gpu, opened, tmp_path, monkeypatch, midway):
    source = opened(write_video(tmp_path / "a.mp4", 10, SIZE))
    if midway:
        source.use_decoder(gpu)
    monkeypatch.setattr(PixelPool, "make", lambda *_: cu.cuMemAlloc(1 << 45))
    with suppress(UnavailableError):
        source.use_decoder(gpu)
    assert number_in(to_rgba(source.picture(5))) == 5
    assert (source.decoder, "OUT_OF_MEMORY" in source.nvdec_error) == ("cpu", True)


def test_a_live_stream_changes_its_decoder_as_it_runs(gpu, opened, on_screen):
    url = f"udp://127.0.0.1:{free_port(socket.SOCK_DGRAM)}"
    with closing(Sender(url, "mpegts", {"flush_packets": "1"})):
        source, numbers = opened(url), []
        for wanted in (gpu, None, gpu):
            source.use_decoder(wanted)
            pictures = [source.picture(0) for _ in range(12)]
            assert {is_on_gpu(picture) for picture in pictures[1:]} == {bool(wanted)}
            numbers += [number_in(on_screen(picture)) for picture in pictures]
        source.close()
    assert numbers == sorted(set(numbers))


def test_only_compressed_video_has_a_choice(opened, tmp_path):
    with pytest.raises(UnavailableError, match="for video files and streams, not for"):
        opened("demo").use_decoder(gpu=object())
    video = opened(write_video(tmp_path / "a.mp4"))
    video.use_decoder(None)
    assert (type(video), video.decoder, video.is_compressed_video) == (VideoSource, "cpu", True)
