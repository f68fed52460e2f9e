from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from maskscope.interop.frames.result import PREVIEW, Field, Form, ModelOutput, Result, Scores
from maskscope.interop.frames.sampling import Placement, Span
from maskscope.interop.profiling.meter import Meter, Traffic
from maskscope.interop.system.errors import OwnershipError
from maskscope.render import decode_host
from maskscope.render.display import Display
from maskscope.render.palette import RAMP, palette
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
    layer = result.layer
    layer = layer and replace(layer, values_chw=to_device(stream, layer.values_chw))
    images = {name: to_device(stream, image) for name, image in result.output.images.items()}
    output = replace(ModelOutput.of(layer), images=images)
    return Result(result.picture, to_device(stream, result.rgba), output)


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
        (129, (640, 360)),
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
        found = sample_at(display, (x, 0))
        return found.label, round(found.level, 2), found.non_finite

    assert [sample(x) for x in range(3)] == [(299, 0.75, False), (7, 1.0, False), (0, 0.0, True)]
    assert display.sample(None) is None


@pytest.mark.parametrize("classes", [0, 3])
def test_a_preview_is_a_layer_of_its_own(show, classes):
    result = result_of(smooth_scores(classes) if classes else None, (200, 100))
    result.output = replace(result.output, images={PREVIEW: np.float16([[-9, -9, 9, 9]] * 4)})
    display, drawn = show(result), []
    for colour in (None, (255, 0, 0)):
        display.draw(Style(preview=colour))
        drawn.append(display.read().astype(int))
    assert np.array_equal(drawn[0][:, :99], drawn[1][:, :99])
    assert np.abs(0.7 * drawn[0][:, 105:, 1] - drawn[1][:, 105:, 1]).max() <= 1.5


def with_layer(layer, size):
    result = result_of(None, size)
    result.output = ModelOutput.of(layer)
    return result


def styled(display, **style):
    display.draw(Style(**style))
    return display.read().astype(int)


def sample_at(display, point):
    display.sample(point)
    display.finish()
    return display.sample(point)


# Pixels 10 to 49 and 5 to 24 went into rows 2 to 5 of an input of 8×8.
LETTERBOXED = Placement(Span(10, 40, 0, 8, 8), Span(5, 20, 2, 4, 8))


@pytest.mark.parametrize("form", [Form.SCORES, Form.LABELS])
def test_a_layer_lands_on_its_crop_and_nowhere_else(show, form):
    values = np.ones((1, 8, 8), np.float32)
    values[0, 2:6] = 0
    values[0, 3:5, 2:4] = 1
    layer = Scores(values, True, form=form, id_limit=2, placement=LETTERBOXED)
    result = with_layer(layer, (64, 32))
    display, expected = show(result), np.zeros((32, 64), bool)
    expected[10:20, 20:30] = True
    labels = display.textures.labels.read()
    assert np.array_equal(labels[15], expected[15])
    assert np.array_equal(labels[:, 25], expected[:, 25])
    assert np.count_nonzero(labels != expected) <= (0 if form == Form.LABELS else 12)
    assert sum(display.counts.pixels) == 40 * 20
    assert (sample_at(display, (25, 15)).label, sample_at(display, (9, 15))) == (1, None)
    cutout = styled(display, view=View.CUTOUT, hidden=frozenset())[..., 3]
    assert (cutout[5:25, 10:50].min(), np.count_nonzero(cutout)) == (255, 40 * 20)
    overlay = styled(display, hidden=frozenset())
    assert np.abs(overlay[:5, :, :3] - 0.45 * result.rgba[:5, :, :3]).max() <= 1


def test_a_label_map_is_enlarged_as_by_nearest_and_wrong_ids_are_flagged(show):
    ids = np.random.default_rng(0).integers(0, 300, (9, 14)).astype(np.float32)
    ids[0, :3] = -1, 300, np.nan
    display = show(with_layer(Scores(ids[None], form=Form.LABELS, id_limit=300), (101, 57)))
    ids[0, :3] = 0
    rows, columns = (((np.arange(b) + 0.5) * a / b).astype(int) for a, b in ((9, 57), (14, 101)))
    assert np.array_equal(display.textures.labels.read(), ids[rows][:, columns])
    assert display.counts.non_finite == 3


def test_a_matte_is_the_cut_outs_alpha(show):
    alpha = np.linspace(0, 1, 32, dtype=np.float32) * np.ones((1, 4, 1), np.float32)
    display = show(with_layer(Scores(alpha, True, form=Form.MATTE), (32, 4)))
    assert np.abs(styled(display, view=View.CUTOUT)[..., 3] - 255 * alpha[0]).max() <= 1
    mask = styled(display, view=View.MASK)[..., :3]
    assert np.abs(mask - alpha[0, ..., None] * palette(2)[1]).max() <= 1.5
    assert sample_at(display, (8, 1)).level == pytest.approx(8 / 31, abs=0.003)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_scalar_map_spans_its_colours_without_padding_or_holes(show, dtype):
    values = np.full((1, 8, 8), 900, dtype)
    values[0, 2:6] = [-30, -30, -10, -10, 10, 10, np.nan, np.inf]
    display = show(with_layer(Field(values, placement=LETTERBOXED), (64, 32)))
    assert (display.counts.limits, display.counts.non_finite) == ((-30, 10), 8)
    assert np.abs(styled(display)[15, [14, 24, 34], :3] - 255 * np.array(RAMP)).max() <= 1
    assert sample_at(display, (24, 15)).level == pytest.approx(-10)
    assert sample_at(display, (47, 15)).non_finite
    display = show(with_layer(Field(values, limits=(-10, 30), placement=LETTERBOXED), (64, 32)))
    assert np.abs(styled(display)[15, 34, :3] - 255 * np.array(RAMP[1])).max() <= 1


@pytest.mark.parametrize(("channels", "bgr"), [(1, False), (3, False), (3, True), (4, False)])
def test_a_picture_is_shown_within_its_range(show, channels, bgr):
    levels = np.random.default_rng(0).integers(-20, 276, (channels, 7, 33))
    values = (levels / 127.5 - 1).astype(np.float32)
    values[0, 0, 0] = np.nan
    display = show(with_layer(Field(values, Form.PICTURE, (-1, 1), bgr), (33, 7)))
    rgb = np.broadcast_to(levels[:3], (3, 7, 33))[:: -1 if bgr else 1].transpose(1, 2, 0)
    assert np.array_equal(styled(display)[1:, :, :3], rgb[1:].clip(0, 255))
    assert sample_at(display, (5, 3)).rgb == tuple(rgb[3, 5].clip(0, 255))
    assert display.counts.non_finite == 1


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
