"""Each kind of input and output, on the CPU and with CUDA."""

from dataclasses import replace

import numpy as np
import pytest

from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import Scores
from maskscope.interop.system.errors import InputError
from maskscope.models.model import FrameContext
from maskscope.models.onnx.heads.base import Head
from maskscope.models.onnx.heads.kinds import HEADS, kinds_for
from maskscope.models.preprocessing.input_spec import Fit, Resize
from maskscope.models.tracking.annotations import Annotations
from support import models
from support.scores import result_of


@pytest.fixture
def picture():
    return result_of(None, (32, 24)).picture


@pytest.fixture
def write(tmp_path):
    return lambda graph, **more: models.write(tmp_path / "m.onnx", graph, **more)


@pytest.mark.parametrize(
    "fed",
    [
        "float[3,24,32]",
        "float16[24,32,3]",
        "uint8[1,24,32,3]",
        "float[4,3,24,32]",
        "uint8[3,24,32]",
    ],
)
def test_any_layout_batch_and_type_gives_the_right_mask(load, write, picture, fed):
    shape = fed[fed.index("[") :]
    runner = load(write(f"({fed} x) => (float{shape} logits) {{ logits = Cast<to=1>(x) }}"))
    for shift in range(2):
        picture = Picture((np.roll(picture.planes[0], shift, axis=0),))
        assert np.array_equal(runner.labels(picture), picture.planes[0][..., :3].argmax(axis=-1))


def test_opset_7_runs(load, write, picture):
    graph = """(float[1,3,24,32] x) => (float[1,3,48,64] logits) {
        logits = Upsample<scales=[1.0, 1.0, 2.0, 2.0]>(x) }"""
    labels = load(write(graph, opset=7)).labels(picture)
    assert np.array_equal(labels, picture.planes[0][..., :3].argmax(axis=-1))


@pytest.mark.parametrize(("to", "name"), [(7, "int64"), (6, "int32"), (2, "uint8"), (1, "float")])
def test_a_label_map_knows_its_classes_from_the_argmax(load, write, picture, to, name):
    graph = f"""(float[1,3,24,32] x) => ({name}[1,24,32] y) {{
        best = ArgMax<axis=1, keepdims=0>(x)  y = Cast<to={to}>(best) }}"""
    labels, _, counts = load(write(graph)).decoded(picture)
    assert np.array_equal(labels, picture.planes[0][..., :3].argmax(axis=-1))
    assert len(counts.pixels) == 3


def test_a_boolean_mask_and_a_matte_of_bytes(load, write, picture):
    red, first = picture.planes[0][..., 0], np.array(0)
    graph = """(float[1,3,24,32] x) => (bool[1,24,32] y, uint8[1,24,32] z) {
        red = Gather<axis=1>(x, first)  y = Greater(red, half)  z = Cast<to=2>(red) }"""
    path = write(graph, first=first, half=np.float32(127.5))
    assert np.array_equal(load(path, scale=1).labels(picture), red > 127)
    labels, cells, _ = load(path, scale=1, tensor="z").decoded(picture)
    assert np.array_equal(cells[..., 0], red)
    assert np.array_equal(labels, red > 127)


def test_a_picture_comes_back_in_the_inputs_channel_order(load, write, picture):
    graph = "(float[1,3,24,32] x) => (float[1,3,24,32] y) { y = Clip(x) }"
    runner = load(write(graph), mean=(0.5,), std=(0.5,), bgr=True)
    assert np.array_equal(runner.decoded(picture)[0], picture.planes[0])


def test_sliders_drive_a_decoder(load, tmp_path, picture):
    runner = load(models.write_decoder(tmp_path / "m.onnx"), values={"z": (9, -9)})

    def top_and_bottom():
        shades = runner.decoded(picture)[0]
        return shades[0, 0, 0], shades[27, 27, 0]

    assert top_and_bottom() == (255, 0)
    runner.tune(values={"z": (-3, -9), "digit": (3,)})
    assert top_and_bottom() == (128, 1)
    assert runner.engine.model.plan.inputs.values[1].limits == (0, 4)
    with pytest.raises(InputError, match="from 0 to 4"):
        runner.tune(values={"digit": (5,)})


ADDER = """(float[1,1,8,8] x, float[1,1,8,8] state_in)
    => (float[1,1,8,8] depth, float[1,1,8,8] state_out) {
    nothing = Mul(x, zero)  step = Add(nothing, one)  state_out = Add(state_in, step)
    depth = Abs(state_out) }"""


@pytest.mark.parametrize("is_free", [False, True])
def test_state_is_fed_back_once_a_frame_and_starts_anew_after_a_seek(
    load, write, tmp_path, picture, is_free
):
    fixed = write(ADDER, zero=np.float32(0), one=np.float32(1))
    runner = load(
        models.write_counter(tmp_path / "free.onnx") if is_free else fixed,
        input="src" if is_free else "x",
    )
    annotations = Annotations()

    def count(index, frame_context=None):
        return runner.decoded(
            replace(picture, index=index), frame_context or FrameContext(annotations)
        )[0].max()

    assert [count(index) for index in (0, 1, 2, 2, 2, 3)] == [1, 2, 3, 3, 3, 4]
    assert count(7, FrameContext(annotations, 1, follows=True)) == 5  # frames were dropped
    assert [count(20), count(21), count(0, FrameContext(annotations, 1, follows=True))] == [1, 2, 1]
    assert count(1, FrameContext(Annotations())) == 1  # another source


def test_a_free_state_at_a_stride_finds_its_size(load, write, picture):
    graph = """(float[1,3,h,w] x, float[1,1,p,q] state_in)
        => (float[1,4,p,q] logits, float[1,1,p,q] state_out) {
        small = MaxPool<kernel_shape=[4,4], strides=[4,4]>(x)
        logits = Concat<axis=1>(small, state_in)  state_out = ReduceMax<axes=[1]>(small) }"""
    assert load(write(graph), size=(64, 48)).decoded(picture)[1].shape == (12, 16, 2)


def test_a_value_may_change_the_shapes_of_output_and_state(load, tmp_path, picture):
    runner, frame_context = (
        load(models.write_counter(tmp_path / "m.onnx"), size=(32, 24)),
        FrameContext(Annotations()),
    )
    for n, (ratio, shape) in enumerate([(1, (24, 32)), (0.25, (6, 8)), (2, (48, 64))]):
        runner.tune(values={"downsample_ratio": (ratio,)})
        first, second = (
            runner.decoded(replace(picture, index=2 * n + k), frame_context)[0] for k in (0, 1)
        )
        assert (second.shape, first.max(), second.min()) == (shape, 1, 2)


@pytest.mark.parametrize("fit", Fit)
@pytest.mark.parametrize("crop", [(), (37, 21, 251, 140), (100, 5, 160, 175)], ids=str)
@pytest.mark.parametrize("stride", [1, 2])
def test_with_a_crop_or_a_letterbox_masks_land_on_the_right_pixels(load, write, fit, crop, stride):
    graph = f"""(float[1,3,512,640] x) => (float[1,3,h,w] logits) {{
        logits = AveragePool<kernel_shape=[{stride},{stride}], strides=[{stride},{stride}]>(x) }}"""
    truth = np.zeros((180, 320), np.uint8)
    truth[50:91, 111:140], truth[91:130, 120:151] = 1, 2
    rgba = np.dstack([np.eye(3, dtype=np.uint8)[truth] * 255, np.full_like(truth, 255)])
    runner = load(write(graph))
    runner.tune(fit=fit, crop=crop)
    labels = runner.labels(Picture((rgba,)))
    assert np.count_nonzero(labels != truth) <= 8  # at most the corners


def test_the_input_is_shown_as_the_model_sees_it(load, tmp_path):
    runner, picture = (
        load(models.write_linear(tmp_path / "m.onnx")),
        result_of(None, (64, 48)).picture,
    )
    runner.decoded(picture)
    assert "model input" not in runner.images
    runner.tune(True, bgr=True, crop=(3, 4, 35, 12), fit=Fit.LETTERBOX, pad=9, resize=Resize.OPENCV)
    runner.decoded(picture)
    seen = runner.images["model input"]
    assert np.array_equal(seen[8:16, :, :3], picture.planes[0][4:12, 3:35, 2::-1])
    assert np.unique(seen[:8, :, :3]).tolist() == [9]


@pytest.mark.parametrize(
    ("steps", "opset", "cause"),
    [
        ("y = Flatten(x)", 17, "looks like a classifier: its output 'y' is 1×192"),
        ("y = Unheard(x)", 17, "uses the operator Unheard, which"),
        ("y = plugins.Warp(x)", 17, "uses the operator plugins:Warp, which"),
        ("y = Relu(x)", 6, "has opset 6"),
        ("y = Relu(x)", 99, "a newer opset"),
        ("y = Expand(x, huge)", 17, "too large for memory .*7,680.0 GB|Expand node .* limit"),
    ],
)
def test_a_model_that_cannot_be_shown_names_the_cause(load, write, steps, opset, cause):
    shape = "[1,192]" if "Flatten" in steps else "[n,3,8,8]"
    path = write(
        f"(float[1,3,8,8] x) => (float{shape} y) {{ {steps} }}", opset=opset, huge=[10**10, 3, 8, 8]
    )
    with pytest.raises(InputError, match=cause):
        load(path)


def test_a_new_kind_of_output_takes_a_head_and_an_entry(load, tmp_path, monkeypatch):
    class BlueHead(Head):
        kind, noun, has_classes = "blue", "a blue channel", True

        def accepts(self, channels):
            return channels == 3

        def layer(self, values_chw, reading, placement):
            return Scores(values_chw[2:], probabilities=True, placement=placement)

    monkeypatch.setitem(HEADS, "blue", BlueHead())
    runner = load(models.write_linear(tmp_path / "m.onnx", np.eye(3)), kind="blue")
    rgba = np.uint8([[(255, 0, 0, 255), (0, 0, 255, 255)] * 16] * 24)
    assert runner.labels(Picture((rgba,))).tolist() == [[0, 1] * 16] * 24
    assert runner.engine.model.traits.gives_masks
    assert "blue" in kinds_for(3)
