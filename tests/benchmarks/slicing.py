"""Slicing's cost with CUDA: each model whole, and then with a fifth of that time as its budget.

PYTHONPATH=tests/_dev:tests python tests/benchmarks/slicing.py SAM2_FOLDER [ENCODER.onnx]

support/exports.py writes such an encoder.
"""

import tempfile
from contextlib import closing
from pathlib import Path

from command_line import parser_for

from maskscope.app.media.demo import DemoSource, nearest_balloon
from maskscope.app.runtime.engine import CudaEngine
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.profiling.meter import Meter
from maskscope.models.backends.backend import Execution
from maskscope.models.model import FrameContext
from maskscope.models.onnx.spec import OnnxSpec
from maskscope.models.sam2.spec import SamSpec
from support import models
from support.tracking import with_boxes

WARM_UP, FRAMES = 6, 40


def measure(gpu, pictures, request, stage, budget):
    """The stage's median on the GPU's clock, from its start to its end, and the pieces."""
    meter = Meter()
    annotations = with_boxes(pictures[0], {1: nearest_balloon(0)}).annotations
    with closing(CudaEngine(request, gpu, meter, Execution(budget))) as engine:
        engine.prepare()
        for picture in pictures:
            if picture.index == WARM_UP:
                meter.reset()
            with engine.process(picture, FrameContext(annotations, 1, picture.index > 0)):
                engine.idle()
        slices = [s for s in engine.runs_on.slices if stage == "inference" or stage in s.name]
        return meter.report().stages[stage][1].p50, slices


def report(title, *case):
    whole, _ = measure(*case, 0)
    total, (slices,) = measure(*case, budget := whole / 5)
    pieces = zip(slices.pieces_ms, slices.nodes, strict=True)
    longest = max(ms for ms, nodes in pieces if nodes > 1)
    print(
        f"{title}: {whole:.2f} ms whole, {total:.2f} ms ({total / whole - 1:+.1%}) in "
        f"{len(slices.nodes)} pieces of up to {longest / budget:.2f} budgets. {slices.cost}",
        flush=True,
    )


def main(folder, encoder, frames):
    pictures = list(map(DemoSource().picture, range(WARM_UP + frames)))
    with closing(Gpu()) as gpu, tempfile.TemporaryDirectory() as scratch:
        for precision in ("float16", "float32"):
            request = SamSpec(folder, precision=precision)
            report(f"SAM 2.1's encoder, {precision}", gpu, pictures, request, "encoder")
        unet = OnnxSpec(models.write_unet(Path(scratch, "unet.onnx"), 512, 32))
        report("U-Net of 600 nodes", gpu, pictures, unet, "inference")
        if encoder:
            report("PyTorch's export", gpu, pictures, OnnxSpec(encoder), "inference")


if __name__ == "__main__":
    parser = parser_for(__doc__, ["weights"], ["frames"])
    parser.add_argument("encoder", type=Path, nargs="?")
    given = parser.parse_args()
    main(given.weights, given.encoder, given.frames or FRAMES)
