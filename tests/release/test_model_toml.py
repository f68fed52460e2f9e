"""Model TOML files of version 1, as the writer of ce30957 left them, open whole.

It wrote every-key from nothing. It saved edited over a file with comments and shorter spellings.
"""

import logging
import shutil
import tomllib

import numpy as np
import pytest

from maskscope.app import api
from release import FIXTURES, printed, recorded, run_all
from support import models

STORED = FIXTURES / "model-toml-v1"
# Without its file, nothing says which input gets the picture, which output is shown or which is
# fed back, and `depth` is not taken for a mask. Each of its pixels is the product of `level`, plus
# the number of frames before.
GRAPH = """(float[1,3,8,8] other, float[1,a,b,c] picture, float[2] level, float[1] memory)
    => (float[1,3,8,8] first, float[1] spare, float[1,8,8] depth, float[1] carried) {
    first = Neg(other)  spare = Neg(memory)  carried = Add(memory, one)
    product = ReduceProd(level)  value = Add(product, memory)  depth = Expand(value, shape) }"""
PREPROCESSING = {
    "every-key": {
        "size": [24, 16],
        "scale": 0.5,
        "mean": [1, 2, 3],
        "std": [4, 5, 6],
        "bgr": True,
        "crop": [2, 4, 30, 20],
        "fit": "letterbox",
        "pad": 114,
        "resize": "opencv",
    },
    "edited": {
        "size": [20, 20],
        "scale": 1 / 255,
        "mean": [0.5],
        "std": [0.25],
        "bgr": False,
        "crop": None,
        "fit": "stretch",
        "resize": "pillow-bicubic",
    },
}
LABELS = {"every-key": ["background", "Straße"], "edited": ["ground", "kerb"]}
KINDS = {"every-key": "mask", "edited": "matte"}
# The first starts at 4.5 and splits at 7, the middle of its range. The second starts at 0.25 and
# splits at 0.5.
IDS = {"every-key": [0, 0, 0, 1], "edited": [0, 1, 1, 1]}
each_file = pytest.mark.parametrize("name", PREPROCESSING)


@pytest.fixture(autouse=True)
def quiet(monkeypatch):
    """A doubt is a warning, which would fail a test."""
    monkeypatch.setattr(logging.getLogger("maskscope"), "disabled", True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = shutil.copytree(STORED, tmp_path_factory.mktemp("toml") / "copy")
    for name in (*PREPROCESSING, "bare"):
        models.write(folder / f"{name}.onnx", GRAPH, one=np.float32(1), shape=[1, 8, 8])
    return folder


@pytest.fixture(scope="module")
def inspected(folder):
    outcomes = run_all([f"inspect {name}.onnx --json" for name in PREPROCESSING], folder)
    return dict(zip(PREPROCESSING, outcomes.values(), strict=True))


def ids_of_four_frames(model):
    return [model.segment(np.zeros((24, 32, 3), np.uint8)).numpy()[12, 16] for _ in range(4)]


@each_file
def test_the_preprocessing_is_read(inspected, name):
    found = printed(inspected[name])["preprocessing"]
    from_file = {k: v["value"] for k, v in found.items() if v["from"] == f"{name}.maskscope.toml"}
    assert from_file == PREPROCESSING[name]


@each_file
def test_the_inputs_are_read(inspected, name):
    inputs = {row["name"]: row for row in printed(inspected[name])["inputs"]}
    assert [row["kind"] for row in inputs.values()] == ["values", "picture", "values", "state"]
    assert inputs["picture"]["layout"] == "NHWC"


@each_file
def test_the_output_and_its_labels_are_read(inspected, name):
    found = printed(inspected[name])
    _, _, shown, carried = found["outputs"]
    assert (found["shown"], found["labels"]) == ("depth", LABELS[name])
    assert (shown["kind"], shown["layout"], carried["kind"]) == (KINDS[name], "CHW", "state")
    assert ("read as probabilities" in shown["why"]) == (name == "every-key")


@each_file
def test_values_state_and_threshold_decide_the_masks_and_the_file_is_left_alone(folder, name):
    with api.Segmenter(folder / f"{name}.onnx", backend="cpu") as model:
        assert ids_of_four_frames(model) == IDS[name]
    file = f"{name}.maskscope.toml"
    assert (folder / file).read_bytes() == (STORED / file).read_bytes()


def test_the_library_takes_every_key_as_a_keyword_argument(folder):
    table = tomllib.loads((STORED / "every-key.maskscope.toml").read_text("utf-8"))
    options = {key: table[key.replace("_", "-")] for key in recorded("api.toml")["model_options"]}
    with api.Segmenter(folder / "bare.onnx", backend="cpu", **options) as model:
        assert list(model.names) == LABELS["every-key"]
        assert ids_of_four_frames(model) == IDS["every-key"]
