"""The examples of docs/library.md, each in a GL program that is not ours."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

from maskscope.render.palette import palette
from support import ROOT, camera, models
from support.running import environment
from support.videos import numbered_frame, write_frames

GREEN = 0, 255, 0
HEADINGS = ("Track objects", "Segment frames", "Show your own", "Feed a texture", "Cut a person")
HEADINGS += ("Read a project",)  # test_project.py runs this one, since it is no GL program


@pytest.fixture
def example(display, backend, tmp_path):
    """Gives the facts that the program printed, what it saw, and its standard error."""
    models.write_linear(tmp_path / "road.onnx", 8 * np.eye(3)[[1, 0, 2]])  # red is 1, and blue 2

    def run(heading, library=None, replacing=None, **changes):
        library = library or ("torch" if backend == "cuda" else "numpy")
        hidden = {"CUDA_VISIBLE_DEVICES": ""}
        changes |= {"__GLX_VENDOR_LIBRARY_NAME": "nvidia"} if backend == "cuda" else hidden
        program = ROOT / "tests" / "support" / "host_program.py"
        done = subprocess.run(
            [sys.executable, "-P", program, heading, library, json.dumps(replacing or {})],
            env=environment(DISPLAY=display, **changes),
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        facts = json.loads(done.stdout.splitlines()[-1])
        assert facts.pop("calls") > 3
        with np.load(tmp_path / "seen.npz") as seen:
            return facts, dict(seen), done.stderr

    return run


def route_of(backend):
    return "zero-copy" if backend == "cuda" else "copy"


def test_every_example_has_a_test_and_is_short():
    page = (ROOT / "docs" / "library.md").read_text()
    found = re.findall(r"## ([^\n]*)\n\n```python\n(.*?)```", page, re.DOTALL)
    assert len(found) == page.count("```python") == len(HEADINGS)
    assert all(title.startswith(h) for (title, _), h in zip(found, HEADINGS, strict=True))
    assert max(code.count("\n") for _, code in found) <= 12


def test_tracking_finds_both_balloons(example, tiny, backend):
    facts, seen, _ = example(HEADINGS[0], replacing={'"sam2"': repr(str(tiny))})
    assert facts == {"tracker.backend": backend}
    ids = seen["ids"]
    assert (ids.shape, ids[310, 480], ids[330, 890], ids[700, 20]) == ((720, 1280), 1, 2, 0)


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["cuda"], indirect=True)
def test_segmenting_goes_from_tensor_to_tensor(example):
    facts, seen, _ = example(HEADINGS[1])
    assert facts == {"model.backend": "cuda"}
    assert (seen["ids"][310, 480], seen["ids"][20, 20]) == (1, 2)  # the red balloon, and the sky


@pytest.mark.parametrize(
    ("backend", "library"),
    [
        ("cpu", "numpy"),
        *(pytest.param("cuda", n, marks=pytest.mark.gpu) for n in ("torch", "cupy")),
    ],
    indirect=["backend"],
)
def test_scores_are_blended_over_the_scene(example, backend, library):
    facts, seen, told = example(HEADINGS[2], library)
    assert facts == {"overlay.route": route_of(backend)}
    assert ("Using the copy route" in told) == (backend == "cpu")
    window = seen["window"]
    for (y, x), label in (((40, 80), 1), ((140, 240), 2)):
        assert np.abs(window[y, x] - (0.6 * palette(3)[label] + 0.4 * np.array(GREEN))).max() < 2
    assert tuple(window[40, 240]) == tuple(window[140, 80]) == GREEN


def test_a_texture_is_segmented_the_right_way_up(example, backend):
    facts, seen, _ = example(HEADINGS[3], replacing={'"outline"': '"mask"'})
    routes = dict.fromkeys(("scene.route", "overlay.route"), route_of(backend))
    assert facts == {"model.backend": backend, **routes}
    assert np.array_equal(seen["window"][[30, 150], 160], palette(3)[1:])


def test_a_cutout_is_opaque_on_its_subject_and_soft_at_its_edge(example, backend, tmp_path):
    models.write_linear(tmp_path / "white.onnx", [(4, 4, 4)], -6, then=["Sigmoid"])
    replacing, changes = {'"person"': '"white.onnx", kind="matte"'}, {}
    if backend == "cuda":  # that host has no compiler for the simulated camera
        write_frames(tmp_path / "v.mp4", [numbered_frame(4, (640, 360))] * 30)
        replacing |= {'"camera"': '"v.mp4"', ", mirror=True": ""}
    else:
        changes = camera.build(tmp_path)
    facts, seen, _ = example(HEADINGS[4], replacing=replacing, **changes)
    assert facts == {"cutout.route": route_of(backend), "cutout.backend": backend}
    red = seen["window"][90, :: 1 if backend == "cuda" else -1, 0]  # the third stripe is white
    assert red[100] > 245
    assert max(red[20], red[200]) < 5
    assert np.count_nonzero((red > 30) & (red < 150)) >= 2
