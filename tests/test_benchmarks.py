"""Every benchmark starts, ends well and prints its figures, on a tiny input. No time is judged."""

import ast
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from support import ROOT, models
from support.detectors import ultralytics_metadata, write_answering, yolo_outputs
from support.running import environment
from support.videos import write_video

FOLDER = ROOT / "tests" / "benchmarks"
MODULES = {"clips", "command_line", "peers", "trackers"}  # that the benchmarks import
SAM = "{weights} {data} --frames=3 --size=128"
CLIP = f"{SAM} --height=144"
ARGUMENTS = {
    "attention": CLIP,
    "detectors": CLIP,
    "export": CLIP,
    "labelling": SAM,
    "long_run": "{weights} --actions=2 --seconds=1 --height=72",
    "mattes": CLIP,
    "projects": "{weights} --frames=3 --height=72",
    "prompts": SAM,
    "routes": "--frames=2 --height=72",
    "sam2": SAM,
    "slicing": "{weights} --frames=2",
    "sources": "--frames=3 --height=72",
    "speed": CLIP,
    "window": CLIP,
}
# What each part prints, with # for a number.
FIGURES = {
    "attention accuracy": [
        "J&F of 3 objects: exact #, focused # ± #",
        "#% of the frames were exact",
    ],
    "attention rates": [": exact # FPS, focused # FPS with #% exact"],
    "detectors rates": ["`yolox_nano` | **#** | OpenCV", "`yolov8n-seg` | **#** | OpenCV"],
    "detectors cost": ["every 1: # FPS against #", "every 5: # FPS", "% more; # tracks, # at once"],
    "detectors tracks": ["every 5: # tracks for 3 objects; of 9 masks #% are missed and # doubled"],
    "detectors everything": ["# objects from # prompts in # s; # s the first time"],
    "export rates": ["1 at 128: # of # FPS, #%", "8 at 128: # of # FPS, #%"],
    "export everything": ["all five: # FPS"],
    "export video": ["one video: # FPS, and its encoder alone #; #%"],
    "export memory": ["FPS, and MiB resident: # {0: #"],
    "labelling flags": ["# of # failures begin within 5 frames of a flag; #% of 9 frames"],
    "labelling job": ["libby: J&F # to #, with edits on 1 of 3 frames, in # actions"],
    "long_run actions": ["2 # s {'host MiB': #", "errors:\n0\n"],
    "long_run idle": ["maskscope: #% of a core"],
    "mattes edges": ["hair: alpha's error is cut by", "motion: alpha's", "from # to # levels"],
    "mattes flicker": ["libby: # pixels change a frame, and # refined"],
    "mattes cost": ["edges: # ms, and # ms to draw", "effects: # ms"],
    "mattes send": ["p50 # ms, p99 # ms"],
    "projects opening": ["first picture # s after the start", "# ms tracking, # ms an edit"],
    "projects prompts": ["3 prompts: opens in # s with # MiB; # MiB at most"],
    "prompts first_mask": ["J&F of 3 objects (all): box #, mask #"],
    "prompts clicks": ["with feedback: # masks of IoU #", "without feedback: # masks"],
    "projects strokes": ["a stroke at 128×72: # ms the first, then # ms"],
    "projects imports": ["3 objects on 3 frames from yolo. Read in # s", "# MiB at most"],
    "routes": ["| PyTorch | # | # |", "| copy route | # | # |", "| zero-copy route | # | # |"],
    "sam2 start": ["first start: # s", "second start: # s"],
    "sam2 click": ["new object: median # ms", "correction: median # ms"],
    "sam2 memory": ["frame 3: # MiB in use on the GPU, # MiB of history"],
    "sam2 accuracy": ["schoolgirls at 128: ours #, transformers #"],
    "slicing": ["float16: # ms whole, # ms", "float32: # ms whole", "600 nodes: # ms whole"],
    "sources gl": ["GL_RGBA8, direct: # ms", "GL_RGBA8, through the host: # ms"],
    "sources long": ["ts: opens in # ms, last frame # s later, # MiB at frame 3"],
    "sources unreadable": ["12 unreadable pictures: # s after a good one; # s before a good one"],
    "speed table": [
        "8 objects | **#** | transformers, bfloat16 | # | # |",
        "alone, # ms | # | # |",
        "NumPy | # | # |",
    ],
    "speed decoders": ["forwards: # FPS", "backwards: # FPS, and # FPS with one decoder"],
    "speed latency": ["At # FPS, arrival to drawn: p50 # ms, p99 # ms"],
    "speed others": ["{'decoder': 'cpu'}: # FPS", "{'precision': 'float32'}: # FPS"],
    "speed copies": ["copies, by kind and bytes: [(('", "twinlitenet.onnx copies, by kind"],
    "speed overhead": ["twinlitenet.onnx: # FPS timed, # FPS untimed"],
    "speed host": ["| 128×128 | **# ms** | # ms | # | # ms | # |"],
    "speed cpu": ["| on the CPU at 128, 1 object | **#** | transformers, float32 | # | # |"],
    "window track_all": ["1 at 128: # of # FPS, #%; # redraws", "24 of 24 masks are the export's"],
    "window software": ["--pace max in software: # FPS; # redraws"],
}
TOO_SLOW = {"speed compiled"}  # torch.compile takes minutes at any size
WITHOUT_GPU = [
    *("long_run actions", "long_run idle", "projects opening", "projects prompts"),
    *("projects imports", "projects strokes", "mattes edges"),
    *("sources long", "sources unreadable", "speed host", "speed cpu", "window software"),
]
# With --backend cpu. Others run that way too, but these cover most of the code in little time.
ALSO_ON_THE_CPU = [
    "attention accuracy",
    "attention rates",
    "detectors rates",
    "detectors tracks",
    "export memory",
    "labelling job",
    "mattes send",
    "sam2 click",
    "speed decoders",
    "speed overhead",
]


def parts_in(script):
    """A script that lists no PARTS is one part."""
    for node in ast.parse(script.read_text()).body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "PARTS":
            return [f"{script.stem} {part.id}" for part in node.value.elts]
    return [script.stem]


@pytest.fixture(scope="module")
def tiny_data(tmp_path_factory):
    """In place of the real videos, model and DAVIS sequences, and large enough for the prompts."""
    folder = tmp_path_factory.mktemp("data")
    for name in ("videos", "models"):
        (folder / name).mkdir()
    for name in ("dog", "highway"):
        write_video(folder / "videos" / f"{name}.mp4", 40, (656, 432))
    for name in ("twinlitenet", "sinet_softmax"):
        models.write_linear(folder / "models" / f"{name}.onnx", [(0, 0, 0), (4, 4, 4)], 0, (64, 32))
    write_answering(folder / "models" / "yolox_nano.onnx", yolo_outputs("yolox"))
    segments = yolo_outputs("yolov8", has_masks=True), ultralytics_metadata("segment")
    write_answering(folder / "models" / "yolov8n-seg.onnx", *segments)
    ids = np.zeros((432, 656), np.uint8)
    ids[100:300, 300:600] = 1
    for name in ("car-shadow", "libby", "schoolgirls"):
        (masks := folder / "tracking" / name / "masks").mkdir(parents=True)
        write_video(masks.with_name("video.mp4"), 3, ids.shape[::-1])
        for frame in range(3):
            Image.fromarray(ids).save(masks / f"{frame}.png")
    return folder


@pytest.fixture
def assert_runs(tiny, tiny_data, tmp_path):
    def check(name, *more):
        script, *part = name.split()
        words = [word.format(weights=tiny, data=tiny_data) for word in ARGUMENTS[script].split()]
        variables = environment(TMPDIR=str(tmp_path), DISPLAY=os.getenv("DISPLAY"))
        variables["PYTHONPATH"] += f"{os.pathsep}{ROOT / 'tests'}"
        command = [sys.executable, FOLDER / f"{script}.py", *words, *part, *more]
        run = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=variables)
        assert run.returncode == 0, run.stderr
        for figures in FIGURES[name]:
            pattern = r"\d[\d.]*(e[+-]\d+)?".join(map(re.escape, figures.split("#")))
            assert re.search(pattern, run.stdout), f"{figures!r} is not in:\n{run.stdout}"

    return check


def test_every_benchmark_and_every_part_is_known_here():
    scripts = [path for path in FOLDER.rglob("*.py") if path.stem not in MODULES]
    assert {part for script in scripts for part in parts_in(script)} == {*FIGURES, *TOO_SLOW}
    assert not [name for name in MODULES if "__main__" in (FOLDER / f"{name}.py").read_text()]


@pytest.mark.parametrize("name", WITHOUT_GPU)
def test_a_part_that_needs_no_gpu_prints_its_figures(assert_runs, name):
    assert_runs(name)


@pytest.mark.parametrize("name", ALSO_ON_THE_CPU)
def test_a_part_for_the_gpu_prints_its_figures_on_the_cpu_too(assert_runs, name):
    assert_runs(name, "--backend=cpu")


@pytest.mark.timeout(600)  # some start the program a dozen times
@pytest.mark.parametrize("name", [name for name in FIGURES if name not in WITHOUT_GPU])
def test_a_part_for_the_gpu_prints_its_figures(gpu, assert_runs, name):
    assert_runs(name)
