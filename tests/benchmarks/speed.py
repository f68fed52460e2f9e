"""maskscope beside its peers, from a 1080p H.264 file to the drawn frame. Prints Markdown.

    PYTHONPATH=tests/_dev:tests python tests/benchmarks/speed.py WEIGHTS DATA [PART...]

WEIGHTS is the folder of SAM 2.1 tiny. DATA holds videos/dog.mp4, videos/highway.mp4 and
models/twinlitenet.onnx. All parts but `cpu` and `host` need an NVIDIA GPU, PyTorch with CUDA, and
OpenCV; `latency` and `overhead` also run with --backend cpu.
"""

import json
import multiprocessing
import sys
import tempfile
import time
import timeit
from collections import Counter
from contextlib import closing, nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from unittest import mock

import av
import clips
import numpy as np
import trackers
from command_line import parse, picture_size, run, where
from PIL import Image

from maskscope.app.commands import bench
from maskscope.app.commands.headless import open_headless
from maskscope.app.media.frames import to_picture
from maskscope.app.media.read_pattern import ReadPattern
from maskscope.app.options.common import Options
from maskscope.app.options.onnx import OnnxOptions
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.frames.picture import Orientation
from maskscope.interop.frames.rgba import quick_rgba
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.profiling.timers import GpuTimer
from maskscope.models.preprocessing.input_spec import IMAGENET, InputSpec, Layout
from maskscope.models.preprocessing.preprocess import preprocess
from maskscope.models.tracking.passes import Pass
from support.running import maskscope

OPTIONS = "frames", "size", "height", "backend"
BOXES = [(690, 570, 1055, 825), (340, 320, 700, 835)]  # the dog and the woman, then the background
BOXES += [(60 + 300 * n, 40, 310 + 300 * n, 310) for n in range(6)]
CORNERS = [(40 + 230 * (n % 8), 330 + 240 * (n // 8)) for n in range(24)]
BOXES += [(x, y, x + 200, y + 210) for x, y in CORNERS]
PEER_FRAMES, COMPILE_LIMIT_S = 40, 300


def first_frames(given, count):
    with av.open(clips.video(given, "dog")) as source:
        return [frame.to_ndarray(format="rgba") for frame in islice(source.decode(video=0), count)]


def boxes(given, objects):
    _, height = picture_size(given)
    return [tuple(at * height // 1080 for at in box) for box in BOXES[:objects]]


def sam_cases(given, *cases):
    """Pairs of a count of objects and an input size."""
    return dict.fromkeys((objects, given.size or size) for objects, size in cases)


def sam(given, objects, size):
    return sam_on(given, clips.video(given, "dog"), boxes(given, objects), size)


def sam_on(given, clip, boxes, size=1024):
    return {
        "source": str(clip),
        "model": str(given.weights),
        "size": str(given.size or size),
        "box": [",".join(map(str, (*box, n))) for n, box in enumerate(boxes, 1)],
    }


def road(given):
    model = given.data / "models" / "twinlitenet.onnx"
    return {"source": str(clips.video(given, "highway")), "model": str(model)}


def headless_for(size=None, **options):
    """In this process, from the options that `ours` takes."""
    return open_headless(Options(**options, onnx=OnnxOptions(size=size)).settings(), drawing=True)


def peer_sam(given, objects, size, device, frames=PEER_FRAMES, compiled=False):
    pictures, size = first_frames(given, given.frames or frames), given.size or size
    return trackers.transformers_sam(
        given.weights, pictures, boxes(given, objects), size, device, compiled
    )


def ours(source, box=(), **options):
    words = [f"--{k}" if value is True else f"--{k}={value}" for k, value in options.items()]
    done = maskscope("bench", source, "--json", *words, *(f"--box={text}" for text in box))
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)
    stages = (f"{n} {s['p50']:.2f} ({s['cpu']['p50']:.2f})" for n, s in figures["stages"].items())
    print(f"{figures['fps']:.1f} FPS; p50 in ms (of the CPU):", *stages, file=sys.stderr)
    return figures


def row(work, fps, peer, peer_fps):
    print(
        f"| {work} | **{fps:.3g}** | {peer} | {peer_fps:.3g} | {fps / peer_fps:.3g} |", flush=True
    )


def table(given):
    """With exact attention, which is the peer's."""
    print("| work | FPS | peer | its FPS | times as fast |\n|---|---|---|---|---|")
    for objects, size in sam_cases(given, (1, 1024), (8, 1024), (1, 512)):
        fps = ours(**sam(given, objects, size), **where(given), attention="exact")["fps"]
        peer = peer_sam(given, objects, size, given.backend)
        work = f"SAM 2.1 tiny at {size}, {objects} object{'s' * (objects > 1)}"
        row(work, fps, "transformers, bfloat16", peer.fps)
        row("the same", fps, f"its kernels alone, {peer.kernels_ms:.3g} ms", 1e3 / peer.kernels_ms)
    work = road(given)
    peer = trackers.plain_loop(work["model"], work["source"], given.frames or 100)
    row("`twinlitenet`", ours(**work, **where(given))["fps"], "OpenCV, ONNX Runtime, NumPy", peer)


def undrawn_rate(options, frames):
    with headless_for(**options, start=frames[0]) as headless:
        headless.checked.result()
        pipeline, began = headless.pipeline, time.perf_counter()
        how = {"annotations": headless.document.editor.annotations, "passes": [Pass(frames)]}
        pipeline.set_source(headless.source, headless.first, **how)
        return sum(1 for _ in pipeline.results()) / (time.perf_counter() - began)


def decoders(given):
    """What decoding ahead is worth where nothing is drawn, as in Track all."""
    frames = range(given.frames or clips.FRAMES)
    last = frames[-1] // clips.PERIOD * clips.PERIOD or frames[-1]  # which shows the first again
    dog = sam(given, 1, 1024) | where(given)
    print(f"one object forwards: {undrawn_rate(dog, frames[: last + 1]):.0f} FPS")
    for label, *work in (
        ("one object backwards", dog, frames[last::-1]),
        ("twinlitenet", road(given) | where(given), frames),
    ):
        with mock.patch.object(ReadPattern, "decoders_ahead", return_value=0):
            alone = undrawn_rate(*work)
        print(f"{label}: {undrawn_rate(*work):.0f} FPS, and {alone:.0f} FPS with one decoder")


def latency(given):
    work = sam(given, 1, 1024) | where(given)
    figures = ours(**work, pace="every-frame", frames=given.frames or 600)
    p50, p99 = figures["latency_ms"].values()
    print(f"At {figures['fps']:.0f} FPS, arrival to drawn: p50 {p50:.1f} ms, p99 {p99:.1f} ms")


def others(given):
    """What each choice is worth."""
    work = sam(given, 1, 1024) | where(given)
    for change in ({"decoder": "cpu"}, {"display": "copy"}, {"precision": "float32"}):
        fps = ours(**work | change, frames=given.frames or 300)["fps"]
        print(f"One object at {work['size']} with {change}: {fps:.0f} FPS")


def _compiled(given):
    began = time.perf_counter()
    fps = peer_sam(given, 1, 1024, given.backend, compiled=True).fps
    print(f"transformers with torch.compile: {fps:.3g} FPS, in {time.perf_counter() - began:.0f} s")


def compiled(given):
    process = multiprocessing.get_context("spawn").Process(target=_compiled, args=[given])
    process.start()
    process.join(COMPILE_LIMIT_S)
    if process.is_alive():
        process.kill()
        print(f"transformers had not compiled after {COMPILE_LIMIT_S} s")
    else:
        assert process.exitcode == 0


def copies(given):
    """Every copy between host and GPU in 200 frames, as CUPTI sees them."""
    from torch import profiler

    for options in (sam(given, 1, 1024), road(given)):
        with (
            headless_for(**options, **where(given)) as headless,
            tempfile.TemporaryDirectory() as folder,
        ):
            bench.play(headless, 1)
            with profiler.profile(activities=[profiler.ProfilerActivity.CUDA]) as profile:
                bench.play(headless, given.frames or 200)
            profile.export_chrome_trace(trace := f"{folder}/trace.json")
            events = json.loads(Path(trace).read_text())["traceEvents"]
        moved = (e for e in events if e.get("cat") == "gpu_memcpy")
        counts = Counter((e["name"].split()[1], e["args"]["bytes"]) for e in moved)
        print(Path(options["model"]).name, "copies, by kind and bytes:", sorted(counts.items()))


def overhead(given):
    """With and without timing its stages, in turn."""
    frames = given.frames or 400
    warm_up = min(20, frames - 2)
    for options in (sam(given, 1, 512), road(given)):
        rates = {True: [], False: []}
        with headless_for(**options, **where(given)) as headless:
            bench.play(headless, given.frames or 50)
            for is_timed in (True, False) * 6:
                untimed = {"stage": lambda *_: nullcontext()}
                with (
                    mock.patch.multiple(Meter, **{"stage": Meter.stage} if is_timed else untimed),
                    mock.patch.multiple(
                        GpuTimer, **{"stage": GpuTimer.stage} if is_timed else untimed
                    ),
                ):
                    headless.meter.reset()
                    bench.play(headless, frames)
                rates[is_timed].append(
                    1000 / np.mean(headless.meter.report().frame_times_ms[warm_up:])
                )
        timed, untimed = (np.median(rates[key]) for key in (True, False))
        print(f"{Path(options['model']).name}: {timed:.0f} FPS timed, {untimed:.0f} FPS untimed")


def cpu(given):
    """Both with a full bank. Ours also decodes and draws."""
    frames = given.frames or trackers.FILLING + 7
    for _, size in sam_cases(given, (1, 1024), (1, 512)):
        with headless_for(
            **sam(given, 1, size), backend="cpu", display="copy", attention="exact"
        ) as headless:
            bench.play(headless, frames)
            fps = 1000 / np.median(
                headless.meter.report().frame_times_ms[trackers.warm_up(frames) :]
            )
        peer = peer_sam(given, 1, size, "cpu", frames)
        row(f"on the CPU at {size}, 1 object", fps, "transformers, float32", peer.fps)


def _our_input(frame, size):
    spec = InputSpec("x", Layout.NCHW, size, np.dtype(np.float32))
    return preprocess(quick_rgba(to_picture(frame, Orientation(), None)), spec, IMAGENET)


def _peer_bytes(frame, size):
    image = Image.fromarray(frame.to_ndarray(format="rgb24"))
    return np.asarray(image.resize(size, Image.Resampling.BILINEAR))


def _peer_input(frame, size):
    planes = _peer_bytes(frame, size).transpose(2, 0, 1).astype(np.float32, order="C")
    mean, std = np.float32([IMAGENET.mean, IMAGENET.std])[..., None, None]
    planes -= 255 * mean
    planes /= 255 * std
    return planes[None]


def host(given):
    """From a decoded frame to the model's input. The three take turns, and medians count."""
    with av.open(clips.video(given, "highway")) as source:
        frames = list(islice(source.decode(video=0), given.frames or 60))
    print("| input | ours | PyAV and Pillow | ratio | without normalising | ratio |")
    print("|---" * 6 + "|")
    for size in [(given.size,) * 2] if given.size else [(640, 360), (512, 512), (1024, 1024)]:
        ways = _our_input, _peer_input, _peer_bytes
        seconds = [[timeit.timeit(partial(way, f, size), number=1) for way in ways] for f in frames]
        own, *peers = np.median(seconds, axis=0) * 1e3
        cells = (f"{peer:.1f} ms | {own / peer:.2f}" for peer in peers)
        print(f"| {size[0]}×{size[1]} | **{own:.1f} ms** |", " | ".join(cells), "|")


PARTS = table, decoders, latency, others, copies, overhead, compiled, host, cpu

if __name__ == "__main__":
    given = parse(__doc__, PARTS, ("weights", "data"), OPTIONS, usual=PARTS[:-1])
    if not {host, cpu}.issuperset(given.parts) and given.backend == "cuda":
        with closing(Gpu()) as gpu:  # before PyTorch, which would set other flags than FFmpeg needs
            print(gpu.name, end="; ")
    micros = min(timeit.repeat("sum(range(10000))", number=100)) * 1e4
    names = " ".join(part.__name__ for part in given.parts)
    print(f"the host sums 10,000 numbers in {micros:.0f} µs; `speed.py {names}`\n")
    run(given)
