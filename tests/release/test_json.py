"""The JSON keys of ce30957, with their types. A later release may add keys."""

import json
import os

import numpy as np
import pytest
from PIL import Image

from release import printed, recorded, run_all
from support import models
from support.running import environment
from support.videos import write_video

KEYS = recorded("json.toml")
TYPES = {
    "null": {type(None)},
    "boolean": {bool},
    "integer": {int},
    "number": {int, float},
    "string": {str},
    "list": {list},
    "object": {dict},
}
OFF_THE_CPU = "cpu_nodes", "notes"  # empty with the CPU backend
CLIP = "v.mp4 --model m.onnx"


def values_at(value, steps, table, above=""):
    """Every value at a path of json.toml. Fails where a key is missing."""
    if not steps:
        return [value]
    if value is None and table.get(above, "").endswith("or null"):
        return []
    step, *rest = steps
    path = f"{above}.{step}".lstrip(".")
    assert isinstance(value, list if step.startswith("[") else dict), f"{path} is not in {value!r}"
    if step == "[]":
        found = value
    elif step.startswith("["):
        key, wanted = step[1:-1].split("=")
        found = [entry for entry in value if entry.get(key) == wanted]
    elif step == "*":
        found = value.values()
    else:
        assert step in value, f"{path} is gone"
        found = [value[step]]
    return [leaf for each in found for leaf in values_at(each, rest, table, path)]


def faults(name, *documents, may_be_empty=()):
    """The paths that have another type, or that lie in a list that is empty in all documents."""
    table, wrong = KEYS[name], {}
    for path, names in table.items():
        steps = path.split(".")
        allowed = set().union(*(TYPES[name] for name in names.split(" or ")))
        values = [value for each in documents for value in values_at(each, steps, table)]
        if others := [value for value in values if type(value) not in allowed]:
            wrong[path] = f"{others[0]!r} is no {names}"
        elif not values and steps[0] not in may_be_empty:
            wrong[path] = "never seen"
    return wrong


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("json")
    write_video(folder / "v.mp4", 3)
    models.write_linear(folder / "m.onnx", [(-4, -4, -4), (4, 4, 4)], (6, -6))
    (folder / "names.txt").write_text("background\nstripe\n")
    models.write_counter(folder / "counter.onnx")
    classifier = """(float[1,3,8,8] x) => (float[1,3] y) {
        y = ReduceMean<axes=[2,3], keepdims=0>(x) }"""
    models.write(folder / "classifier.onnx", classifier)
    # WebGPU leaves the random node to the CPU.
    mixed = """(float[1,3,8,8] x) => (float[1,3,8,8] logits) {
        noise = RandomUniformLike<seed=1.0>(x)  logits = Add(x, noise) }"""
    models.write(folder / "mixed.onnx", mixed)
    # An output that is all NaN agrees with nothing.
    undefined = """(float[1,3,8,8] x) => (float[1,3,8,8] logits) {
        below = Sub(x, two)  logits = Sqrt(below) }"""
    models.write(folder / "undefined.onnx", undefined, two=np.float32(2))
    (folder / "truth").mkdir()
    for frame in range(3):
        Image.fromarray(np.ones((64, 128), np.uint8)).save(folder / "truth" / f"{frame}.png")
    return folder


@pytest.fixture(scope="module")
def on_cpu(folder):
    lines = {
        "bench": f"bench {CLIP} --json --trace trace.json",
        "sliced": f"bench {CLIP} --json --budget 0.000001",
        "inspect": "inspect m.onnx --json --labels names.txt --crop 0,0,8,8",
        "state": "inspect counter.onnx --json --size 16",
        "refused": "inspect classifier.onnx --json",
        "score": f"score {CLIP} --json --truth truth --labels names.txt",
        "unnamed": f"score {CLIP} --json --truth truth",
        "export": f"export {CLIP} --coco coco.json --labels names.txt",
        "doctor": "doctor --json",
    }
    # With both of these installed, doctor has a warning to give.
    for package in ("onnxruntime", "onnxruntime_gpu"):
        (info := folder / "packages" / f"{package}-1.28.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1.28\n")
    path = os.pathsep.join([environment()["PYTHONPATH"], str(folder / "packages")])
    outcomes = run_all(lines.values(), folder, PYTHONPATH=path)
    return {name: outcomes[line] for name, line in lines.items()}


@pytest.fixture(scope="module")
def on_webgpu(folder, webgpu):
    lines = {
        "bench": "bench v.mp4 --model mixed.onnx --json --backend webgpu --budget 0",
        "inspect": "inspect mixed.onnx --json --backend webgpu",
        "agree": f"compare {CLIP} --json --backends webgpu,cpu",
        "differ": "compare v.mp4 --model undefined.onnx --json --backends webgpu,cpu",
    }
    outcomes = run_all(lines.values(), folder, **webgpu)
    return {name: outcomes[line] for name, line in lines.items()}


def test_bench_keeps_its_keys(on_cpu):
    found = printed(on_cpu["bench"]), printed(on_cpu["sliced"])
    assert faults("bench", *found, may_be_empty=OFF_THE_CPU) == {}
    assert [found[0][key] for key in ("backend", "display", "decoder")] == ["cpu", "copy", "cpu"]


def test_bench_keeps_the_keys_of_nodes_on_the_cpu(on_webgpu):
    assert faults("bench", printed(on_webgpu["bench"]), may_be_empty=["slices"]) == {}


def test_inspect_keeps_its_keys(on_cpu):
    found = printed(on_cpu["inspect"]), printed(on_cpu["state"])
    assert faults("inspect", *found, may_be_empty=OFF_THE_CPU) == {}
    assert [row["kind"] for row in found[1]["inputs"]] == ["picture", "state", "values"]


def test_inspect_keeps_the_keys_of_nodes_on_the_cpu(on_cpu, on_webgpu):
    assert faults("inspect", printed(on_cpu["inspect"]), printed(on_webgpu["inspect"])) == {}


def test_inspect_describes_a_model_with_nothing_to_show_and_exits_with_2(on_cpu):
    found = printed(on_cpu["refused"], code=2)
    assert (found["shown"], found["outputs"][0]["kind"]) == (None, "other")
    assert faults("inspect", found, printed(on_cpu["inspect"]), may_be_empty=OFF_THE_CPU) == {}


def test_compare_keeps_its_keys_and_exits_with_1_where_backends_differ(on_webgpu):
    agreeing, differing = printed(on_webgpu["agree"]), printed(on_webgpu["differ"], code=1)
    assert faults("compare", agreeing, differing) == {}
    assert (agreeing["agree"], differing["agree"]) == (True, False)
    assert None not in (agreeing["label_agreement"], agreeing["max_difference"])


def test_score_keeps_its_keys(on_cpu):
    found = printed(on_cpu["score"]), printed(on_cpu["unnamed"])
    assert faults("score", *found) == {}
    assert [each["classes"][1]["name"] for each in found] == ["stripe", None]


def test_doctor_keeps_its_keys(on_cpu):
    assert faults("doctor", printed(on_cpu["doctor"])) == {}


def test_the_trace_keeps_its_keys(on_cpu, folder):
    assert on_cpu["bench"]["code"] == 0, on_cpu["bench"]["stderr"]
    assert faults("trace", json.loads((folder / "trace.json").read_bytes())) == {}


def test_the_coco_file_keeps_its_keys(on_cpu, folder):
    assert on_cpu["export"]["code"] == 0, on_cpu["export"]["stderr"]
    assert faults("coco", json.loads((folder / "coco.json").read_bytes())) == {}
