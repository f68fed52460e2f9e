"""Sources: a GL image as model input (`gl`, which needs an NVIDIA GPU), long files (`long`), and
folders of unreadable pictures (`unreadable`).

PYTHONPATH=tests/_dev:tests python tests/benchmarks/sources.py [PART...]
"""

import resource
import tempfile
import time
from contextlib import closing
from pathlib import Path

import av
import numpy as np
from command_line import parse, picture_size, run
from PIL import Image

from maskscope.app.media.opening import open_source
from maskscope.interop.cuda.buffers import DeviceBuffer
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.cuda.stream import Stream
from maskscope.interop.frames.gl_input import GlInput
from maskscope.interop.frames.rgba import DeviceConverter
from maskscope.interop.gl.egl import EglContext
from maskscope.interop.profiling.meter import Meter
from support.gl_images import KINDS, Scene
from support.videos import write_video

FRAMES = 2 * 60 * 60 * 25


def gl(given):
    """From a 1080p image in GL to RGBA that is ready in CUDA."""
    size = picture_size(given)
    with (
        closing(EglContext()) as context,
        closing(Gpu(context)) as gpu,
        closing(Stream(gpu, Meter())) as stream,
    ):
        converter, rgba = (
            DeviceConverter(stream),
            DeviceBuffer(stream).array((*size[::-1], 4), "u1"),
        )
        for kind in KINDS:
            scene = Scene(context.enter(), kind, size)
            scene.paint()
            for way, name in ((gpu, "direct"), (None, "through the host")):
                with closing(GlInput(context, scene.image, way, Meter(), flip=True)) as source:
                    times = []
                    for _ in range(given.frames or 30):
                        began = time.perf_counter()
                        converter.convert(source.picture(), rgba)
                        stream.finish()
                        times.append(time.perf_counter() - began)
                print(f"{kind}, {name}: {np.median(times) * 1e3:.2f} ms", flush=True)


def _repeated(clip, path, frames):
    """The clip's packets, over and over."""
    with av.open(str(clip)) as source, av.open(str(path), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        base = source.streams.video[0].time_base
        packets = [(bytes(p), p.pts, p.dts, p.is_keyframe) for p in source.demux() if p.size]
        for start in range(0, frames, len(packets)):
            shift = round(start / 25 / base)
            for data, pts, dts, is_key in packets:
                packet = av.Packet(data)
                packet.pts, packet.dts, packet.is_keyframe = pts + shift, dts + shift, is_key
                packet.time_base, packet.stream = base, stream
                target.mux(packet)
    return path


def _resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def long(given):
    frames = given.frames or FRAMES
    with tempfile.TemporaryDirectory() as folder:
        clip = write_video(
            Path(folder, "clip.mp4"), 250, picture_size(given, 180), options={"g": "50"}
        )
        for suffix in ("mp4", "mkv", "ts"):
            path = _repeated(clip, Path(folder, f"long.{suffix}"), frames)
            began = time.perf_counter()
            with closing(open_source(str(path))[0]) as source:
                opened = time.perf_counter()
                source.picture(frames - 1)
                print(f"{suffix}: opens in {(opened - began) * 1e3:.0f} ms,", end=" ")
                print(f"last frame {time.perf_counter() - opened:.2f} s later,", end=" ")
                for index in range(frames):
                    source.picture(index)
                    if index + 1 in (1000, frames):
                        print(f"{_resident_mib():.0f} MiB at frame {index + 1:,};", end=" ")
            print(flush=True)


def unreadable(given):
    """Plays folders in which only the first, or only the last, picture can be read."""
    for count in (n * (given.frames or 200) for n in (1, 2, 4)):
        print(f"{count} unreadable pictures:", end=" ")
        for place, number in (("after", 0), ("before", count)):
            with tempfile.TemporaryDirectory() as folder:
                for n in range(count + 1):
                    Path(folder, f"{n}.png").write_bytes(b"not a picture")
                Image.new("RGB", picture_size(given)).save(Path(folder, f"{number}.png"))
                began = time.perf_counter()
                with closing(open_source(folder)[0]) as source:
                    for index in range(source.length):
                        source.picture(index)
                print(f"{time.perf_counter() - began:.2f} s {place} a good one;", end=" ")
        print(flush=True)


PARTS = gl, long, unreadable

if __name__ == "__main__":
    run(parse(__doc__, PARTS, (), ("frames", "height")))
