"""The model's own file and those around it: weights, TOML, configuration and class names."""

import json
import os

import numpy as np
import onnx
import pytest

from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import InputError
from maskscope.models.backends.host import HostBackend
from maskscope.models.onnx.choices import Choices
from maskscope.models.onnx.labels import read_labels
from maskscope.models.onnx.plan import Plan
from maskscope.models.onnx.report import origin_of
from maskscope.models.onnx.segmenter import HostSegmenter
from maskscope.models.onnx.sidecar import read_sidecar, write_sidecar
from maskscope.models.onnx.spec import OnnxSpec
from maskscope.models.preprocessing.input_spec import Fit, Layout, Preprocessing, Resize
from support import models
from support.scores import result_of

RELU = "(float[1,3,h,w] x) => (float[1,3,h,w] logits) { logits = Relu(x) }"
# Users' files look like this, so every later version must read it.
VERSION_1 = """version = 1
scale = "1/255"
mean = [0.5, 0.25, 0]
std = 2
bgr = true
size = "64x48"
crop = [1, 2, 30, 40]
fit = "letterbox"
pad = 114
resize = "opencv"
input = "x"
layout = "NCHW"
tensor = "y"
kind = "scores"
scores = "logits"
output-layout = "NHWC"
range = [0, 255]
labels = ["sky", "Straße %s ##1"]

[set]
"z:0" = [1, -2.5]

[state]
r1i = "r1o"
"""
EVERYTHING = Choices(
    *(1 / 255, (0.5, 0.25, 0), (2,), True, (64, 48), (1, 2, 30, 40), Fit.LETTERBOX, 114),
    *(Resize.OPENCV, "x", Layout.NCHW, "y", "scores", "logits", Layout.NHWC, (0, 255)),
    *(("sky", "Straße %s ##1"), {"z:0": (1, -2.5)}, {"r1i": "r1o"}),
)


@pytest.fixture
def model(tmp_path):
    return models.write(tmp_path / "m.onnx", RELU)


@pytest.fixture
def toml(tmp_path):
    return tmp_path / "m.maskscope.toml"


def described(path, **said):
    return HostSegmenter(OnnxSpec(path, Choices(**said)), HostBackend(), Meter()).info


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_text_files_are_read_as_any_editor_saves_them(tmp_path, model, toml, encoding, end):
    path = tmp_path / "labels.txt"
    path.write_bytes(f"{end}Straße {end}{end}cafe\u0301 %s ##1{end}{end}".encode(encoding))
    assert read_labels(path) == ("Straße", "café %s ##1")
    toml.write_bytes(VERSION_1.replace("\n", end).encode(encoding))
    assert read_sidecar(model) == EVERYTHING


@pytest.mark.parametrize("data", [["a", "b"], {"1": "b", "0": "a"}, {"id2label": {0: "a", 1: "b"}}])
def test_labels_may_be_json(tmp_path, data):
    (tmp_path / "labels.json").write_text(json.dumps(data))
    assert read_labels(tmp_path / "labels.json") == ("a", "b")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", b"", "empty"),
        ("a.txt", b" \n", "no names"),
        ("a.txt", b"sky\nStra\xdfe", r"not UTF-8 text \(line 2\)"),
        ("a.txt", b"a\0b", "not a small text file"),
        ("a.json", b'["a",', "not valid JSON"),
        ("a.json", b'{"sky": 0}', "no names"),
    ],
)
def test_a_bad_labels_file_is_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_labels(tmp_path / name)


def test_every_choice_survives_saving(model):
    for choices in (EVERYTHING, Choices(crop=(), range=(), scale=0.1 + 0.2), EVERYTHING):
        write_sidecar(model, choices)
        assert read_sidecar(model) == choices


def test_saving_keeps_comments_and_a_named_labels_file(tmp_path, model, toml):
    (tmp_path / "names.txt").write_text("a\nb")
    toml.write_text('# from train.py\nlabels = "names.txt"\nbgr = false  # checked\n[set]\nz = 1\n')
    changed = read_sidecar(model).overridden_by(Choices(bgr=True, scale=1))
    write_sidecar(model, changed)
    assert read_sidecar(model) == changed
    assert toml.read_text().startswith(
        '# from train.py\nlabels = "names.txt"\nbgr = true  # checked'
    )


def test_a_key_may_be_in_any_letter_case(model, toml):
    toml.write_text("Version = 1\nBGR = false\nOutput_Layout = 'nhwc'")
    write_sidecar(model, read_sidecar(model).overridden_by(Choices(bgr=True)))
    assert read_sidecar(model) == Choices(bgr=True, output_layout=Layout.NHWC)


def test_what_saving_drops_stays_as_a_comment(model, toml):
    toml.write_text('labels = [\n"a",\n"b"]  # mine\n')
    write_sidecar(model, Choices(tensor="y"))
    assert read_sidecar(model) == Choices(tensor="y")
    assert '# before: labels = ["a", "b"] # mine' in toml.read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("mean = [0.5,", "not valid TOML"),
        ("maen = 0.5", "unknown key 'maen'"),
        ("version = 2", "has version 2"),
        ("std = [1, 0, 1]", "std in .*m.maskscope.toml takes"),
        ("scale = nan", "scale in .* takes one number"),
        ('bgr = "yes"', "true or false"),
        ('fit = "pad"', "stretch, letterbox or top-left"),
        ("crop = [9, 9, 1, 1]", "X0 < X1"),
        ("labels = [1, 2]", "a list of names"),
        ('labels = "gone.txt"', "gone.txt does not exist"),
        ("set = 3", "must be a table"),
    ],
)
def test_a_broken_toml_file_is_named_and_never_overwritten(model, toml, text, cause):
    toml.write_text(text)
    for attempt in (
        lambda: Plan.read(OnnxSpec(model)),
        lambda: write_sidecar(model, Choices()),
    ):
        with pytest.raises(InputError, match=cause):
            attempt()
    assert toml.read_text() == text


def test_flags_win_over_the_toml_file_and_that_over_what_came_with_the_model(tmp_path, toml):
    model = models.write(
        tmp_path / "m.onnx", RELU, metadata={"mean": "1", "std": "1", "scale": "1"}
    )
    config = {"image_mean": 9, "image_std": 9, "size": {"height": 24, "width": 32}}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config))
    toml.write_text("mean = 2\nstd = 2")
    plan = Plan.read(OnnxSpec(model, Choices(std=(3,))))
    assert (plan.inputs.picture.size, plan.how) == ((32, 24), Preprocessing(1, (2,), (3,)))
    assert [origin_of(plan, key) for key in ("size", "scale", "mean", "std", "fit")] == [
        *("preprocessor_config.json", "the ONNX metadata", "m.maskscope.toml"),
        *("the command line", "the default"),
    ]


def test_numbers_may_be_text_or_have_a_point(tmp_path, model, toml):
    config = {"image_mean": ["0.5"], "resample": "3", "size": {"height": 24.0, "width": "32"}}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config))
    toml.write_text('version = "1"')
    plan = Plan.read(OnnxSpec(model))
    assert plan.inputs.picture.size == (32, 24)
    assert plan.how == Preprocessing(mean=(0.5,), resize=Resize.BICUBIC)


def test_preprocessing_that_nothing_states_is_called_a_guess(model):
    assert "is a guess" in described(model).doubts[0]
    assert described(model, scale=1, size=(8, 8)).doubts == ()


@pytest.mark.parametrize(
    ("metadata", "how"),
    [
        (
            {"Image.BitmapPixelFormat": "Bgr8", "Image.NominalPixelRange": "Normalized_1_1"},
            Preprocessing(mean=(0.5,), std=(0.5,), bgr=True),
        ),
        ({"image.nominalpixelrange": "NominalRange_0_255"}, Preprocessing(1)),
        (
            {"mean": "[123.7, 116, 103]", "std": "58 57 56"},
            Preprocessing(1, (123.7, 116, 103), (58, 57, 56)),
        ),
    ],
)
@pytest.mark.parametrize("names", ["{0: 'a', 1: 'b', 2: 'c'}", '["a", "b", "c"]', "a, b, c"])
def test_onnx_metadata_gives_preprocessing_and_names(tmp_path, metadata, how, names):
    path = models.write(tmp_path / "m.onnx", RELU, metadata={**metadata, "names": names})
    model = described(path, size=(8, 8))
    assert (model.plan.how, model.names, model.doubts) == (how, ("a", "b", "c"), ())


@pytest.mark.parametrize(
    ("name", "content", "doubt"),
    [
        (
            "config.json",
            '{"id2label": {"0": "a", "1": "b"}}',
            "3 classes but labels in config.json",
        ),
        ("config.json", "[1", "Nothing was taken from config.json"),
        ("config.json", "[1]", "Nothing was taken from config.json"),
        ("preprocessor_config.json", '{"image_mean": "x"}', "Nothing was taken"),
        ("preprocessor_config.json", '{"do_center_crop": true, "crop_size": 8}', "centre crop"),
        ("preprocessor_config.json", '{"size": 8}', "give --mean and --std"),
        ("preprocessor_config.json", '{"resample": 1}', "filter 1"),
    ],
)
def test_what_came_with_the_model_and_cannot_be_used_is_a_doubt(
    tmp_path, model, name, content, doubt
):
    (tmp_path / name).write_text(content)
    assert doubt in " ".join(described(model).doubts)


def test_names_and_kind_hold_only_for_the_output_that_they_were_given_with(tmp_path, toml):
    path = models.write_linear(tmp_path / "m.onnx")
    toml.write_text('labels = ["r", "g", "b"]')
    assert described(path, tensor="scores").names == ("r", "g", "b")
    assert described(path, tensor="negated").names == ()


def with_weights(folder, location="m.data", length=None):
    folder.mkdir(exist_ok=True)
    path = models.write_linear(folder / "m.onnx")
    onnx.save(
        onnx.load(path), path, save_as_external_data=True, location="m.data", size_threshold=0
    )
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = {"location": location, "length": length}.get(entry.key) or entry.value
    path.write_bytes(model.SerializeToString())
    return path


def test_external_weights_run_and_may_be_overwritten_meanwhile(load, tmp_path):
    weights, path = np.full((1, 3, 128, 128), 2, np.float32), tmp_path / "m.onnx"
    graph = "(float[1,3,128,128] x) => (float[1,3,128,128] logits) { logits = Mul(x, w) }"
    onnx.save(
        onnx.load(models.write(path, graph, w=weights)),
        path,
        save_as_external_data=True,
        location="w",
    )
    runner, picture = load(path), result_of(None, (128, 128)).picture
    os.truncate(tmp_path / "w", 0)
    assert np.array_equal(runner.labels(picture), picture.planes[0][..., :3].argmax(axis=-1))


@pytest.mark.parametrize(
    ("location", "length", "cause"),
    [
        ("gone.data", None, "gone.data is missing"),
        ("m.data", "9000", "has only 48 of 9,000 bytes"),
        ("../m.data", None, "leaves the model's folder"),
        ("..\\m.data", None, "leaves the model's folder"),
        ("{outside}", None, "leaves the model's folder"),
        ("link", None, "leaves the model's folder"),
    ],
)
def test_weights_that_are_missing_or_elsewhere_are_refused(tmp_path, location, length, cause):
    outside = tmp_path / "m.data"
    outside.write_bytes(bytes(48))
    path = with_weights(tmp_path / "model", location.format(outside=outside), length)
    (path.parent / "link").symlink_to(outside)
    with pytest.raises(InputError, match=cause):
        Plan.read(OnnxSpec(path))


def test_weights_too_large_for_memory_are_refused_before_they_are_read(tmp_path):
    path = with_weights(tmp_path)
    os.truncate(tmp_path / "m.data", 8 * 10**12)  # sparse
    with pytest.raises(InputError, match=r"too large for memory: its weights take 8,000\.0 GB"):
        Plan.read(OnnxSpec(path))
    (tmp_path / "m.data").unlink()


def test_a_model_lists_the_files_that_it_reads(tmp_path, toml):
    path = with_weights(tmp_path)
    toml.write_text('labels = "own.txt"')
    for name in ("own.txt", "given.txt", "config.json", "unread.txt"):
        (tmp_path / name).write_text("a")
    spec = OnnxSpec(path, Choices(labels=read_labels(tmp_path / "given.txt")))
    expected = {"m.onnx", "m.data", toml.name, "own.txt", "given.txt", "config.json"}
    assert set(spec.files()) == {tmp_path / name for name in expected}


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs FIFOs")
def test_listing_files_opens_no_pipe_and_raises_nothing(tmp_path, toml):
    os.mkfifo(path := tmp_path / "m.onnx")
    os.mkfifo(toml)
    assert list(OnnxSpec(path).files()) == [path, toml]
    assert list(OnnxSpec(tmp_path / "gone.onnx").files()) == []
