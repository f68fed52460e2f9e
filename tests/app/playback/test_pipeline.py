import queue
import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from maskscope.app.media.clock import PlayClock, measured_rate
from maskscope.app.media.source import Source
from maskscope.app.playback.pacing import Pace
from maskscope.app.playback.pipeline import Pipeline
from maskscope.app.runtime.engine import HostEngine
from maskscope.interop.frames.picture import Picture
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import InputError, MaskscopeError
from maskscope.models.tracking.passes import Pass
from maskscope.models.tracking.spans import NO_END
from support.running import eventually


class Counting(Source):
    """Every picture is due at once, so no test waits for a clock."""

    length, closed = None, False

    def __init__(self, length, broken_at=None):
        super().__init__("counting", 1e6)
        self.length, self._broken_at = length, broken_at
        self.ended = threading.Event()

    def picture(self, index):
        if index == self._broken_at:
            raise InputError("broken")
        if index < self.length:
            return Picture((np.zeros((1, 1, 4), np.uint8),), index=index)
        self.ended.set()
        return None

    def close(self):
        self.closed = True


class Gated(HostEngine):
    """Processes a picture only when it is let."""

    def __init__(self):
        super().__init__(None, Meter())
        self.entered, self.let = queue.Queue(), threading.Event()

    def process(self, picture, frame_context):
        self.entered.put(picture.index)
        self.let.wait(60)
        return super().process(picture)


@pytest.fixture
def meter():
    return Meter()


@pytest.fixture
def pipeline(meter):
    with closing(Pipeline(meter)) as opened:
        opened.set_engine(HostEngine(None, meter)).result()
        yield opened


def start(pipeline, source, first=0, **options):
    pipeline.set_source(source, source.picture(first), **options)
    return source


def take(pipeline, count):
    taken = []
    for _ in range(count):
        with eventually(pipeline.take) as result:
            taken.append(result.picture.index)
    return taken


def rest(pipeline):
    return [result.picture.index for result in pipeline.results()]


def test_a_pause_lets_the_engine_hand_in_its_last_masks(pipeline, meter):
    calls, engine = [], HostEngine(None, meter)
    engine.idle, plain = lambda: calls.append("idle"), engine.process
    engine.process = lambda *job: calls.append("process") or plain(*job)
    pipeline.set_engine(engine).result()
    start(pipeline, Counting(1000))
    take(pipeline, 3)
    eventually(lambda: pipeline.has_result)
    pipeline.pause()
    eventually(lambda: pipeline.position().finished)
    assert calls[-2:] == ["process", "idle"]


def test_every_frame_comes_once_and_in_order(pipeline):
    start(pipeline, Counting(200))
    assert rest(pipeline) == list(range(200))
    start(pipeline, Counting(200), first=7, frames=3)
    assert rest(pipeline) == [7, 8, 9]


def test_pausing_stays_on_the_frame_shown_and_playing_goes_on_from_it(pipeline):
    start(pipeline, Counting(20))
    assert take(pipeline, 3) == [0, 1, 2]
    pipeline.pause()
    assert rest(pipeline) == []
    pipeline.play()
    assert rest(pipeline) == list(range(3, 20))


def test_stepping_and_seeking_stop_at_both_ends(pipeline):
    start(pipeline, Counting(5), playing=False)
    seen = rest(pipeline)
    for command, value in (("step", -1), ("step", 1), ("seek", 99), ("step", 1), ("step", -1)):
        getattr(pipeline, command)(value)
        seen += rest(pipeline)
    assert seen == [0, 0, 1, 4, 4, 3]


def test_a_drag_ends_on_its_last_frame(pipeline):
    start(pipeline, Counting(500), playing=False)
    for index in range(300):
        pipeline.seek(index)
    assert rest(pipeline) == [0, 299]


def test_looping_starts_again_and_so_does_play_at_the_end(pipeline):
    start(pipeline, Counting(3))
    assert rest(pipeline) == [0, 1, 2]
    assert not pipeline.position().playing
    pipeline.looping = True
    pipeline.play()
    assert take(pipeline, 7) == [0, 1, 2, 0, 1, 2, 0]


def test_playing_backwards_stops_at_the_first_frame_even_when_looping(pipeline):
    pipeline.looping = True
    start(pipeline, Counting(9), first=3, playing=False)
    assert rest(pipeline) == [3]
    pipeline.play(-1)
    assert rest(pipeline) == [2, 1, 0]
    assert (pipeline.position().playing, pipeline.position().direction) == (False, 1)


def test_the_frames_before_an_error_arrive_first(pipeline):
    start(pipeline, Counting(9, broken_at=4))
    assert take(pipeline, 4) == [0, 1, 2, 3]
    with pytest.raises(InputError, match="broken"):
        rest(pipeline)
    pipeline.seek(6)
    assert rest(pipeline)[0] == 6


def test_an_engine_that_fails_to_start_leaves_the_old_one_running(pipeline, meter):
    broken = HostEngine(None, meter)
    broken.prepare = lambda: 1 / 0
    start(pipeline, Counting(9))
    with pytest.raises(ZeroDivisionError):
        pipeline.set_engine(broken).result()
    assert rest(pipeline) == list(range(9))


def test_realtime_drops_what_a_slow_model_misses_and_counts_it(pipeline, meter):
    engine = Gated()
    pipeline.set_engine(engine).result()
    pipeline.set_pace(Pace.REALTIME)
    start(pipeline, Counting(50)).ended.wait(60)
    engine.let.set()
    shown = rest(pipeline)
    assert shown[-1] == 49
    assert len(shown) <= 2
    assert meter.report().dropped == 50 - len(shown)


def test_when_playback_is_behind_the_next_picture_is_issued_before_a_result_is_awaited(pipeline):
    calls = []

    class Logging(Gated):
        is_asynchronous = True

        def process(self, picture, frame_context):
            result = super().process(picture, frame_context)
            calls.append(f"issue {picture.index}")
            result.wait = lambda: calls.append(f"await {picture.index}")
            return result

        def idle(self):
            calls.append("await all")

    pipeline.set_engine(engine := Logging()).result()
    pipeline.set_pace(Pace.EVERY_FRAME)
    start(pipeline, Counting(2)).ended.wait(60)
    engine.let.set()
    assert rest(pipeline) == [0, 1]
    assert calls == ["issue 0", "issue 1", "await 0", "await all"]


def test_a_finished_result_does_not_wait_for_the_next_one(pipeline):
    class OneAtATime(Gated):
        def process(self, picture, frame_context):
            result = super().process(picture, frame_context)
            self.let.clear()
            return result

    pipeline.set_engine(engine := OneAtATime()).result()
    pipeline.set_pace(Pace.EVERY_FRAME)
    start(pipeline, Counting(2)).ended.wait(60)
    engine.let.set()
    assert take(pipeline, 1) == [0]
    engine.let.set()


def test_a_frame_under_way_when_the_source_changes_is_never_shown(pipeline):
    engine = Gated()
    pipeline.set_engine(engine).result()
    old = start(pipeline, Counting(50))
    engine.entered.get()
    new = start(pipeline, Counting(50), first=48)
    engine.let.set()
    assert rest(pipeline) == [48, 49]
    pipeline.close()
    assert (old.closed, new.closed) == (True, True)


def noting(pipeline):
    """Returns a list that gets the index and the context of each picture that the engine runs."""
    ran, engine = [], HostEngine(None, Meter())
    plain = engine.process
    engine.process = lambda picture, context: ran.append((picture.index, context)) or plain(picture)
    pipeline.use_engine(engine)
    return ran


def test_at_max_pace_every_frame_runs_though_nobody_takes_the_results(pipeline, meter):
    ran, source = noting(pipeline), Counting(300)
    plain = source.picture
    source.picture = lambda n: (found := plain(n)) and replace(found, timestamp=5.0 * n)
    pipeline.set_pace(Pace.MAX)
    start(pipeline, source)
    eventually(lambda: meter.report().skipped == 299, "all but the newest to be skipped")
    assert [index for index, _ in ran] == list(range(300))
    assert (rest(pipeline), meter.report().dropped) == ([299], 0)


def test_passes_follow_each_other_without_a_reader_whatever_the_pace(pipeline):
    ran = noting(pipeline)
    pipeline.set_pace(Pace.REALTIME)
    pipeline.looping = True
    start(pipeline, Counting(9), playing=False)
    assert rest(pipeline) == [0]
    run = pipeline.run_passes(
        [Pass(range(3, -1, -1), True), Pass(range(1, 3)), Pass(range(7, NO_END))]
    )
    eventually(lambda: run.frames_done == 8)
    assert [(n, c.direction, c.follows, c.fills_gaps) for n, c in ran[1:]] == [
        (3, -1, False, True),
        *((n, -1, True, True) for n in (2, 1, 0)),
        *((1, 1, False, False), (2, 1, True, False)),
        *((7, 1, False, False), (8, 1, True, False)),
    ]
    assert rest(pipeline) == [8]


@pytest.mark.parametrize(
    ("command", "shown"),
    [(lambda p: p.pause(), [48]), (lambda p: p.seek(5), [48, 5]), (lambda p: p.step(1), [48, 49])],
)
def test_a_command_ends_the_passes_and_a_refresh_waits_for_that(pipeline, command, shown):
    start(pipeline, Counting(99), playing=False)
    rest(pipeline)
    run = pipeline.run_passes([Pass(range(50, -1, -1))])
    assert take(pipeline, 2) == [50, 49]
    pipeline.refresh()
    assert (take(pipeline, 1), pipeline.position().run) == ([48], run)
    command(pipeline)
    assert (rest(pipeline), pipeline.position().run) == (shown, None)


def test_the_clock_keeps_time_and_does_not_race_after_a_hold_up():
    clock = PlayClock()
    assert [clock.due(0.0, 100.0), clock.due(0.5, 100.1)] == [100.0, 100.5]
    assert [clock.due(1.0, 107.0), clock.due(1.5, 107.0)] == [107.0, 107.5]
    assert clock.due(9000.0, 108.0) == 108.0


def failing_at_the_end(pipeline):
    """Its error shows only when the last frames are collected, as SAM's NaN does on a GPU."""
    engine, errors = HostEngine(None, Meter()), [MaskscopeError("NaN on frame 1")]

    def idle():
        if errors:
            raise errors.pop()

    engine.idle = idle
    pipeline.use_engine(engine)


def test_an_error_of_the_last_frames_is_raised(pipeline):
    failing_at_the_end(pipeline)
    source, seen = Counting(2), threading.Event()
    plain = source.picture
    source.picture = lambda n: (n < 2 or seen.wait(60)) and plain(n)  # the end shows only later
    start(pipeline, source)
    assert take(pipeline, 2) == [0, 1]
    seen.set()
    with pytest.raises(MaskscopeError, match="NaN on frame 1"):
        rest(pipeline)


def test_an_error_of_the_last_frames_is_reported_when_the_engine_changes(pipeline, meter):
    failing_at_the_end(pipeline)
    pipeline.use_engine(HostEngine(None, meter))
    assert str(pipeline.take_error()) == "NaN on frame 1"
    start(pipeline, Counting(2))
    assert rest(pipeline) == [0, 1]


@pytest.mark.parametrize(
    "times",
    [
        [n / 30 for n in range(12)],
        [max(n, 15) / 30 for n in range(60)],  # the first come at once
        [n / 30 + 0.2 * (n > 40) for n in range(60)],
    ],
)
def test_a_live_rate_is_measured_past_a_burst_or_a_stall(times):
    assert measured_rate(times) == pytest.approx(30)
