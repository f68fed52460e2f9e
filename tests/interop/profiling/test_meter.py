from contextlib import closing

import numpy as np
import pytest

from maskscope.interop.cuda.buffers import DeviceBuffer
from maskscope.interop.profiling.meter import Clock, FrameRecord, Meter, Traffic
from maskscope.render.display import Display
from maskscope.render.style import Style
from support.scores import result_of, smooth_scores


def test_nothing_is_reported_that_was_not_measured():
    report = Meter().report()
    assert (report.stages, report.latency, report.frame_times_ms) == ({}, None, ())


def test_a_pause_is_not_a_slow_frame():
    meter = Meter(now=iter([1.0, 1.02, 60.0, 60.04]).__next__)
    for arrived in (0.99, 1.01, None, 59.99, 60.03):
        meter.shown(FrameRecord(0, arrived=arrived)) if arrived else meter.interrupt()
    meter.count(Traffic.TO_HOST, 400)
    report = meter.report()
    assert report.frame_times_ms == pytest.approx((20, 40))
    assert report.latency.p50 == pytest.approx(10)
    assert report.bytes_per_frame[Traffic.TO_HOST] == 100


def test_a_stage_has_its_cpu_and_gpu_times_apart():
    meter = Meter()
    meter.record("masks", Clock.CUDA, 1)
    meter.record("masks", Clock.CPU, 30)
    report = meter.report()
    clock, spread = report.stages["masks"]
    assert (clock, spread.p99, report.host_stages["masks"].p99) == (Clock.CUDA, 1, 30)


def play(meter, clock, frames, step):
    for index in range(frames):
        record = meter.begin(index)
        with meter.stage("read"):
            clock[0] += step
        meter.shown(record)


def test_a_switch_leaves_a_mark_and_the_figures_from_before_it():
    clock = [0.0]
    meter = Meter(now=lambda: clock[0])
    meter.setup = "slow"
    play(meter, clock, 4, 0.05)
    meter.switch()
    meter.setup = "never played"
    meter.switch()
    play(meter, clock, 3, 0.01)
    (switch,) = meter.switches
    assert (switch.setup, switch.report.stages["read"][1].p50) == ("slow", pytest.approx(50))
    assert meter.report().frame_times_ms == pytest.approx((10, 10))
    assert [frame.follows_switch for frame in meter.recent()] == [False] * 3 + [True, False]
    assert [span.stage for span in meter.recent()[-1].spans] == ["read"]


def test_a_switch_that_follows_another_at_once_keeps_the_first_ones_figures():
    clock = [0.0]
    meter = Meter(now=lambda: clock[0])
    for meter.setup, frames in (("first", 50), ("in passing", 3), ("second", 50)):
        play(meter, clock, frames, 0.05)
        meter.switch()
    assert [switch.setup for switch in meter.switches] == ["second", "first"]


@pytest.mark.parametrize(
    ("rate", "tracing", "least", "most"),
    [(60, False, 120, 120), (400, False, 5, 7), (400, True, 120, 120)],
)
def test_at_high_rates_only_some_frames_are_timed(rate, tracing, least, most):
    clock = [0.0]
    meter = Meter(now=lambda: clock[0], tracing=tracing)
    play(meter, clock, 400, 1 / rate)
    assert least <= sum(len(frame.spans) for frame in meter.recent()) <= most


def test_cuda_events_time_a_stage(stream):
    ballast = DeviceBuffer(stream).array((1 << 26,), np.uint8)
    with stream.stage("masks"):
        stream.zero(ballast)
    stream.finish()
    stream.timer.poll()
    clock, spread = stream.meter.report().stages["masks"]
    assert clock == Clock.CUDA
    assert spread.p50 > 0


def test_gl_work_is_timed_by_queries_unless_the_cpu_does_it(context):
    meter = Meter()
    with closing(Display(context, None, meter, "copy")) as display:
        display.present(result_of(smooth_scores(3), (640, 480)))
        display.draw(Style())
        display.finish()
    clock, spread = meter.report().stages["draw"]
    assert clock == (Clock.CPU if "llvmpipe" in context.renderer else Clock.GL)
    assert spread.p50 > 0
