"""Further decoders work ahead of the reader, and give the frames that one decoder gives."""

import random
import threading
from itertools import count

import pytest

from maskscope.app.media import video
from maskscope.app.media.decode_ahead import DecodeAhead
from maskscope.app.media.frame_reader import FrameReader
from maskscope.app.media.read_pattern import ReadPattern
from maskscope.app.media.source import WaitInterruptedError
from maskscope.interop.frames.device_pixels import DevicePixels
from maskscope.interop.frames.rgba import to_rgba
from maskscope.interop.system.errors import InputError
from support.videos import all_pictures, number_in, spoil, write_video

SIZE, FRAMES, HELD = (256, 192), 130, 7
KINDS = {
    "closed.mp4": ("libx264", {"g": "30"}),
    "open.mp4": ("libx264", {"g": "30", "x264-params": "open-gop=1"}),
    "open.mkv": ("libx265", {"g": "30"}),
    "intra.mp4": ("libx264", {"g": "1", "bf": "0"}),
    "one key.mp4": ("libx264", {"g": "300"}),
    "v.ts": ("libx264", {"g": "30"}),
    "v.avi": ("libx264", {"g": "30"}),
}


@pytest.fixture
def eager(monkeypatch):
    """Starts three decoders at the second frame in order. Lists the frames that they deliver."""
    taken, take = [], DecodeAhead.take

    def noting(self, index, check_interrupt):
        decoded = take(self, index, check_interrupt)
        taken.extend([index] if decoded else [])
        return decoded

    monkeypatch.setattr(DecodeAhead, "take", noting)
    monkeypatch.setattr(video, "_HELD_PIXELS", HELD * SIZE[0] * SIZE[1])
    monkeypatch.setattr(ReadPattern, "decoders_ahead", lambda self, _: 3 * abs(self.direction))
    return taken


@pytest.fixture
def open_clip(backend, opened, tmp_path, request):
    def open_it(name="closed.mp4"):
        source = opened(write_video(tmp_path / name, FRAMES, SIZE, *KINDS[name]))
        source.picture(FRAMES - 1)  # which waits for the index of key frames
        source.use_decoder(request.getfixturevalue("gpu") if backend == "cuda" else None)
        return source

    return open_it


def numbers(source, indices):
    return [number_in(to_rgba(source.picture(index))) for index in indices]


def decoder_threads():
    return [thread for thread in threading.enumerate() if thread.name == "decoder"]


@pytest.mark.parametrize("name", KINDS)
def test_both_ways_every_frame_is_the_right_one(eager, open_clip, backend, name):
    source = open_clip(name)
    pictures = all_pictures(source)
    assert [number_in(to_rgba(picture)) for picture in pictures] == list(range(FRAMES))
    assert [round(picture.timestamp * 25) for picture in pictures] == list(range(FRAMES))
    assert {isinstance(picture.planes[0], DevicePixels) for picture in pictures} == {
        backend == "cuda"
    }
    assert source.length == FRAMES
    assert eager[-80:] == ([] if name == "one key.mp4" else list(range(FRAMES - 80, FRAMES)))
    eager.clear()
    assert numbers(source, range(FRAMES)[::-1]) == list(range(FRAMES)[::-1])
    assert eager[-100:] == list(range(100)[::-1])
    source.close()
    assert not decoder_threads()


def test_runs_turns_and_jumps_in_any_order(eager, open_clip):
    source, chance, at = open_clip("open.mp4"), random.Random(0), 0
    for _ in range(25):
        at = chance.choice([at, chance.randrange(FRAMES)])
        run = range(at, FRAMES) if chance.random() < 0.5 else range(at, -1, -1)
        run = run[: chance.randrange(1, 60)]
        assert numbers(source, run) == list(run)
        at = run[-1]
    assert len(eager) > 100


def test_a_decoder_holds_no_more_than_its_share(eager, open_clip, monkeypatch):
    source, ahead_by, find = open_clip(), [], FrameReader.find

    def noting(self, *arguments):
        ahead_by.extend(map(len, source._ahead._decoded))
        return find(self, *arguments)

    monkeypatch.setattr(FrameReader, "find", noting)
    all_pictures(source)
    assert max(ahead_by) == HELD


def test_a_command_interrupts_the_wait_for_a_decoder(eager, open_clip, monkeypatch):
    source, may_go_on, find = open_clip(), threading.Event(), FrameReader.find

    def slow_ahead(self, *arguments):
        if threading.current_thread().name == "decoder":
            may_go_on.wait()
        return find(self, *arguments)

    monkeypatch.setattr(FrameReader, "find", slow_ahead)
    assert numbers(source, range(8)) == list(range(8))
    numbers(source, range(8, first := source._ahead.frames.start))
    threading.Timer(0.05, source.interrupt).start()
    with pytest.raises(WaitInterruptedError):
        source.picture(first)
    may_go_on.set()
    assert numbers(source, [first, first + 1]) == eager == [first, first + 1]


def test_damage_is_met_and_reported_as_by_one_decoder(opened, tmp_path, request):
    path = spoil(write_video(tmp_path / "v.mp4", FRAMES, SIZE), 84, 92, b"\0")

    def play():
        source = opened(path)
        source.picture(30)
        return [(p.timestamp, p.is_substitute) for p in all_pictures(source)], source.damage

    alone = play()
    request.getfixturevalue("eager")
    assert play() == alone
    assert alone[1]


def test_a_truncated_video_breaks_off_where_it_does_with_one_decoder(opened, tmp_path, request):
    path = write_video(tmp_path / "v.mkv", FRAMES, SIZE)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])

    def play():
        with pytest.raises(InputError, match="truncated") as error:
            all_pictures(opened(path))
        return str(error.value)

    alone = play()
    request.getfixturevalue("eager")
    assert play() == alone


def test_a_change_of_decoder_stops_those_that_work_ahead(eager, gpu, opened, tmp_path):
    source = opened(write_video(tmp_path / "v.mp4", FRAMES, SIZE))
    for start, decoder in zip(count(0, 40), (gpu, None, gpu)):
        source.use_decoder(decoder)
        assert not decoder_threads()
        assert numbers(source, range(start, start + 40)) == list(range(start, start + 40))
        assert eager[-1] == start + 39


def test_a_card_with_little_free_memory_gets_no_further_decoder(
    eager, gpu, opened, tmp_path, monkeypatch
):
    source = opened(write_video(tmp_path / "v.mp4", FRAMES, SIZE))
    source.use_decoder(gpu)
    monkeypatch.setattr(gpu, "free_bytes", lambda: 900 << 20)
    assert numbers(source, range(FRAMES)[::-1]) == list(range(FRAMES)[::-1])
    assert not eager


@pytest.mark.parametrize(
    ("indices", "decoding_ms", "resting_ms", "in_hardware", "in_software"),
    [
        (range(70), 2, 0.1, 2, 0),
        (range(70), 2, 1, 0, 0),
        (range(70), 2.4, 0.4, 0, 0),
        (range(20), 2, 0.1, 0, 0),
        (range(0, 160, 2), 2, 0.1, 0, 0),
        (range(10)[::-1], 0.1, 3, 3, 1),
        (range(10)[::-1], 0.1, 40, 1, 1),
        (range(4)[::-1], 0.1, 3, 0, 0),
        ([*range(70), 68], 2, 0.1, 0, 0),
    ],
)
def test_decoders_are_added_only_where_one_would_hold_playback_up(
    indices, decoding_ms, resting_ms, in_hardware, in_software
):
    now = 0
    pattern = ReadPattern(lambda: now / 1e3)
    for index in indices:
        pattern.begin(index)
        now += decoding_ms
        pattern.end(index)
        now += resting_ms
    assert pattern.decoders_ahead(True) == in_hardware
    assert pattern.decoders_ahead(False) == in_software
