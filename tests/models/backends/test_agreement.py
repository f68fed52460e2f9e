"""Comparing answers, finding the faulty node, and the check against the CPU."""

from contextlib import closing

import numpy as np
import onnx
import pytest

from maskscope.app.runtime.cpu_check import CpuCheck
from maskscope.app.runtime.engine import HostEngine
from maskscope.interop.profiling.meter import Meter
from maskscope.models.backends.agreement import TOLERANCE, difference
from maskscope.models.backends.backend import Execution, OnnxModel
from maskscope.models.backends.cuda import CudaBackend
from maskscope.models.backends.host import HostBackend
from maskscope.models.backends.rewrite import rewritten
from maskscope.models.comparison import compare
from maskscope.models.onnx.spec import OnnxSpec
from support import models
from support.scores import result_of

NAN, INF = np.nan, np.inf


class Faulty(HostBackend):
    """The CPU, but for one node of the graph, which it takes for another."""

    def __init__(self, node, wrong="Sub"):
        super().__init__()
        self.name, self.where, self.device, self.fault = (
            "faulty",
            "with a fault",
            node,
            (node, wrong),
        )

    def open(self, model):
        proto = model.proto()
        for node in proto.graph.node:
            node.op_type = self.fault[1] if node.name == self.fault[0] else node.op_type
        return HostBackend().open(OnnxModel(model.name, proto.SerializeToString()))


def adds_of(unet):
    """But for the first, which adds the second input's zeros."""
    return [node.name for node in onnx.load(unet.path).graph.node if node.op_type == "Add"][1:]


@pytest.fixture
def unet(tmp_path):
    return OnnxSpec(models.write_unet(tmp_path / "m.onnx", 32, 4, nodes=150))


@pytest.mark.parametrize(
    ("tried", "reference", "agree"),
    [
        ([0, 10.009], [0, 10], True),
        ([0, 10.011], [0, 10], False),
        ([0, 0], [0, 0], True),
        ([0, 1e-9], [0, 0], False),
        ([1, 1.0000001], [1, 1], True),
        ([NAN, INF, 1], [NAN, INF, 1], True),
        ([NAN, NAN], [NAN, NAN], False),
        ([NAN, 1], [0, 1], False),
        ([INF, 1], [-INF, 1], False),
        ([1, 2, 3], [1, 2], False),
        ([], [], True),
    ],
)
def test_answers_agree_within_a_thousandth_of_their_range(tried, reference, agree):
    assert difference("y", np.float32(tried), np.float32(reference), TOLERANCE).agree == agree


def test_a_few_labels_may_flip():
    ids = np.zeros(5000, np.int64)
    assert [difference("y", (np.arange(5000) < n) * 9, ids, TOLERANCE).agree for n in (4, 6)] == [
        True,
        False,
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_the_first_node_that_differs_is_found(unet, order):
    adds = adds_of(unet)
    picture = result_of(None, (32, 32)).picture
    for name in (adds[0], adds[len(adds) // 2], adds[-1]):
        found = compare(unet, picture, None, [Faulty(name), HostBackend()][::order])
        assert (found.agree, found.node) == (False, (name, "Add"))
    sound = compare(unet, picture, None, [Faulty("none"), HostBackend()][::order])
    assert (sound.agree, sound.node, sound.max_difference) == (True, None, 0)


def warnings_of(request, backend):
    with closing(HostEngine(request, Meter(), backend)) as engine:
        engine.prepare()
        return CpuCheck(engine).run()


def test_a_model_is_checked_against_the_cpu_once(unet, monkeypatch):
    add = adds_of(unet)[0]
    (warning,) = warnings_of(unet, Faulty(add))
    assert "answers otherwise with a fault than on the CPU: 'logits' differs by" in warning
    assert warnings_of(unet, Faulty("none")) == []
    monkeypatch.setattr("maskscope.models.onnx.segmenter.differences", None)
    assert warnings_of(unet, Faulty(add)) == [warning]


def test_an_aborted_check_says_and_remembers_nothing(unet):
    add = adds_of(unet)[0]
    with closing(HostEngine(unet, Meter(), Faulty(add))) as engine:
        (check := CpuCheck(engine)).abort()
        assert check.run() == []
    assert warnings_of(unet, Faulty(add))


@pytest.mark.parametrize(
    ("step", "fault"), [("Sub(x, x)", "only zeros"), ("Log(x)", "NaN or infinities")]
)
def test_an_answer_of_zeros_or_no_numbers_is_a_warning(load_with, tmp_path, step, fault):
    graph = f"(float[1,3,8,8] x) => (float[1,3,8,8] logits) {{ logits = {step} }}"
    runner = load_with(Execution(), models.write(tmp_path / "m.onnx", graph))
    assert f"answers a test pattern with {fault}" in CpuCheck(runner.engine).run()[0]


UPSAMPLES = {
    7: 'logits = Upsample<mode="{mode}", scales=[1.0, 1.0, {scale}, {scale}]>(a)',
    9: "s = Constant<value=float[4] {{1, 1, {scale}, {scale}}}>() "
    'logits = Upsample<mode="{mode}">(a, s)',
}


def upsampler(path, opset, mode, scale):
    steps = "a = Slice<starts=[0], ends=[3], axes=[1]>(x)  " + UPSAMPLES[opset].format(
        mode=mode, scale=scale
    )
    return models.write(
        path, f"(float[1,3,10,10] x) => (float[1,3,h,w] logits) {{ {steps} }}", opset
    )


@pytest.mark.parametrize("opset", UPSAMPLES)
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_the_rewrite_keeps_the_meaning_and_spares_whole_scales(tmp_path, opset, mode):
    backend, feed = (
        HostBackend(),
        {"x": np.random.default_rng(0).random((1, 3, 10, 10), np.float32)},
    )
    backend.name = "cuda"  # only to be offered the rewrite
    whole = OnnxModel("m", upsampler(tmp_path / "a.onnx", opset, mode, 2.0), opset=opset)
    assert (rewritten(whole, backend) is whole, backend.remarks) == (True, [])
    model = OnnxModel("m", upsampler(tmp_path / "b.onnx", opset, mode, 2.7), opset=opset)
    mended = rewritten(model, backend)
    assert "Upsample" not in [node.op_type for node in mended.proto().graph.node]
    before, after = (HostBackend().open(m).run_once(["logits"], feed)[0] for m in (model, mended))
    assert np.array_equal(before, after)


@pytest.mark.parametrize("opset", UPSAMPLES)
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_cuda_is_right_with_the_rewrite_and_caught_without(stream, tmp_path, opset, mode):
    request = OnnxSpec(upsampler(tmp_path / "m.onnx", opset, mode, 2.7))
    for rewrites in (True, False):
        with closing(CudaBackend(stream, Execution(rewrites=rewrites))) as cuda:
            found = compare(request, result_of(None, (10, 10)).picture, None, [cuda, HostBackend()])
        assert (found.agree, found.node and found.node.op) == (
            (True, None) if rewrites else (False, "Upsample")
        )
