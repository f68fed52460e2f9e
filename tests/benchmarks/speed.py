"""maskscope beside its peers, from a 1080p H.264 file to the drawn frame. Prints Markdown.

    PYTHONPATH=tests/_dev:tests python tests/benchmarks/speed.py WEIGHTS DATA [PART...]

WEIGHTS is the folder of SAM 2.1 tiny. DATA holds videos/dog.mp4, videos/highway.mp4 and
models/twinlitenet.onnx. All parts but `cpu` need an NVIDIA GPU, PyTorch with CUDA, and OpenCV.
"""

import json
import multiprocessing
import sys
import tempfile
import time
import timeit
from collections import Counter
from contextlib import closing, nullcontext
from fractions import Fraction
from functools import cache
from itertools import islice
from pathlib import Path
from unittest import mock

import av
import numpy as np
import trackers

from maskscope.app.commands import bench
from maskscope.app.commands.headless import open_headless
from maskscope.app.options.common import Options
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.profiling.timers import GpuTimer
from support.running import maskscope

WEIGHTS, DATA = map(Path, sys.argv[1:3])
ROAD = DATA / "models" / "twinlitenet.onnx"
ON_GPU = {"backend": "cuda", "display": "zero-copy", "decoder": "gpu"}
BOXES = [(690, 570, 1055, 825), (340, 320, 700, 835)]  # the dog and the woman, then the background
BOXES += [(60 + 300 * n, 40, 310 + 300 * n, 310) for n in range(6)]
CLIP_FRAMES, PEER_FRAMES, COMPILE_LIMIT_S = 1200, 40, 300


@cache
def clip(name):
    """The video enlarged, and played to and fro at 60 FPS."""
    path = Path(tempfile.gettempdir(), f"maskscope-{name}-1080p60.mp4")
    if path.exists():
        return path
    with av.open(DATA / "videos" / f"{name}.mp4") as source:
        frames = [frame.reformat(1920, 1080) for frame in islice(source.decode(video=0), 150)]
    frames += frames[-2:0:-1]
    with av.open(partial := path.with_suffix(".partial"), "w", "mp4") as target:
        stream = target.add_stream("libx264", 60, {"preset": "veryfast"}, width=1920, height=1080)
        for index in range(CLIP_FRAMES):
            frame = frames[index % len(frames)]
            frame.pts, frame.time_base, frame.pict_type = index, Fraction(1, 60), 0
            target.mux(stream.encode(frame))
        target.mux(stream.encode())
    return partial.replace(path)


def first_frames(count):
    with av.open(clip("dog")) as source:
        return [frame.to_ndarray(format="rgba") for frame in islice(source.decode(video=0), count)]


def sam(objects, size):
    boxes = [",".join(map(str, (*box, n))) for n, box in enumerate(BOXES[:objects], 1)]
    return {"source": str(clip("dog")), "model": str(WEIGHTS), "size": str(size), "box": boxes}


def road():
    return {"source": str(clip("highway")), "model": str(ROAD)}


def ours(source, box=(), **options):
    words = [f"--{name}={value}" for name, value in options.items()]
    done = maskscope("bench", source, "--json", *words, *(f"--box={text}" for text in box))
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)
    stages = (f"{n} {s['p50']:.2f} ({s['cpu']['p50']:.2f})" for n, s in figures["stages"].items())
    print(f"{figures['fps']:.1f} FPS; p50 in ms (of the CPU):", *stages, file=sys.stderr)
    return figures


def row(work, fps, peer, peer_fps):
    print(
        f"| {work} | **{fps:.3g}** | {peer} | {peer_fps:.3g} | {fps / peer_fps:.3g} |",
        flush=True,
    )


def table():
    print("| work | FPS | peer | its FPS | times as fast |\n|---|---|---|---|---|")
    for objects, size in ((1, 1024), (8, 1024), (1, 512)):
        figures = ours(**sam(objects, size), **ON_GPU)
        peer = trackers.transformers_sam(
            WEIGHTS, first_frames(PEER_FRAMES), BOXES[:objects], size, "cuda"
        )
        work = f"SAM 2.1 tiny at {size}, {objects} object{'s' * (objects > 1)}"
        row(work, figures["fps"], "transformers, bfloat16", peer)
    peer = trackers.plain_loop(ROAD, clip("highway"), 100)
    row("`twinlitenet`", ours(**road(), **ON_GPU)["fps"], "OpenCV, ONNX Runtime, NumPy", peer)


def latency():
    figures = ours(**sam(1, 1024), **ON_GPU, pace="every-frame", frames=600)
    p50, p99 = figures["latency_ms"].values()
    print(f"At {figures['fps']:.0f} FPS, arrival to drawn: p50 {p50:.1f} ms, p99 {p99:.1f} ms")


def others():
    """What each choice is worth."""
    for change in ({"decoder": "cpu"}, {"display": "copy"}, {"precision": "float32"}):
        fps = ours(**sam(1, 1024), **ON_GPU | change, frames=300)["fps"]
        print(f"One object at 1024 with {change}: {fps:.0f} FPS")


def _compiled():
    began, frames = time.perf_counter(), first_frames(PEER_FRAMES)
    fps = trackers.transformers_sam(WEIGHTS, frames, BOXES[:1], 1024, "cuda", compiled=True)
    print(f"transformers with torch.compile: {fps:.3g} FPS, in {time.perf_counter() - began:.0f} s")


def compiled():
    process = multiprocessing.get_context("spawn").Process(target=_compiled)
    process.start()
    process.join(COMPILE_LIMIT_S)
    if process.is_alive():
        process.kill()
        print(f"transformers had not compiled after {COMPILE_LIMIT_S} s")


def copies():
    """Every copy between host and GPU in 200 frames, as CUPTI sees them."""
    from torch import profiler

    for options in (sam(1, 1024), road()):
        settings = Options(**options, **ON_GPU).settings()
        with (
            open_headless(settings, drawing=True) as headless,
            tempfile.TemporaryDirectory() as folder,
        ):
            bench.play(headless, 1)
            with profiler.profile(activities=[profiler.ProfilerActivity.CUDA]) as profile:
                bench.play(headless, 200)
            profile.export_chrome_trace(trace := f"{folder}/trace.json")
            events = json.loads(Path(trace).read_text())["traceEvents"]
        moved = (e for e in events if e.get("cat") == "gpu_memcpy")
        counts = Counter((e["name"].split()[1], e["args"]["bytes"]) for e in moved)
        print(Path(options["model"]).name, "copies, by kind and bytes:", sorted(counts.items()))


def overhead():
    """With and without timing its stages, in turn."""
    for options in (sam(1, 512), road()):
        rates = {True: [], False: []}
        with open_headless(Options(**options, **ON_GPU).settings(), drawing=True) as headless:
            bench.play(headless, 50)
            for is_timed in (True, False) * 6:
                untimed = {"stage": lambda *_: nullcontext()}
                with (
                    mock.patch.multiple(Meter, **{"stage": Meter.stage} if is_timed else untimed),
                    mock.patch.multiple(
                        GpuTimer, **{"stage": GpuTimer.stage} if is_timed else untimed
                    ),
                ):
                    headless.meter.reset()
                    bench.play(headless, 400)
                rates[is_timed].append(1000 / np.mean(headless.meter.report().frame_times_ms[20:]))
        timed, untimed = (np.median(rates[key]) for key in (True, False))
        print(f"{Path(options['model']).name}: {timed:.0f} FPS timed, {untimed:.0f} FPS untimed")


def cpu():
    """Both with a full bank. Ours also decodes and draws."""
    frames = trackers.FILLING + 7
    for size in (1024, 512):
        options = sam(1, size) | {"backend": "cpu", "display": "copy"}
        with open_headless(Options(**options).settings(), drawing=True) as headless:
            bench.play(headless, frames)
            fps = 1000 / np.median(headless.meter.report().frame_times_ms[trackers.FILLING :])
        peer = trackers.transformers_sam(WEIGHTS, first_frames(frames), BOXES[:1], size, "cpu")
        row(f"on the CPU at {size}, 1 object", fps, "transformers, float32", peer)


if __name__ == "__main__":
    parts = sys.argv[3:] or ("table", "latency", "others", "copies", "overhead", "compiled")
    if parts != ["cpu"]:
        with closing(Gpu()) as gpu:  # before PyTorch, which would set other flags than FFmpeg needs
            print(gpu.name, end="; ")
    host = min(timeit.repeat("sum(range(10000))", number=100)) * 1e4
    print(f"the host sums 10,000 numbers in {host:.0f} µs; `speed.py {' '.join(parts)}`\n")
    for part in parts:
        globals()[part]()
