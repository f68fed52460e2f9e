from dataclasses import replace

import numpy as np
import pytest

from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import Field, Form, ModelOutput, NoLayer, Result, Scores
from maskscope.render.effect_cover import BRIDGED_FRAMES
from maskscope.render.style import BesideView, Effect, Effects, Style, View

HEIGHT, WIDTH = 403, 701  # no multiple of a cell or of a block
NOISE = np.random.default_rng(0).integers(1, 256, (HEIGHT, WIDTH, 4), np.uint8)
NOISE[..., 3] = 255
LEFT, RIGHT = np.s_[100:200, 100:200], np.s_[100:200, 450:550]


def hiding(*by_subject, **amounts):
    return Style(View.PICTURE, effects=Effects(by_subject, **amounts))


FILLED = hiding((None, Effect.FILL))


def labelled(places, rgba=NOISE, frame=0):
    labels = np.zeros((1, HEIGHT, WIDTH), np.float32)
    for label, place in places.items():
        labels[0][place] = label
    layer = Scores(labels, names=("background", "Face", "plate"), form=Form.LABELS, id_limit=3)
    return Result(Picture((rgba,), index=frame), rgba, ModelOutput.of(layer))


def without_layer(reason, frame=0):
    return Result(Picture((NOISE,), index=frame), NOISE, ModelOutput(without_layer=reason))


def is_black(rgba):
    return ~rgba[..., :3].any(axis=-1)


def roughness(rgba):
    """Noise has about 85."""
    return np.abs(np.diff(rgba[..., :3].astype(int), axis=1)).mean()


def test_every_pixel_of_a_mask_is_covered_even_with_no_margin(draw):
    mask = np.random.default_rng(1).random((HEIGHT, WIDTH)) < 0.0005
    mask[[0, 0, -1, -1], [0, -1, 0, -1]] = mask[50, 20:300] = True
    styled = draw(labelled({1: mask}), hiding((None, Effect.FILL), margin=0))
    assert is_black(styled)[mask].all()
    assert (styled == NOISE).all(axis=-1).mean() > 0.9


@pytest.mark.parametrize("effect", [Effect.BLUR, Effect.PIXELATE])
@pytest.mark.parametrize("side", [24, 100, 360])
def test_a_pattern_of_six_squares_across_is_gone_at_any_size(draw, effect, side):
    place, rgba = np.s_[21 : 21 + side, 33 : 33 + side], np.full_like(NOISE, 128)
    squares = (np.indices((side, side)) * 6 // side).sum(axis=0) % 2
    rgba[place][..., :3] = 255 * squares[..., None]
    styled = draw(labelled({1: place}, rgba), hiding((None, effect)))[place][..., 0]
    assert abs(styled[squares == 1].mean() - styled[squares == 0].mean()) < 6


def test_strength_sets_the_blocks_and_the_margin_grows_with_the_object(draw):
    def blocks(strength):
        styled = draw(labelled({1: LEFT}), hiding((None, Effect.PIXELATE), strength=strength))
        return len(np.unique(styled[150, 100:200], axis=0))

    assert blocks(0) > 10 > blocks(0.5) > 2 >= blocks(1)
    row = is_black(draw(labelled({1: LEFT, 2: np.s_[140:160, 500:520]}), FILLED))[150]
    assert 120 <= row[:400].sum() <= 128
    assert 24 <= row[400:].sum() <= 32


def test_an_id_wins_over_a_name_and_that_over_all_whatever_is_shown(draw):
    result = labelled({1: LEFT, 2: RIGHT})
    styled = draw(result, replace(hiding((2, Effect.FILL)), hidden=frozenset({0, 2})))
    assert is_black(styled[RIGHT]).all()
    assert np.array_equal(styled[:, :400], NOISE[:, :400])
    styled = draw(result, hiding(("face", Effect.FILL), (None, Effect.BLUR)))
    assert is_black(styled[LEFT]).all()
    assert roughness(styled[RIGHT]) < 1 < styled[RIGHT].min()
    assert not is_black(draw(result, hiding((1, Effect.BLUR), ("face", Effect.FILL)))).any()


def test_for_another_model_only_names_and_the_background_keep_their_own_effects():
    given = Effects(((0, Effect.BLUR), ("face", Effect.BLUR), (2, Effect.FILL)))
    assert given.for_all().by_subject == (*given.by_subject[:2], (None, Effect.FILL))
    assert FILLED.effects.for_all() == FILLED.effects
    assert not Effects().for_all()


@pytest.mark.parametrize("view", View)
def test_no_view_shows_what_is_hidden(draw, view):
    style = replace(hiding((None, Effect.BLUR)), view=view)
    assert roughness(draw(labelled({1: LEFT}), style)[105:195, 105:195]) < 1


@pytest.mark.parametrize("beside", BesideView)
def test_a_second_models_picture_does_not_show_it_either(draw, beside):
    copy = Field(np.float32(NOISE[..., :3].transpose(2, 0, 1)), Form.PICTURE, (0, 255))
    output = replace(labelled({1: RIGHT}).output, beside=ModelOutput.of(copy))
    styled = draw(Result(Picture((NOISE,)), NOISE, output), replace(FILLED, beside=beside))
    assert roughness(styled[:, -WIDTH:][105:195, 455:545]) < 1


def test_a_lost_part_is_bridged_for_a_few_frames_and_a_moving_one_leaves_no_trail(draw):
    both = np.zeros((HEIGHT, WIDTH), bool)
    both[LEFT] = both[RIGHT] = True
    style = hiding((None, Effect.FILL), margin=0)
    draw(labelled({1: both}), style)
    for frame in range(1, BRIDGED_FRAMES + 2):
        moved = np.s_[100:200, 100 + 5 * frame : 200 + 5 * frame]
        black = is_black(draw(labelled({1: moved}, frame=frame), style))
        assert black[100:200, 450 : 550 + 4 * frame].all() == (frame <= BRIDGED_FRAMES)
        assert not black[:, : 92 + 5 * frame].any()
    assert not black[RIGHT].any()


@pytest.mark.parametrize("reason", [NoLayer.NOT_COMPUTED, NoLayer.NO_PROMPT])
def test_a_live_frame_without_masks_shows_nothing_that_they_would_hide(draw, reason):
    result, live = without_layer(reason), Style(View.PICTURE, is_live=True)
    assert np.array_equal(draw(result, FILLED), NOISE)
    assert is_black(draw(result, replace(FILLED, is_live=True))).all()
    assert roughness(draw(result, replace(hiding((1, Effect.BLUR), strength=0), is_live=True))) < 1
    assert roughness(draw(result, replace(live, view=View.BLUR))) < 1
    assert not draw(result, replace(live, view=View.CUTOUT))[..., 3].any()
    assert (draw(result, replace(live, background=(1, 2, 3))) == (1, 2, 3, 255)).all()


def test_where_a_detector_finds_nothing_all_is_background(draw):
    result = without_layer(NoLayer.NOTHING_FOUND)
    assert np.array_equal(draw(result, replace(FILLED, is_live=True)), NOISE)
    assert (draw(result, Style(background=(1, 2, 3))) == (1, 2, 3, 255)).all()


def test_a_live_picture_is_hidden_whole_while_an_expected_object_stays_lost(draw):
    style = replace(FILLED, is_live=True, expected=frozenset({1}))
    seen = [True, *[False] * (BRIDGED_FRAMES + 1), True]
    frames = (labelled({1: LEFT} if is_seen else {}, frame=n) for n, is_seen in enumerate(seen))
    is_hidden = [is_black(draw(frame, style)).all() for frame in frames]
    assert is_hidden == [*[False] * (BRIDGED_FRAMES + 1), True, False]
