"""Refined edges, effects, and sending a live picture.

    PYTHONPATH=tests/_dev:tests python tests/benchmarks/mattes.py WEIGHTS DATA [PART...]

WEIGHTS and DATA are as for attention.py. DATA also holds videos/dog.mp4 and
models/sinet_softmax.onnx. Needs an NVIDIA GPU, or --backend cpu.
"""

import signal
import subprocess
import tempfile
import time
from contextlib import closing
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import prompts
import speed
from command_line import parse, picture_size, run, where
from PIL import Image

from maskscope.interop.frames.rgba import to_rgba
from maskscope.interop.gl.egl import EglContext
from maskscope.interop.profiling.meter import Meter
from maskscope.render.display import Display
from maskscope.render.style import Edges
from support import composites, tracking
from support.running import COMMAND, environment, pixels, succeed
from support.servers import web_server
from support.videos import number_in, numbered

CELLS, NOISE, STILLS, SETTLING, CAMERA_FPS = 256, 2, 3, 4, 30


def edges(given):
    """Each sequence's first frame is cut into a shape, and laid over the next one's."""
    size, pictures, errors = picture_size(given), [], {shape: [] for shape in composites.SHAPES}
    for folder in sorted((given.data / "tracking").iterdir()):
        (first,) = tracking.read_all(next(folder.glob("[fv]*")), 1)
        pictures.append(np.asarray(Image.fromarray(to_rgba(first)[..., :3]).resize(size), float))
    with closing(EglContext()) as gl, closing(Display(gl, None, Meter(), "copy")) as display:
        for seed, (shape, pair) in enumerate(product(errors, pairwise(pictures))):
            truth = composites.composite(shape, *pair, CELLS, seed)
            (rgb, alpha), (refined_rgb, refined) = (
                composites.cut_out(display, truth.result(), Edges(is_on)) for is_on in (False, True)
            )
            alphas = (composites.alpha_error(each, truth) for each in (alpha > 0.5, refined))
            colours = (composites.colour_error(each, truth) for each in (rgb, refined_rgb))
            errors[shape].append([*alphas, *colours])
    for shape, rows in errors.items():
        hard, refined, before, after = np.transpose(rows)
        print(
            f"{shape}: alpha's error is cut by {1 - np.mean(refined / hard):.0%}, at least by "
            f"{1 - np.max(refined / hard):.0%}; colour's from {before.mean():.0f} to "
            f"{after.mean():.0f} levels"
        )


def flicker(given):
    """SAM 2.1 tracks an object through copies of one frame, which differ only in their noise."""
    random, count = np.random.default_rng(0), given.frames or 12
    for (name, pictures, truths), _ in zip(prompts.sequences(given), range(STILLS), strict=False):
        with tempfile.TemporaryDirectory() as folder:
            for n in range(count):
                rgb = to_rgba(pictures[0])[..., :3]
                noisy = (rgb + random.normal(0, NOISE, rgb.shape)).round().clip(0, 255)
                Image.fromarray(noisy.astype(np.uint8)).save(Path(folder, f"{n:05}.png"))
            box = ",".join(map(str, next(iter(tracking.boxes_of(truths[0]).values()))))
            sam = f"--model={given.weights}", f"--size={given.size or 1024}", f"--box={box}"
            backend = f"--backend={given.backend}"
            succeed(
                "export", ".", *sam, backend, "--matte=0", "--save-project=p.maskscope", cwd=folder
            )
            succeed("export", "p.maskscope", backend, "--matte=1", "--refine", cwd=folder)
            runs = (
                sorted(Path(folder, each).iterdir())[min(SETTLING, count - 2) :] for each in "01"
            )
            plain, refined = (
                composites.flicker([pixels(p) / 255 for p in paths]) for paths in runs
            )
        area = truths[0].size
        print(f"{name}: {plain * area:.0f} pixels change a frame, and {refined * area:.0f} refined")


def cost(given):
    work = speed.sam(given, 2, 512) | where(given)
    for stage, look in (
        ("edges", {"view": "cutout", "refine": True}),
        ("effects", {"effect": "blur"}),
    ):
        stages = speed.ours(**work, **look)["stages"]
        print(f"{stage}: {stages[stage]['p50']:.2f} ms, and {stages['draw']['p50']:.2f} ms to draw")


def send(given):
    """From the server's writing a JPEG to a reader's having all of its frame."""
    size, model = picture_size(given, 720), given.data / "models" / "sinet_softmax.onnx"
    count, delays, last = given.frames or 300, [], None
    options = f"--model={model}", "--view=picture", f"--backend={given.backend}", "--send=-"
    with web_server(Path(), draw=lambda n: numbered(n, size)) as web:
        web.period_s = 1 / CAMERA_FPS
        command = [*COMMAND, "export", f"{web.url}/camera", *options]
        with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            while len(delays) < count:
                process.stdout.readline()
                planes = np.frombuffer(process.stdout.read(size[0] * size[1] * 3 // 2), np.uint8)
                now, luma = time.monotonic(), planes.reshape(-1, size[0], 1)[: size[1]]
                if (number := number_in(np.broadcast_to(luma, (*size[::-1], 3)))) != last:
                    delays.append(1e3 * (now - web.sent_at[last := number]))
            process.send_signal(signal.SIGINT)
            process.communicate()
    print("p50 {:.1f} ms, p99 {:.1f} ms".format(*np.percentile(delays[count // 5 :], (50, 99))))


PARTS = edges, flicker, cost, send

if __name__ == "__main__":
    run(parse(__doc__, PARTS, ("weights", "data"), speed.OPTIONS))
