import json
import queue
import socket
import threading
from contextlib import closing

import pytest

from maskscope.app.media.live_source import Timeouts
from maskscope.app.playback.pacing import Pace
from maskscope.app.playback.pipeline import Pipeline
from maskscope.app.runtime.engine import HostEngine
from maskscope.interop.frames.rgba import to_rgba
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import InputError
from support.running import eventually, maskscope
from support.servers import PASSWORD, MediaServer, Sender, free_port, web_server
from support.videos import all_pictures, number_in, write_video

BRIEF = Timeouts(opening=2, reading=1, first_retry=0.05, longest_retry=0.2)


@pytest.fixture
def rtsp(tmp_path):
    with closing(MediaServer(tmp_path)) as server:
        yield server


def shown(source):
    return number_in(to_rgba(source.picture(0)))


def warnings_of(source):
    source.set_warning_listener((told := queue.Queue()).put)
    return lambda: told.get(timeout=60)


def assert_moves_on(source):
    """Frames that were under way before a break would not be enough."""
    numbers = [shown(source) for _ in range(6)]
    assert len(set(numbers)) == 6
    assert source.stall_reason is None


def test_an_rtsp_stream_survives_a_stall_and_a_restart(opened, rtsp):
    source = opened(rtsp.url, timeouts=BRIEF)
    warning = warnings_of(source)
    assert (source.name, source.live) == (rtsp.name, True)
    assert_moves_on(source)

    rtsp.stall()
    assert warning() == f"{rtsp.name} has sent nothing for 1 s. Trying again."
    assert "does not answer in time" in warning()
    rtsp.go_on()
    assert_moves_on(source)

    rtsp.kill()
    eventually(lambda: "refuses the connection" in warning())
    assert source.stall_reason == f"Reconnecting to {rtsp.name}"
    rtsp.start()
    assert_moves_on(source)


def test_a_wrong_password_or_path_is_named_as_the_cause(opened, rtsp, web):
    for url, cause in (
        (rtsp.url.replace(PASSWORD, "wrong"), "refuses the user name or password"),
        (web.url.replace(PASSWORD, "wrong"), "refuses the user name or password"),
        (f"{web.url}/nothing", "is not on its server"),
        (f"{web.url}/server.yml", "is not a video"),
        (f"{web.url}/silent", "does not answer in time"),
        (
            f"udp://127.0.0.1:{free_port(socket.SOCK_DGRAM)}?localaddr=127.0.0.1",
            "not answer in time",
        ),
    ):
        with pytest.raises(InputError, match=cause):
            opened(url, timeouts=BRIEF if "in time" in cause else Timeouts())


def test_hls_plays_the_frames_of_a_segment_one_by_one(opened, rtsp):
    eventually(lambda: rtsp.sender.sent > 100, "three segments")
    source = opened(rtsp.hls_url)
    numbers = {shown(source) for _ in range(20)}
    assert source.live
    assert sum(number + 1 in numbers for number in numbers) > 5


def test_udp_is_joined_between_key_frames(opened):
    url = f"udp://127.0.0.1:{free_port(socket.SOCK_DGRAM)}"
    with closing(Sender(url, "mpegts", {"pkt_size": "1316", "flush_packets": "1"})) as sender:
        eventually(lambda: sender.sent > 3)
        assert_moves_on(opened(f"{url}?localaddr=127.0.0.1"))


def test_a_slow_reader_gets_the_newest_frame_and_the_rest_count_as_dropped(opened, web):
    source, meter = opened(f"{web.url}/camera"), Meter()
    source.set_meter(meter)
    before = shown(source)
    meter.reset()
    eventually(lambda: web.sent > before + 40)
    web.sending.clear()
    eventually(lambda: source.stall_reason)  # so all that was sent has arrived
    assert shown(source) == (web.sent - 1) % 256
    assert meter.report().dropped == web.sent - 2 - before


def test_retries_back_off_and_an_unattended_run_gives_up(opened, tmp_path, monkeypatch):
    delays, wait_for = [], threading.Condition.wait_for

    def noting(condition, predicate, timeout=None):
        if threading.current_thread().name == "receiver":
            delays.append(timeout)
        return wait_for(condition, predicate, timeout)

    with web_server(tmp_path) as web:
        timeouts = Timeouts(first_retry=0.01, longest_retry=0.08, give_up_after=1)
        source = opened(f"{web.url}/camera", timeouts=timeouts)
        monkeypatch.setattr(threading.Condition, "wait_for", noting)
    eventually(lambda: len(delays) > 4)
    assert delays[:5] == [0.01, 0.02, 0.04, 0.08, 0.08]
    with pytest.raises(InputError, match=r"gave no picture for 1 s\. .* refuses the connection"):
        assert_moves_on(source)


def test_commands_are_obeyed_while_a_stream_is_silent(opened, web):
    source, meter = opened(f"{web.url}/camera"), Meter()
    with closing(Pipeline(meter)) as pipeline:
        pipeline.set_pace(Pace.REALTIME)
        pipeline.set_engine(HostEngine(None, meter)).result()
        pipeline.set_source(source, source.picture(0))
        web.sending.clear()
        eventually(lambda: source.stall_reason)
        last = eventually(pipeline.take).picture
        pipeline.refresh()
        assert eventually(pipeline.take).picture is last
        demo = opened("demo")
        pipeline.set_source(demo, demo.picture(0))
        eventually(lambda: (result := pipeline.take()) and result.picture.index > 2)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_a_file_on_a_server_plays_and_seeks_as_a_file(opened, web, tmp_path, suffix):
    write_video(tmp_path / f"v.{suffix}")
    source = opened(f"{web.url}/v.{suffix}")
    assert [number_in(to_rgba(source.picture(n))) for n in (33, 5, 39)] == [33, 5, 39]
    assert (source.live, source.picture(40), source.length) == (False, None, 40)


def test_a_file_whose_server_breaks_off_keeps_its_length_and_plays_on_later(opened, web, tmp_path):
    options = {"movflags": "faststart"}
    path = write_video(tmp_path / "v.mp4", 250, codec="mjpeg", container_options=options)
    web.breaks_at = path.stat().st_size * 3 // 4
    source = opened(f"{web.url}/v.mp4")
    with pytest.raises(InputError, match=r"cannot be read at frame 1\d\d .*; try again"):
        all_pictures(source)
    web.breaks_at = None
    assert (source.length, number_in(to_rgba(source.picture(240)))) == (250, 240)


def test_bench_reads_a_stream(web):
    run = maskscope("bench", f"{web.url}/camera", "--model=none", "--frames=20", "--json")
    assert json.loads(run.stdout)["frames"] == 20
    assert PASSWORD not in run.stdout + run.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        "URL/none",
        "bench URL/none",
        "play URL",
        "--model URL",
        "--pace URL",
        "URL/camera --start 1",
        "xURL",
    ],
)
def test_no_error_shows_the_password(web, arguments):
    run = maskscope(*arguments.replace("URL", web.url).split(), "--verbose", COLUMNS="300")
    assert run.returncode == 2
    assert "127.0.0.1" in run.stderr
    assert PASSWORD not in run.stdout + run.stderr
