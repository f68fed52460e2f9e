"""Draws the looping demo scene: balloons that drift past each other over a mountain range."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from maskscope.app.media.source import Source
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.picture import Picture

WIDTH, HEIGHT = 1280, 720
_RATE, _LENGTH = 30.0, 480


@dataclass(frozen=True)
class _Balloon:
    colours: tuple[str, str]
    radius: int
    centre: tuple[int, int]
    swing: tuple[int, int]
    turns: tuple[int, int]  # whole numbers, so that the last frame leads into the first
    phase: float


# From far to near.
_BALLOONS = (
    _Balloon(("1f9d63", "6fd695"), 48, (700, 190), (430, 45), (1, 3), 1.0),
    _Balloon(("8a3fd1", "bd82f2"), 66, (600, 250), (400, 70), (1, 2), 4.3),
    _Balloon(("f0b000", "ffdd3c"), 88, (700, 300), (360, 60), (2, 3), 2.55),
    _Balloon(("d2232f", "ff5f55"), 118, (620, 330), (390, 55), (1, 2), 5.9),
)


def _rgb(code: str) -> HostArray:
    return np.array(list(bytes.fromhex(code)), np.float32)


def _mix(a: HostArray, b: HostArray, share: HostArray) -> HostArray:
    mixed: HostArray = a + (b - a) * share.clip(0, 1)[..., None]
    return mixed


def _landscape() -> Image.Image:
    y, x = np.ogrid[:HEIGHT, :WIDTH]
    y, x = y.astype(np.float32), x.astype(np.float32)
    sky = _mix(_mix(_rgb("2a5fa3"), _rgb("8fbbdf"), y / 330), _rgb("fbe4cf"), (y - 250) / 260)
    sun = np.hypot(x - 1010, y - 440)
    scene = _mix(sky, _rgb("fff3dc"), np.exp(-sun / 150) * 0.9)
    scene = _mix(scene, _rgb("fffdf6"), (38 - sun) / 4)
    for n, code in enumerate(("a9b9d2", "7f9aba", "56789c", "365673", "1e364b")):
        waves = sum(
            np.abs(np.sin(x * 0.0037 * 1.93**k + 2.1 * n + 1.3 * k * (n + 1))) / 2.05**k
            for k in range(6)
        )
        ridge = 410 + 50 * n + (58 + 4 * n) * np.asarray(waves)
        haze = _mix(_rgb(code), _rgb("dfe0e6"), (y - ridge) / (420 + 160 * n))
        scene = _mix(scene, haze, y - ridge + 0.5)
    return Image.fromarray((scene + 0.5).astype(np.uint8)).convert("RGBA")


def _sprite(balloon: _Balloon) -> Image.Image:
    """Draws a balloon at twice its size, and scales it down.

    Coordinates are in units of its radius, from the centre of its envelope.
    """
    fine = 2 * balloon.radius
    y, x = np.meshgrid(
        np.linspace(-1.05, 1.95, 3 * fine), np.linspace(-1.05, 1.05, 2 * fine), indexing="ij"
    )
    # A sphere, which from 35 degrees below its equator runs on as a cone.
    sine, cosine = math.sin(0.61), math.cos(0.61)
    half_width = np.where(y < sine, np.sqrt((1 - y * y).clip(1e-6)), (1 - y * sine) / cosine)
    across = (x / half_width.clip(1e-3)).clip(-1, 1)
    gore = np.arcsin(across) * 9 / math.pi + 0.5
    cloth = _mix(_rgb(balloon.colours[0]), _rgb(balloon.colours[1]), np.floor(gore) % 2)
    light = 0.74 + 0.16 * across + 0.16 * np.sqrt(1 - across**2) - 0.08 * y
    light *= 0.9 + 0.1 * np.abs(np.sin(gore * math.pi)) ** 0.5
    gloss = 0.28 * np.exp(-((x - 0.42) ** 2 + (y + 0.42) ** 2) / 0.12)
    colour = _mix(cloth * light[..., None], _rgb("ffffff"), gloss)

    envelope = (np.abs(x) < half_width) & (y > -1) & (y < 1.42)
    colour[y > 1.3] *= 0.6
    ropes = (y >= 1.42) & (y < 1.66) & (np.abs(np.abs(x) - 0.2 + 0.36 * (y - 1.42)) < 0.011)
    basket = (y >= 1.65) & (y < 1.87) & (np.abs(x) < 0.14 - 0.1 * (y - 1.65))
    colour[ropes] = _rgb("3a302c")
    colour[basket] = (_rgb("7a5636") * (1 + 1.6 * x - 0.2 * (y > 1.7))[..., None])[basket]
    rgba = np.dstack([colour.clip(0, 255), 255 * (envelope | ropes | basket)])
    return Image.fromarray(rgba.astype(np.uint8)).reduce(2)


def _centre(balloon: _Balloon, index: int) -> tuple[int, int]:
    angle = 2 * math.pi * index / _LENGTH
    x, y = (
        round(middle + swing * math.sin(turns * angle + balloon.phase))
        for middle, swing, turns in zip(balloon.centre, balloon.swing, balloon.turns, strict=True)
    )
    return x, y


def nearest_balloon(index: int) -> tuple[int, int, int, int]:
    """Returns the bounding box of the front balloon, which is never hidden."""
    (x, y), radius = _centre(_BALLOONS[-1], index), _BALLOONS[-1].radius
    return x - radius, y - radius, x + radius, y + round(1.85 * radius)


class DemoSource(Source):
    def __init__(self) -> None:
        super().__init__("demo", _RATE)
        self._landscape = _landscape()
        self._sprites = [_sprite(balloon) for balloon in _BALLOONS]

    @property
    def length(self) -> int:
        return _LENGTH

    def picture(self, index: int) -> Picture | None:
        if index >= _LENGTH:
            return None
        scene = self._landscape.copy()
        for balloon, sprite in zip(_BALLOONS, self._sprites, strict=True):
            x, y = _centre(balloon, index)
            scene.alpha_composite(sprite, (x - balloon.radius, y - balloon.radius))
        return Picture((np.asarray(scene),), timestamp=index / _RATE, index=index)
