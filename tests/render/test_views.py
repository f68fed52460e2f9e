import numpy as np
import pytest
from PIL import Image

from maskscope.app.media.demo import DemoSource
from maskscope.app.runtime.engine import HostEngine
from maskscope.interop.frames.picture import Picture
from maskscope.interop.profiling.meter import Meter
from maskscope.models.onnx.spec import OnnxSpec
from maskscope.render.palette import palette
from maskscope.render.style import Style, View, default_hidden
from support import screenshots
from support.scores import result_of


@pytest.fixture(scope="module")
def scene(balloons):
    small = Image.fromarray(DemoSource().picture(0).planes[0]).reduce(2)
    return HostEngine(OnnxSpec(balloons), Meter()).process(Picture((np.asarray(small),)))


@pytest.fixture
def halves():
    """Class 0 on the left, class 1 on the right."""
    return result_of(np.array([[[-1, 1]]], np.float32), (40, 20))


@pytest.mark.parametrize("view", View)
def test_each_view_matches_its_reference(match_reference, draw, scene, view):
    match_reference(f"view-{view}", draw(scene, Style(view)))


def test_the_overlay_blends_by_opacity_and_spares_hidden_classes(draw, halves):
    styled = draw(halves, Style(opacity=0.25))
    assert np.array_equal(styled[:, :20], halves.rgba[:, :20])
    blend = 0.75 * halves.rgba[:, 22:, :3] + 0.25 * palette(2)[1]
    assert np.abs(styled[:, 22:, :3] - blend).max() <= 1


def test_the_cut_out_keeps_what_is_shown(draw, halves):
    styled = draw(halves, Style(View.CUTOUT, hidden=frozenset({1})))
    assert np.array_equal(styled[:, :19], halves.rgba[:, :19])
    assert not styled[:, 21:, 3].any()


@pytest.mark.parametrize("view", View)
def test_non_finite_scores_are_striped_in_every_view(draw, view):
    styled = draw(result_of(np.full((2, 1, 1), np.nan, np.float32), (16, 16)), Style(view))
    assert set(map(tuple, styled.reshape(-1, 4))) == {(255, 0, 255, 255), (0, 0, 0, 255)}


@pytest.mark.parametrize("view", View)
def test_without_a_model_every_view_is_the_plain_picture(draw, view):
    result = result_of(None, (31, 17))
    assert np.array_equal(draw(result, Style(view)), result.rgba)


def test_class_0_is_hidden_unless_it_is_named_as_a_thing():
    assert default_hidden(()) == default_hidden(("__background__", "cat")) == {0}
    assert default_hidden(("road", "car")) == set()


def test_a_class_keeps_its_own_colour():
    assert np.array_equal(palette(1000)[:21], palette(21))
    assert len(np.unique(palette(256), axis=0)) == 256


def test_the_comparison_fails_on_one_pixel_or_no_reference_and_shows_why(tmp_path):
    rgba, folders = np.full((4, 4, 4), 100, np.uint8), (tmp_path, tmp_path / "failures")
    with pytest.raises(AssertionError, match="no reference"):
        screenshots.compare("a", rgba, False, *folders)
    screenshots.compare("a", rgba, True, *folders)
    rgba[1, 2, 0] += 3
    with pytest.raises(AssertionError, match="differs in 1 pixels"):
        screenshots.compare("a", rgba, False, *folders)
    assert {file.name for file in folders[1].iterdir()} == {"a.png", "a-difference.png"}
