from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from maskscope.app.media.demo import DemoSource
from maskscope.interop.frames.bitmap import Bitmap
from maskscope.interop.frames.result import Form, ModelOutput, Scores
from maskscope.interop.gl.borrowed import TEXTURE_UNITS
from maskscope.interop.profiling.meter import Meter
from maskscope.render.display import Display
from maskscope.render.style import Edges, Effect, Effects, Style, View
from support import composites
from support.composites import alpha_error, colour_error, cut_out, flicker
from support.scores import result_of

SIZE, REFINED = (640, 360), Edges(refine=True)


@pytest.fixture
def display(copy_display):
    return copy_display


@pytest.fixture(scope="module", params=composites.SHAPES)
def truth(request):
    back = np.asarray(Image.fromarray(DemoSource().picture(0).planes[0]).resize(SIZE))[..., :3]
    grain = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 90, back.shape), (2, 2, 0))
    return composites.composite(request.param, np.add((110, 70, 40), grain), back, cells=128)


def disc(radius=20):
    rows, columns = np.indices((96, 96))
    return result_of(np.float32([radius - np.hypot(rows - 47.5, columns - 47.5)]), (96, 96))


def test_refining_cuts_the_errors_of_alpha_and_colour(display, truth):
    rgb, alpha = cut_out(display, truth.result(), Edges())
    refined_rgb, refined = cut_out(display, truth.result(), REFINED)
    assert alpha_error(refined, truth) < 0.6 * alpha_error(alpha > 0.5, truth)
    assert colour_error(refined_rgb, truth) < 0.5 * colour_error(rgb, truth)
    assert np.array_equal(refined_rgb[refined == 1], rgb[refined == 1])


def test_a_still_edge_flickers_no_more_for_being_refined(display, truth):
    frames = [truth.result(noise=2, seed=n) for n in range(6)]
    plain, refined = ([cut_out(display, f, e)[1] for f in frames][2:] for e in (Edges(), REFINED))
    assert flicker(refined) <= flicker(plain)


def test_steadying_leaves_no_trail_and_a_redraw_changes_nothing(display, truth):
    moved = truth._replace(rgb=np.roll(truth.rgb, 40, 1), logits=np.roll(truth.logits, 8, 1))
    alone = cut_out(display, moved.result(seed=1), REFINED)[1]
    cut_out(display, truth.result(seed=0), REFINED)
    after, again = (cut_out(display, moved.result(seed=1), REFINED)[1] for _ in range(2))
    assert np.array_equal(after, again)
    assert 0 < np.abs(after - alone).max() < 0.125
    assert not after[ndimage.maximum_filter(alone, 31) == 0].any()


@pytest.mark.parametrize("kind", ["drawn", "matte"])
def test_drawn_masks_and_a_models_matte_are_refined_too(display, truth, kind):
    result = truth.result()
    coarse = cut_out(display, result, Edges())[1] > 0.5
    layer = Scores(np.float32([truth.logits + 0.5]), probabilities=True, form=Form.MATTE)
    if kind == "drawn":
        layer = Scores(np.float32([[[0]], [[-9]]]), ids=(0, 7), drawn={1: Bitmap.of(coarse)})
    result.output = ModelOutput.of(layer)
    refined = cut_out(display, result, REFINED)[1]
    assert alpha_error(refined, truth) < 0.75 * alpha_error(coarse, truth)


@pytest.mark.parametrize("pixels", [-9, -2, -1, 1, 2, 3, 15])
def test_growing_moves_the_edge_by_that_much_in_every_direction(display, pixels):
    grown = cut_out(display, disc(), Edges(grow=pixels))[1] > 0.5
    slack = 0.8 + 0.08 * abs(pixels)  # an octagon is no circle
    inner, outer = (disc(20 + pixels + more).scores.values_chw[0] > 0 for more in (-slack, slack))
    assert grown[inner].all()
    assert not grown[~outer].any()


def test_feathering_spreads_the_edge_over_that_many_pixels_each_way(display):
    row = cut_out(display, disc(), Edges(feather=8))[1][48, 48:]
    assert row[19:21].mean() == pytest.approx(0.5, abs=0.06)
    assert row[11] > 0.95 > row[14]
    assert row[25] > 0.05 > row[28]


def test_the_matte_and_a_background_show_the_cut_out(display, truth):
    style = Style(View.MATTE, edges=Edges(True, 1.5, 1), background=(0, 255, 0))
    rgb, alpha = cut_out(display, truth.result(), style.edges)
    display.draw(style)
    assert np.array_equal(display.read()[..., 0] / 255, alpha)
    display.draw(replace(style, view=View.PICTURE))
    expected = rgb * alpha[..., None] + np.multiply.outer(1 - alpha, style.background)
    assert np.abs(display.read()[..., :3] - expected).max() <= 1.5


@pytest.mark.parametrize("view", [View.OVERLAY, View.BLUR])
def test_the_library_restores_every_texture_unit_that_is_used(context, display, view):
    display.present(disc())
    display.draw(Style(view, edges=REFINED, background=(0, 0, 0)))
    gl = context.enter()
    assert gl.glGetIntegerv(gl.GL_ACTIVE_TEXTURE) - gl.GL_TEXTURE0 < TEXTURE_UNITS


@pytest.mark.gpu
def test_both_routes_give_the_same_edges_and_effects(gpu, context, truth):
    effects, pictures = Effects(((None, Effect.BLUR),)), []
    styles = Style(View.CUTOUT, edges=Edges(True, 2, 1)), Style(View.PICTURE, effects=effects)
    for route in ("copy", "zero-copy"):
        with closing(Display(context, gpu, Meter(), route)) as display:
            display.present(truth.result())
            pictures.append([(display.draw(style), display.read())[1] for style in styles])
    assert np.array_equal(*pictures)


@pytest.mark.parametrize("view", View)
def test_nvidias_driver_computes_what_it_would_draw(gpu, context, truth, view, monkeypatch):
    style, pictures = Style(view, edges=Edges(True, 2, 1), effects=Effects(((0, Effect.BLUR),))), []
    assert context.prefers_compute
    for prefers_compute in (True, False):
        monkeypatch.setattr(context, "prefers_compute", prefers_compute)
        with closing(Display(context, gpu, Meter(), "zero-copy")) as display:
            display.present(truth.result())
            display.draw(style)
            rgba = display.read()
            pictures.append(rgba * (rgba[..., 3:] / 255))
    apart = np.abs(np.subtract(*pictures))
    assert np.percentile(apart, 99.9) <= 2
    assert apart.mean() < 0.3
