from contextlib import closing

import numpy as np
import pytest

from maskscope.interop.buffers import DeviceBuffer
from maskscope.interop.meter import Clock, Meter, Traffic
from maskscope.render.display import Display
from maskscope.render.style import Style
from support.scores import result_of, smooth_scores


def test_nothing_is_reported_that_was_not_measured():
    report = Meter().report()
    assert (report.stages, report.latency, report.frame_times_ms) == ({}, None, ())


def test_a_pause_is_not_a_slow_frame():
    meter = Meter(now=iter([1.0, 1.02, 60.0, 60.04]).__next__)
    for arrived in (0.99, 1.01, None, 59.99, 60.03):
        meter.shown(arrived) if arrived else meter.interrupt()
    meter.count(Traffic.TO_HOST, 400)
    report = meter.report()
    assert report.frame_times_ms == pytest.approx((20, 40))
    assert report.latency.p50 == pytest.approx(10)
    assert report.bytes_per_frame[Traffic.TO_HOST] == 100


def test_a_stage_that_moves_to_another_processor_forgets_its_times():
    meter = Meter()
    meter.record("masks", Clock.CPU, 30)
    meter.record("masks", Clock.CUDA, 1)
    clock, spread = meter.report().stages["masks"]
    assert (clock, spread.p99) == (Clock.CUDA, 1)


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
