"""SAM 2.1 tiny: accuracy beside transformers, click latency, start time and memory.

    PYTHONPATH=tests/_dev:tests python tests/benchmarks/sam2.py WEIGHTS DATA [PART...]

WEIGHTS is the model's folder. DATA holds videos/dog.mp4, and DAVIS sequences as
tracking/NAME/frames (or video.mp4) and tracking/NAME/masks. Needs an NVIDIA GPU, and
`accuracy` PyTorch with CUDA, or else --backend cpu.
"""

import tempfile
import threading
import time
from contextlib import ExitStack, closing, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
from command_line import parse, run, where

from maskscope.app.commands.headless import open_headless
from maskscope.app.media.opening import open_source
from maskscope.app.media.source import Source
from maskscope.app.options.settings import Settings
from maskscope.app.projects.document import Document
from maskscope.app.projects.editor import Editor, GivenPrompt
from maskscope.app.runtime.machine import Machine
from maskscope.app.session.session import Session
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.frames.rgba import to_rgba
from maskscope.interop.gl.egl import EglContext
from maskscope.interop.profiling.meter import Meter
from maskscope.models.sam2.spec import FULL_SIZE, SamSpec
from maskscope.models.tracking.prompts import Point
from maskscope.render.gl_objects import Target
from support import tracking
from support.running import succeed

ON_THE_DOG = Point(600, 420)


def settings_for(given):
    model = SamSpec(given.weights, given.size or FULL_SIZE)
    dog = str(given.data / "videos" / "dog.mp4")
    return Settings(dog, model, backend=given.backend, display=where(given)["display"])


def start(given):
    """From the start of the process to its end, with the mask saved."""
    settings, point = settings_for(given), f"{ON_THE_DOG.x},{ON_THE_DOG.y}"
    options = settings.source, "--model", given.weights, "--size", settings.model.size
    options += "--point", point, "--backend", given.backend
    with tempfile.TemporaryDirectory() as folder:
        for attempt in ("first", "second"):
            began = time.perf_counter()
            succeed("shot", *options, "--out", Path(folder, "a.png"))
            print(f"{attempt} start: {time.perf_counter() - began:.1f} s")


def click(given):
    """From the command to the whole window drawn with the mask, on a paused frame."""
    from imgui_bundle import ImVec2, imgui

    from maskscope.app.commands.shot import settle
    from maskscope.app.ui.screen import SIZE, Screen

    with ExitStack() as stack:
        context = stack.enter_context(closing(EglContext()))
        machine, woken = stack.enter_context(closing(Machine(context))), threading.Event()
        settings = settings_for(given)
        session = stack.enter_context(closing(Session(machine, Meter(), settings, woken.set)))
        session.start(*open_source(settings.source), Document(settings.source), None)
        screen, target = stack.enter_context(closing(Screen(session))), Target(context)
        imgui.get_io().display_size = ImVec2(*SIZE)

        def timed(shape):
            began = time.perf_counter()
            woken.clear()
            session.player.tracking.add(session.player.display.picture, shape)
            while not session.update():
                woken.wait(1)
                woken.clear()
            presented = time.perf_counter()
            screen.draw(target=target)
            issued = time.perf_counter()
            session.player.display.finish()
            return np.diff([began, presented, issued, time.perf_counter()]) * 1e3

        def go(frames):
            for _ in range(frames):
                session.player.pipeline.step(1)
                settle(session, woken)
            screen.draw(target=target)

        settle(session, woken)
        times = {"new object": [], "second click": [], "correction": [], "with no hover first": []}
        for _ in range(given.frames or 10):
            go(1)
            times["with no hover first"].append(timed(ON_THE_DOG))
            session.player.tracking.edit(Editor.undo)
            go(1)
            session.player.tracking.hover(session.player.display.picture, ON_THE_DOG)
            settle(session, woken)
            times["new object"].append(timed(ON_THE_DOG))
            times["second click"].append(timed(Point(100, 100, include=False)))
            go(8)
            times["correction"].append(timed(Point(100, 100, include=False)))
            session.player.tracking.edit(lambda editor: editor.remove(editor.selected))
        for name, parts in times.items():
            ms, (mask, window, finish) = np.sum(parts, axis=1), np.median(parts, axis=0)
            print(f"{name}: median {np.median(ms):.1f} ms, worst {max(ms):.1f} ms", end=" ")
            print(f"(to the mask {mask:.1f}, window {window:.1f}, glFinish {finish:.1f})")


class ToAndFro(Source):
    """A clip that goes on for ever, so that every frame is new to the tracker."""

    def __init__(self, pictures):
        super().__init__("to and fro", 30)
        self._pictures = pictures + pictures[-2:0:-1]

    def picture(self, index):
        return replace(self._pictures[index % len(self._pictures)], index=index)


def memory(given):
    settings, frames = settings_for(given), given.frames or 10_000
    settings = replace(settings, prompts=(GivenPrompt(1, ON_THE_DOG),))
    with open_headless(settings, drawing=True) as headless:
        source = ToAndFro(tracking.read_all(settings.source, min(frames, 100)))
        annotations = headless.document.editor.annotations
        headless.pipeline.set_source(source, headless.first, frames, annotations=annotations)
        for count, result in enumerate(headless.pipeline.results(), 1):
            headless.display.present(result)
            headless.display.draw(headless.style)
            if count in (100, 1000, frames):
                gpu = headless.machine.gpu
                mib = gpu.used_bytes() / 2**20 if gpu else 0
                kept = annotations.history.bytes / 2**20
                print(f"frame {count}: {mib:.0f} MiB in use on the GPU, {kept:.1f} MiB of history")


def accuracy(given):
    """Mean IoU over all frames and objects, from boxes on the first frame."""
    from support import sam2_reference

    sam2_reference.torch.backends.cudnn.allow_tf32 = False
    with closing(Gpu()) if given.backend == "cuda" else nullcontext() as gpu:
        for size in [given.size] if given.size else (1024, 512):
            reference = sam2_reference.load(given.weights, size).to(given.backend)
            with tracking.driver(SamSpec(given.weights, size, attention="exact"), gpu) as sam:
                for name in ("car-shadow", "libby", "schoolgirls"):
                    sequence = given.data / "tracking" / name
                    pictures = tracking.read_all(next(sequence.glob("[fv]*")), given.frames)
                    truth = tracking.read_truth(sequence)[: given.frames]
                    boxes = tracking.boxes_of(truth[0])
                    if name in tracking.DAVIS:
                        boxes = {1: tracking.DAVIS[name][0]}
                    ours = sam.play(tracking.with_boxes(pictures[0], boxes), pictures)
                    theirs = sam2_reference.track_boxes(reference, [*map(to_rgba, pictures)], boxes)
                    scores = np.round([tracking.mean_iou(m, truth) for m in (ours, theirs)], 3)
                    print(f"{name} at {size}: ours {scores[0]}, transformers {scores[1]}")


PARTS = start, click, memory, accuracy

if __name__ == "__main__":
    run(parse(__doc__, PARTS, ("weights", "data"), ("frames", "size", "backend")))
