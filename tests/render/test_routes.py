from contextlib import closing

import numpy as np
import pytest

from maskscope.interop.errors import OwnershipError
from maskscope.interop.meter import Meter, Traffic
from maskscope.interop.result import Result, Scores
from maskscope.render import decode_host
from maskscope.render.display import Display
from maskscope.render.route_check import check_route
from maskscope.render.style import Style, View
from support.device import to_device
from support.running import on_thread
from support.scores import result_of, smooth_scores

WAYS = [
    ("copy", "host"),
    pytest.param(("copy", "device"), marks=pytest.mark.gpu),
    pytest.param(("zero-copy", "host"), marks=pytest.mark.gpu),
    pytest.param(("zero-copy", "device"), marks=pytest.mark.gpu),
]


def on_device(stream, result):
    scores = result.scores and Scores(to_device(stream, result.scores.values_chw))
    preview = None if result.preview is None else to_device(stream, result.preview)
    return Result(result.picture, to_device(stream, result.rgba), scores, preview=preview)


@pytest.fixture(params=WAYS, ids="-from-".join)
def show(request, context):
    route, where = request.param
    stream = None if request.param == ("copy", "host") else request.getfixturevalue("stream")
    with closing(Display(context, stream and stream.gpu, Meter(), route)) as display:

        def present(result):
            display.present(on_device(stream, result) if where == "device" else result)
            display.finish()
            return display

        yield present


def test_textures_follow_a_video_that_changes_size_and_classes(show):
    for classes, size in (
        (3, (64, 48)),
        (3, (1921, 1081)),
        (300, (33, 7)),
        (1, (1, 1)),
        (0, (50, 60)),
        (2, (7680, 4320)),
        (3, (64, 48)),
    ):
        result = result_of(smooth_scores(classes, (15, 9)) if classes else None, size)
        display = show(result)
        assert np.array_equal(display.textures.picture.read(), result.rgba)
        if not classes:
            assert (display.classes, display.counts) == (0, None)
            continue
        expected = decode_host.decode(result.scores, size)
        assert np.array_equal(display.textures.labels.read(), expected.labels)
        assert np.abs(display.textures.cells.read().astype(int) - expected.cells).max() <= 1
        assert display.counts == expected.counts


def test_the_cursor_reads_class_confidence_and_non_finite_scores(show):
    values = np.full((300, 1, 3), -50, np.float32)
    values[299, 0, 0], values[5, 0, 0] = np.log(3), 0
    values[7, 0, 1], values[1, 0, 2] = 0, np.nan
    display = show(result_of(values, (3, 1)))

    def sample(x):
        display.sample((x, 0))
        display.finish()
        found = display.sample((x, 0))
        return found.label, round(found.confidence, 2), found.non_finite

    assert [sample(x) for x in range(3)] == [(299, 0.75, False), (7, 1.0, False), (0, 0.0, True)]
    assert display.sample(None) is None


@pytest.mark.parametrize("classes", [0, 3])
def test_a_preview_is_a_layer_of_its_own(show, classes):
    result = result_of(smooth_scores(classes) if classes else None, (200, 100))
    result.preview = np.float16([[-9, -9, 9, 9]] * 4)
    display, drawn = show(result), []
    for colour in (None, (255, 0, 0)):
        display.draw(Style(preview=colour))
        drawn.append(display.read().astype(int))
    assert np.array_equal(drawn[0][:, :99], drawn[1][:, :99])
    assert np.abs(0.7 * drawn[0][:, 105:, 1] - drawn[1][:, 105:, 1]).max() <= 1.5


def test_presenting_from_another_thread_is_refused(show):
    result = result_of(smooth_scores(3), (64, 48))
    display = show(result)
    with pytest.raises(OwnershipError, match="called from thread 'stranger"):
        on_thread("stranger", lambda: display.present(result))


@pytest.mark.parametrize("view", View)
def test_zero_copy_and_copy_give_the_same_picture(context, stream, view):
    values = smooth_scores(26)
    values[3, 60:64, 60:64] = np.nan
    result, pictures = on_device(stream, result_of(values, (1279, 719))), []
    for route in ("zero-copy", "copy"):
        with closing(Display(context, stream.gpu, Meter(), route)) as display:
            display.present(result)
            display.draw(Style(view))
            pictures.append(display.read())
    assert np.array_equal(*pictures)
    assert not np.array_equal(pictures[0], result.picture.planes[0])


def test_zero_copy_brings_only_counters_to_the_host(context, stream):
    meter = Meter()
    with closing(Display(context, stream.gpu, meter, "zero-copy")) as display:
        display.present(on_device(stream, result_of(smooth_scores(26), (1920, 1080))))
        display.draw(Style())
        display.finish()
    moved = {kind: size for kind, size in meter.report().bytes_per_frame.items() if size}
    assert moved == {Traffic.COUNTERS: 4 * 27}


def test_the_copy_route_passes_its_check(context):
    assert check_route("copy", context, None).available


def test_the_zero_copy_route_passes_its_check(context, gpu):
    outcome = check_route("zero-copy", context, gpu)
    assert outcome.available, outcome.reason


def test_a_route_that_loses_the_pattern_is_unavailable(context, monkeypatch):
    monkeypatch.setattr("maskscope.render.gl_objects.Texture.write", lambda *_: None)
    outcome = check_route("copy", context, None)
    assert not outcome.available
    assert "came back wrong" in outcome.reason
