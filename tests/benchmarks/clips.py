"""Makes the benchmarks' H.264 clips, at 60 FPS, and keeps them in the temporary folder."""

import colorsys
import tempfile
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np
from command_line import picture_size
from PIL import ImageDraw

FRAMES, IMAGES = 1200, 150
PERIOD = 2 * IMAGES - 2  # frames, after which a clip is back at its first image
DISC_COLUMNS, DISC_ROWS, DISC_FRAMES = 16, 8, 120


def _clip(given, name, make_images):
    """Plays the images to and fro, at the benchmark's size."""
    (width, height), count = picture_size(given), given.frames or FRAMES
    path = Path(tempfile.gettempdir(), f"maskscope-{name}-{height}p60-{count}.mp4")
    if path.exists():
        return path
    frames = [
        frame.reformat(width, height, "yuv420p")
        for frame in islice(make_images(), min(count, IMAGES))
    ]
    with av.open(unfinished := path.with_suffix(".partial"), "w", "mp4") as target:
        stream = target.add_stream(
            "libx264", 60, {"preset": "veryfast"}, width=width, height=height
        )
        for index, frame in zip(range(count), cycle(frames + frames[-2:0:-1])):
            frame.pts, frame.time_base, frame.pict_type = index, Fraction(1, 60), 0
            target.mux(stream.encode(frame))
        target.mux(stream.encode())
    return unfinished.replace(path)


def _decoded(path):
    with av.open(path) as source:
        yield from source.decode(video=0)


def video(given, name):
    return _clip(given, name, lambda: _decoded(given.data / "videos" / f"{name}.mp4"))


def sequence(given, name):
    return _clip(given, name, lambda: _decoded(given.data / "tracking" / name / "video.mp4"))


def disc_boxes(size, frame=0):
    """Each disc circles in a cell of its own."""
    cell = np.divide(size, (DISC_COLUMNS, DISC_ROWS))
    for number in range(DISC_COLUMNS * DISC_ROWS):
        angle = number + 2 * np.pi * frame / DISC_FRAMES
        place = np.array(divmod(number, DISC_COLUMNS)[::-1]) + 0.5
        centre = cell * (place + 0.15 * np.array([np.cos(angle), np.sin(angle)]))
        radius = cell.min() * (0.2 + 0.02 * (number % 5))
        yield tuple(np.r_[centre - radius, centre + radius].round().astype(int).tolist())


def discs(given):
    """128 small discs, of which neighbours differ in colour, over the first frame of the road."""
    size = picture_size(given)

    def draw():
        road = next(_decoded(given.data / "videos" / "highway.mp4")).to_image().resize(size)
        for frame in range(DISC_FRAMES):
            pen = ImageDraw.Draw(image := road.copy())
            for number, box in enumerate(disc_boxes(size, frame)):
                colour = colorsys.hsv_to_rgb(number * 0.618 % 1, 0.9, 255 - number % 3 * 50)
                pen.ellipse(box, tuple(map(int, colour)))
            yield av.VideoFrame.from_image(image)

    return _clip(given, "discs", draw)
