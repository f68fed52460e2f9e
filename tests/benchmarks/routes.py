"""Scores on the GPU to finished textures, by each route and by the peers.

    PYTHONPATH=tests/_dev:tests python tests/benchmarks/routes.py

Needs an NVIDIA GPU, PyTorch with CUDA, and OpenCV. Prints a Markdown table of medians in ms.
"""

import statistics
import time
from contextlib import closing

import numpy as np
import peers
from command_line import parser_for, picture_size

from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.cuda.stream import Stream
from maskscope.interop.frames.result import ModelOutput, Result, Scores
from maskscope.interop.gl.egl import EglContext
from maskscope.interop.profiling.meter import Meter
from maskscope.render.display import Display
from maskscope.render.gl_objects import RGBA8, Texture
from maskscope.render.palette import palette
from maskscope.render.style import Style
from support.device import to_device
from support.scores import result_of, smooth_scores

WARM_UP, RUNS, SECONDS = 10, 500, 3


def median_ms(context, frame, runs):
    times, deadline = [], time.perf_counter() + SECONDS
    while len(times) < WARM_UP + (runs if time.perf_counter() < deadline else min(runs, 20)):
        start = time.perf_counter()
        frame()
        context.enter().glFinish()
        times.append(time.perf_counter() - start)
    return statistics.median(times[WARM_UP:]) * 1e3


def time_peer(context, peer, host, runs):
    colours = np.insert(palette(host.scores.classes), 3, 255, axis=1)
    frame = peer(host.scores.values_chw, host.rgba, colours)
    with closing(Texture(context, RGBA8)) as texture:
        texture.reshape(host.picture.size)
        return median_ms(context, lambda: texture.write(frame()), runs)


def time_route(context, gpu, route, host, runs, style=None):
    meter = Meter()
    with (
        closing(Stream(gpu, Meter())) as stream,
        closing(Display(context, gpu, meter, route)) as display,
    ):
        scores = Scores(to_device(stream, host.scores.values_chw))
        result = Result(host.picture, to_device(stream, host.rgba), ModelOutput.of(scores))

        def frame():
            display.present(result)
            if style:
                display.draw(style)
            display.poll()
            meter.shown(result.record)

        return median_ms(context, frame, runs), meter.report()


def measure(context, gpu, size, classes, runs):
    host = result_of(smooth_scores(classes), size)
    torch_ms = time_peer(context, peers.pytorch, host, runs)
    ms, _ = time_route(context, gpu, "zero-copy", host, runs)
    # The peers' one texture is blended; here a shader blends afterwards.
    drawn_ms, report = time_route(context, gpu, "zero-copy", host, runs, Style())
    return {
        "NumPy and OpenCV": f"{time_peer(context, peers.numpy_opencv, host, runs):.1f}",
        "PyTorch": f"{torch_ms:.2f}",
        "copy route": f"{time_route(context, gpu, 'copy', host, runs)[0]:.2f}",
        "zero-copy route": f"{ms:.2f}",
        "times as fast as PyTorch": f"{torch_ms / ms:.1f}",
        "zero-copy route, overlay drawn": f"{drawn_ms:.2f}",
        **{f"of it, {name}": f"{spread.p50:.2f}" for name, (_, spread) in report.stages.items()},
        **{f"bytes, {kind}": f"{count:.0f}" for kind, count in report.bytes_per_frame.items()},
    }


if __name__ == "__main__":
    given = parser_for(__doc__, (), ("frames", "height")).parse_args()
    sizes = dict.fromkeys(picture_size(given, height) for height in (1080, 2160))
    cases = [(size, classes) for classes in (26, 150) for size in sizes]
    with closing(EglContext()) as context, closing(Gpu(context)) as gpu:
        columns = [measure(context, gpu, *case, given.frames or RUNS) for case in cases]
        print(f"| {gpu.name} |", *(f"{h}p, {classes} classes |" for (_, h), classes in cases))
        print("|---" * (len(cases) + 1) + "|")
        for row in columns[0]:
            print(f"| {row} |", *(f"{column[row]} |" for column in columns))
