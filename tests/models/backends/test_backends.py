"""Models from picture to masks, on the CPU and with CUDA."""

from contextlib import closing

import numpy as np
import pytest

from maskscope.app.media.opening import open_source
from maskscope.interop.frames.picture import Picture
from maskscope.interop.profiling.meter import Meter, Traffic
from maskscope.interop.system.errors import InputError, UnavailableError
from maskscope.models.backends import cuda, packages
from maskscope.models.backends.self_check import check_cuda, check_host, explain_failure
from maskscope.models.onnx.choices import Choices
from maskscope.models.onnx.spec import OnnxSpec
from maskscope.render.readback import Readback
from support import models
from support.engines import Runner
from support.scores import result_of

SIZE = (32, 24)
REAL_MODELS = {
    "twinlitenet": ("highway.mp4", Choices(), "NCHW", False),
    "road_segmentation_adas_0001": ("highway.mp4", Choices(1, bgr=True), "NHWC", True),
    "sinet_softmax": (
        "person.mkv",
        Choices(1, (102.89, 111.252, 126.912), (16048, 16019, 16921), True),
        "NCHW",
        True,
    ),
}


@pytest.fixture
def picture():
    return result_of(None, SIZE).picture


def brightest(picture):
    return picture.planes[0][..., :3].argmax(axis=-1)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("gives", ["NCHW", "NHWC"])
@pytest.mark.parametrize("takes", ["NCHW", "NHWC"])
def test_every_pair_of_layouts_gives_the_right_mask(load, tmp_path, picture, takes, gives, dtype):
    runner = load(models.write_linear(tmp_path / "m.onnx", takes=takes, gives=gives, dtype=dtype))
    model = runner.engine.model
    assert (model.input.layout, model.output.layout) == (takes, gives)
    assert np.array_equal(runner.labels(picture), brightest(picture))
    assert runner.engine.notes == ()


@pytest.mark.parametrize("then", [(), ("Sigmoid",)])
def test_one_channel_splits_at_its_own_threshold(load, tmp_path, picture, then):
    runner = load(models.write_linear(tmp_path / "m.onnx", [(8, 0, 0)], -4, then=then))
    assert runner.engine.model.output.probabilities == bool(then)
    assert np.array_equal(runner.labels(picture), picture.planes[0][..., 0] > 127)


def test_size_channel_order_and_output_follow_the_request(load, tmp_path, picture):
    path = models.write_linear(tmp_path / "m.onnx", size=("width", "height"))
    runner = load(path, size=SIZE, bgr=True, tensor="negated")
    assert np.array_equal(runner.labels(picture), picture.planes[0][..., 2::-1].argmin(axis=-1))


def test_each_result_keeps_its_own_scores_while_later_frames_run(stack, gpu, tmp_path):
    engine = Runner(stack, gpu, OnnxSpec(models.write_linear(tmp_path / "m.onnx"))).engine
    readback = stack.enter_context(closing(Readback(gpu, Meter(), Traffic.EXPORT)))
    pictures = [result_of(None, SIZE).picture for _ in range(3)]
    for n, picture in enumerate(pictures):
        picture.planes[0][..., :3] = np.eye(3)[n] * 255
    results = [stack.enter_context(engine.process(picture)) for picture in pictures]
    assert [set(readback.masks(result).labels.ravel()) for result in results] == [{0}, {1}, {2}]


def test_a_node_left_on_the_cpu_is_named_and_the_model_still_runs(stack, gpu, tmp_path, picture):
    path = models.write_linear(tmp_path / "m.onnx", then=("Hardmax", "Atanh", "Tanh"))
    runner = Runner(stack, gpu, OnnxSpec(path))
    assert np.array_equal(runner.labels(picture), brightest(picture))
    on_cpu, no_graph = runner.engine.notes
    assert "Hardmax" in on_cpu
    assert "without a CUDA graph" in no_graph


@pytest.mark.parametrize(
    "steps", ["a = Atanh(x)  y = Tanh(a)", "a = Tanh(x)  y = Atanh(a)"], ids=["first", "last"]
)
def test_each_frame_reaches_a_node_that_only_the_cpu_has(load, tmp_path, picture, steps):
    graph = f"(float[1,3,24,32] x) => (float[1,3,24,32] y) {{ {steps} }}"
    runner = load(models.write(tmp_path / "m.onnx", graph), scale=1 / 300, kind="scores")
    for _ in range(3):
        picture = Picture((np.roll(picture.planes[0], 5, axis=1),))
        assert np.array_equal(runner.labels(picture), brightest(picture))


def test_an_unknown_output_lists_the_known_ones(load, tmp_path):
    with pytest.raises(InputError, match="--tensor takes scores, negated"):
        load(models.write_linear(tmp_path / "m.onnx"), tensor="logits")


def real_frame(data, name):
    source, picture = open_source(str(data / "videos" / REAL_MODELS[name][0]), 30)
    source.close()
    return picture, OnnxSpec(data / "models" / f"{name}.onnx", REAL_MODELS[name][1])


@pytest.mark.parametrize("name", REAL_MODELS)
def test_a_real_model_finds_the_road_or_the_person(stack, data, name):
    picture, request = real_frame(data, name)
    runner = Runner(stack, None, request)
    model, labels = runner.engine.model, runner.labels(picture)
    assert (model.output.layout, model.output.probabilities) == REAL_MODELS[name][2:]
    height, width = labels.shape
    assert (labels[10, 10], labels[height * 9 // 10, width // 2]) == (0, 1)


@pytest.mark.parametrize("name", REAL_MODELS)
def test_cuda_agrees_with_the_cpu_on_a_real_model(stack, gpu, data, name):
    picture, request = real_frame(data, name)
    cuda, cpu = (Runner(stack, device, request).labels(picture) for device in (gpu, None))
    assert (cuda == cpu).mean() > 0.9999


def test_the_cpu_passes_its_check():
    assert check_host("cpu").available


def test_cuda_passes_its_check(gpu):
    outcome = check_cuda(gpu)
    assert outcome.available, outcome.reason


def test_without_cudnn_only_onnx_models_are_refused(gpu, stream, monkeypatch):
    def fail():
        raise UnavailableError("The CUDA library libcudnn.so.9 was not found.")

    monkeypatch.setattr(gpu, "why_no_onnx", None)
    monkeypatch.setattr(cuda, "_load_libraries", fail)
    outcome = check_cuda(gpu)
    assert outcome.available
    assert "Only SAM 2.1 in float16" in outcome.reason
    with pytest.raises(UnavailableError, match="libcudnn"):
        cuda.CudaBackend(stream).open(None)


def test_packages_that_overwrite_each_other_are_named(tmp_path, monkeypatch):
    assert not packages.runtime_conflict()
    for name in ("onnxruntime_directml", "nvidia_cudnn_cu12", "nvidia_cudnn_cu13"):
        (tmp_path / f"{name}-1.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    assert "install onnxruntime-directml alone" in packages.runtime_conflict()
    assert "overwrite each other" in packages.cudnn_conflict()
    assert "PyTorch for CUDA 13" in explain_failure("CUDA", "libcudnn.so.9 is not there")


def test_missing_cudnn_gets_its_remedy():
    reason = explain_failure("CUDA", "libcudnn.so.9: cannot open shared object file")
    assert "cuDNN 9 for CUDA 13 is missing" in reason
    assert ".[cuda]" in reason
