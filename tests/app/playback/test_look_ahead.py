import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from maskscope.app.media.source import Source
from maskscope.app.playback.pacing import Pace
from maskscope.app.playback.pipeline import Pipeline
from maskscope.app.runtime.engine import HostEngine
from maskscope.interop.frames.look_ahead import LookAhead
from maskscope.interop.frames.picture import Picture
from maskscope.interop.profiling.meter import FrameRecord, Meter
from maskscope.interop.system.errors import InputError
from maskscope.models.backends.host import HostSession
from maskscope.models.onnx.choices import Choices
from maskscope.models.onnx.spec import OnnxSpec
from maskscope.models.sam2.spec import SamSpec
from support import models, tracking
from support.running import eventually


def noise(index):
    rgba = np.random.default_rng(index).integers(0, 256, (24, 32, 4), np.uint8)
    return Picture((rgba | np.uint8([0, 0, 0, 255]),), index=index)


class Noise(Source):
    length = 30

    def __init__(self):
        super().__init__("noise", 1e6)
        self.ended = threading.Event()

    def picture(self, index):
        return noise(index) if index < self.length else self.ended.set()

    def close(self):
        pass


def threads_of(record):
    return {span.stage: span.thread.split("_")[0] for span in record.spans}


@pytest.fixture(autouse=True)
def spare_cores(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 8)


@pytest.fixture
def meter():
    return Meter(tracing=True)


@pytest.fixture
def spec(tmp_path):
    return OnnxSpec(models.write_linear(tmp_path / "m.onnx"), Choices(scale=1))


@pytest.fixture
def engine(spec, meter):
    with closing(HostEngine(spec, meter)) as opened:
        opened.process(noise(0))
        yield opened


@pytest.fixture
def pipeline(engine, meter):
    with closing(Pipeline(meter)) as opened:
        opened.use_engine(engine)
        yield opened


@pytest.fixture
def gate(pipeline, monkeypatch):
    """The model runs only once this is set."""
    event, plain = threading.Event(), HostSession.run_once
    monkeypatch.setattr(HostSession, "run_once", lambda *given: event.wait(60) and plain(*given))
    yield event
    event.set()


def assert_is_its_own(result, channels=slice(3)):
    (rgba,) = result.picture.planes
    assert np.array_equal(result.rgba, rgba)
    assert np.array_equal(result.scores.values_chw.argmax(0), rgba[..., channels].argmax(2))


def test_the_next_pictures_are_prepared_while_the_model_runs(pipeline, meter, gate):
    records, begin = [], meter.begin
    meter.begin = lambda index: records.append(begin(index)) or records[-1]
    pipeline.set_source(Noise(), noise(0))
    eventually(lambda: len(records) > 2 and all("preprocess" in threads_of(r) for r in records[:3]))
    gate.set()
    for index, result in enumerate(pipeline.results()):
        assert result.picture.index == index
        assert_is_its_own(result)
        spans = [span for span in result.record.spans if span.stage in ("colour", "preprocess")]
        assert [span.thread.split("_")[0] for span in spans] == ["prepare"] * 2
    assert index == 29


def test_a_paused_frame_is_prepared_by_the_thread_that_needs_it(pipeline):
    pipeline.set_source(Noise(), noise(0), playing=False)
    (result,) = pipeline.results()
    assert set(threads_of(result.record).values()) == {"inference"}


def test_two_cores_are_left_to_a_model_on_the_cpu(pipeline, spec, meter, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    pipeline.use_engine(HostEngine(spec, meter))
    pipeline.set_source(Noise(), noise(0))
    assert {threads_of(result.record)["colour"] for result in pipeline.results()} == {"inference"}


def test_pictures_that_a_slow_model_drops_are_not_prepared(pipeline, engine, gate):
    started, source = [], Noise()
    engine.look_ahead = lambda picture, _: started.append(picture.index)
    pipeline.set_pace(Pace.REALTIME)
    pipeline.set_source(source, noise(0))
    source.ended.wait(60)
    assert started in ([0], [0, 1])


def test_a_picture_that_was_prepared_before_an_edit_gets_the_new_preprocessing(engine):
    engine.look_ahead(picture := noise(1), FrameRecord(1))
    engine.apply_edits(engine.model.with_edits(Choices(bgr=True)), False)
    assert_is_its_own(engine.process(picture), [2, 1, 0])


def test_another_picture_of_the_same_number_gets_its_own_pixels(engine):
    for index in range(1, 6):
        engine.look_ahead(noise(index), FrameRecord(index))
    assert_is_its_own(engine.process(replace(noise(9), index=5)))


def test_an_error_is_raised_by_the_frame_that_has_it(engine):
    engine.apply_edits(engine.model.with_edits(Choices(crop=(16, 0, 32, 24))), False)
    engine.process(noise(0))
    pictures = noise(1), Picture((np.zeros((8, 8, 4), np.uint8),)), noise(3)
    for picture in pictures:
        engine.look_ahead(picture, FrameRecord(0))
    assert engine.process(pictures[0]).scores
    with pytest.raises(InputError, match="does not fit"):
        engine.process(pictures[1])
    assert engine.process(pictures[2]).scores


def test_nothing_is_preprocessed_ahead_after_a_frame_that_needed_no_input(meter):
    with closing(LookAhead()) as ahead:
        ahead.preprocessed(picture := noise(0), ahead.rgba(picture, meter), np.sum, meter)
        for index in (1, 2):
            ahead.rgba(noise(index), meter)
        ahead.start(picture := noise(3), record := FrameRecord(3), meter)
        ahead.rgba(picture, meter)
    assert threads_of(record) == {"colour": "prepare"}


def test_sam_gives_the_same_masks_from_pictures_that_were_prepared_ahead(tiny):
    pictures, records = tracking.read_all("demo", 3), [FrameRecord(n) for n in range(3)]
    boxes = {1: (380, 200, 580, 420)}
    with tracking.driver(SamSpec(tiny, 128)) as sam:
        expected = sam.play(tracking.with_boxes(pictures[0], boxes), pictures)
        editor = tracking.with_boxes(pictures[0], boxes)
        for picture, record in zip(pictures, records, strict=True):
            sam.engine.look_ahead(picture, record)
        assert np.array_equal(sam.play(editor, pictures), expected)
    assert np.any(expected[2])
    assert threads_of(records[2]) == {"colour": "prepare", "preprocess": "prepare"}
