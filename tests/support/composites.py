"""Pictures whose alpha and foreground are known, with the coarse mask that a model would give."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import ModelOutput, Result, Scores
from maskscope.render.style import Style, View

SHAPES = "hair", "motion"
_FINE = 3  # strokes are drawn this much larger


class Composite(NamedTuple):
    rgb: np.ndarray
    alpha: np.ndarray
    front: np.ndarray
    logits: np.ndarray

    def result(self, noise=0, seed=0):
        """`noise` is the sensor's, in levels. The mask jitters a little with it."""
        random = np.random.default_rng(seed)
        rgb = (self.rgb + noise * random.standard_normal(self.rgb.shape)).round().clip(0, 255)
        rgba = np.dstack([rgb, np.full_like(self.alpha, 255)]).astype(np.uint8)
        logits = self.logits + 0.002 * noise * random.standard_normal(self.logits.shape)
        scores = Scores(logits[None].astype(np.float32))
        return Result(Picture((rgba,), index=seed), rgba, ModelOutput.of(scores))


def _alpha(shape, size, random):
    canvas = Image.new("L", (_FINE * size[0], _FINE * size[1]))
    pen, centre, radius = ImageDraw.Draw(canvas), np.divide(canvas.size, 2), 0.3 * canvas.size[1]
    turn = np.linspace(0, 2 * np.pi, 400)
    reach = radius * (1 + 0.15 * np.sin(3 * turn + random.uniform(0, 6)) + 0.03 * np.sin(17 * turn))
    outwards = np.column_stack([np.cos(turn), np.sin(turn)])
    outline = centre + outwards * reach[:, None]
    pen.polygon(outline.ravel().tolist(), 255)
    for root, heading in zip(outline, outwards, strict=True) if shape == "hair" else ():
        steps = heading + random.normal(0, 0.4, (6, 2)).cumsum(axis=0)
        strand = root + steps.cumsum(axis=0) * radius * random.uniform(0.002, 0.012)
        pen.line([*root, *strand.ravel()], 255, max(round(radius / 250), 1))
    alpha = np.asarray(canvas.reduce(_FINE)) / 255
    return ndimage.uniform_filter1d(alpha, size[0] // 60, axis=1) if shape == "motion" else alpha


def composite(shape, front, back, cells, seed=0):
    """Lays one RGB picture over another. The mask has `cells` along each side."""
    alpha = _alpha(shape, back.shape[1::-1], np.random.default_rng(seed))
    rgb = front * alpha[..., None] + back * (1 - alpha[..., None])
    coarse = Image.fromarray(alpha.astype(np.float32)).resize((cells, cells), Image.Resampling.BOX)
    return Composite(rgb, alpha, front, ndimage.gaussian_filter(np.asarray(coarse), 1) - 0.5)


def cut_out(display, result, edges):
    """RGB in levels, and alpha from 0 to 1."""
    display.present(result)
    display.draw(Style(View.CUTOUT, edges=edges))
    rgba = display.read()
    return rgba[..., :3].astype(float), rgba[..., 3] / 255


def alpha_error(alpha, truth):
    return np.abs(alpha - truth.alpha).sum()


def colour_error(rgb, truth):
    """The mean over half-transparent pixels, in levels."""
    return np.abs(rgb - truth.front)[(truth.alpha > 0.1) & (truth.alpha < 0.9)].mean()


def flicker(alphas):
    return np.abs(np.diff(alphas, axis=0)).mean()
