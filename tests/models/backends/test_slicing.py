"""A model in pieces gives what it gives whole. How long they take is for the benchmark."""

import gc
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from maskscope.app.media.demo import DemoSource, nearest_balloon
from maskscope.app.runtime.machine import Machine
from maskscope.models.backends import cut_points, sliced_session, slicing
from maskscope.models.backends.backend import CancelledError, Execution, OnnxModel
from maskscope.models.backends.cut_points import Slices, pack
from maskscope.models.backends.graph import Graph
from maskscope.models.backends.host import HostBackend
from maskscope.models.model import FrameContext
from maskscope.models.sam2.spec import SamSpec
from maskscope.models.tracking.annotations import Annotations
from support import models
from support.engines import Runner
from support.scores import result_of
from support.tracking import with_boxes

TINY_BUDGET = Execution(budget_ms=1e-6)


@pytest.fixture
def backend_with(any_backend, stack):
    machine = stack.enter_context(closing(Machine(None)))
    return lambda how: stack.enter_context(machine.backend(any_backend, how, lambda _: None))


def feed_for(**shapes):
    random = np.random.default_rng(0)
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def assert_same_in_pieces(backend, path, feed, bounds=None):
    """Cut wherever it may be, unless `bounds` says where."""
    model = OnnxModel("m", path)
    graph = Graph(model, feed)
    bounds = bounds or pack([1] * len(graph.steps), 1, graph.cut_prices)
    parts = list(sliced_session.open_pieces(graph, backend, feed, bounds))
    slices = Slices("m", 1, [1] * len(parts), [1] * len(parts), None)
    with (
        closing(sliced_session.SlicedSession(backend, graph, parts, slices)) as sliced,
        closing(HostBackend().open(model)) as whole,
    ):
        assert len(parts) > 1
        for fed in (feed, {name: -array for name, array in feed.items()}):
            ours, theirs = (s.run_once(graph.outputs, fed) for s in (sliced, whole))
            for a, b in zip(ours, theirs, strict=True):
                np.testing.assert_allclose(a, b, atol=1e-4 * np.abs(b).max())
    return graph


@pytest.mark.parametrize("seed", range(20))
def test_packing_keeps_within_the_budget_but_for_what_cannot_be_cut(seed):
    random = np.random.default_rng(seed)
    costs = (random.exponential(1, 60) * random.integers(0, 2, 60)).tolist()
    may_cut = (random.random(60) > 0.2 * (seed % 2)).tolist()
    bounds = pack(costs, 3, np.where(may_cut, random.integers(1, 9, 60), np.inf).tolist())
    assert (bounds[0], bounds[-1], sorted(set(bounds))) == (0, 60, bounds)
    assert all(may_cut[n] for n in bounds[1:-1])
    for start, stop in zip(bounds, bounds[1:], strict=False):  # noqa: RUF007
        cuts = [n for n in range(start + 1, stop) if may_cut[n]]
        could_be_cut = any(sum(costs[start:n]) and sum(costs[n:stop]) for n in cuts)
        assert sum(costs[start:stop]) <= 3 or not could_be_cut


def test_packing_cuts_where_it_is_cheapest():
    assert pack([1] * 6, 4, [5, 5, 5, 2, 5, 5]) == [0, 3, 6]


def test_a_unet_of_600_nodes_gives_the_same_in_pieces(backend_with, tmp_path):
    path, feed = (
        models.write_unet(tmp_path / "m.onnx", 32, 4),
        feed_for(x=(1, 3, 32, 32), offset=(1, 4, 1, 1)),
    )
    graph = assert_same_in_pieces(
        backend_with(TINY_BUDGET), path, feed, [0, 1, 77, 78, 300, 451, 600]
    )
    assert (len(graph.steps), graph.is_static) == (600, True)


GRAPHS = {
    "shapes": """(float[n,3,4,4] x) => (float[n,48] y) {
        a = Relu(x)  s = Shape(a)  zero = Constant<value_ints=[0]>()  rows = Gather(s, zero)
        b = Sigmoid(a)  rest = Constant<value_ints=[-1]>()  to = Concat<axis=0>(rows, rest)
        c = Reshape(b, to)  y = Neg(c) }""",
    "unsorted": """(float[1,3,4,4] x) => (float[1,3,4,4] y) {
        y = Add(b, a)  b = Relu(a)  a = Abs(x) }""",
    "early output": """(float[1,3,4,4] x) => (float[1,3,4,4] a, float[1,3,4,4] y) {
        a = Relu(x)  unused = Exp(a)  b = Add(a, x)  y = Mul(b, a) }""",
    "sequence": """(float[1,3,4,4] x) => (float[1,3,4,4] y) {
        a = Relu(x)  parts = SplitToSequence<axis=1>(a)  b = Abs(x)
        c = ConcatFromSequence<axis=1>(parts)  y = Add(b, c) }""",
    "branch": """(float[1,3,4,4] x) => (float[1,3,4,4] y) {
        a = Relu(x)  sum = ReduceSum<keepdims=0>(x)  zero = Constant<value_float=0.0>()
        up = Greater(sum, zero)
        y = If(up) <then_branch = t () => (float[1,3,4,4] p) { p = Neg(a) },
                    else_branch = e () => (float[1,3,4,4] q) { q = Abs(x) }> }""",
    "computed axes": """(float[1,3,4,4] x) => (float[1,3,4,4] y) {
        sum = ReduceSum<keepdims=0>(x)  zero = Constant<value_float=0.0>()  up = Greater(sum, zero)
        one = Cast<to=7>(up)  two = Constant<value_ints=[2]>()  axes = Add(one, two)
        r = ReduceSum(x, axes)  s = Shape(r)  f = Cast<to=1>(s)  y = Mul(x, f) }""",
    "function": """(float[1,3,4,4] x) => (float[1,3,4,4] y) { a = plugins.Count(x)  y = Mul(x, a) }
        <domain: "plugins", opset_import: ["": 17]> Count (p) => (q) {
        r = Relu(p)  n = NonZero(r)  s = Size(n)  q = Cast<to=1>(s) }""",
    "text": """(float[1,3,4,4] x) => (float[1,3,4,4] y) {
        a = Relu(x)  s = Cast<to=8>(a)  b = Abs(x)  c = Cast<to=1>(s)  y = Add(b, c) }""",
    "stored output": """(float[1,3,4,4] x) => (float[1,3,4,4] y, float[1] w) <float[1] w = {2}> {
        a = Mul(x, w)  y = Relu(a) }""",
    "data decides a shape": """(float[1,3,4,4] x) => (float[4,n] y) {
        a = Relu(x)  b = NonZero(a)  s = Shape(b)  c = Cast<to=1>(b)  y = Reshape(c, s) }""",
}


@pytest.mark.parametrize("name", GRAPHS)
def test_an_awkward_graph_may_be_cut_anywhere(backend_with, tmp_path, name):
    path = models.write(tmp_path / "m.onnx", GRAPHS[name])
    assert_same_in_pieces(backend_with(TINY_BUDGET), path, feed_for(x=(1, 3, 4, 4)))


def test_frames_run_in_pieces_with_sliders_and_state_and_can_be_cancelled(load_with, tmp_path):
    unet, picture = (
        models.write_unet(tmp_path / "m.onnx", 32, 4, nodes=40),
        result_of(None, (32, 32)).picture,
    )
    whole, sliced = (load_with(Execution(budget), unet) for budget in (0, 1e-6))
    for offset in (0.5, -2):
        for runner in (whole, sliced):
            runner.tune(values={"offset": (offset,)})
        assert (sliced.labels(picture) == whole.labels(picture)).mean() > 0.998
    assert (len(sliced.engine.runs_on.slices[0].pieces_ms), whole.engine.runs_on.slices) == (40, [])
    asked = []
    with pytest.raises(CancelledError):
        sliced.decoded(
            picture,
            FrameContext(Annotations(), is_cancelled=lambda: asked.append(1) or len(asked) > 3),
        )
    assert (sliced.labels(picture) == whole.labels(picture)).mean() > 0.998

    counter, frame_context = (
        load_with(TINY_BUDGET, models.write_counter(tmp_path / "c.onnx"), size=(8, 8)),
        FrameContext(Annotations()),
    )
    counter.tune(values={"downsample_ratio": (0.5,)})
    depths = [counter.decoded(replace(picture, index=n), frame_context)[0] for n in range(3)]
    assert [(depth.shape, depth.max()) for depth in depths] == [((4, 4), n) for n in (1, 2, 3)]


def test_a_load_may_be_stopped_while_it_is_timed(backend_with, tmp_path):
    def progress(line):
        if "piece 4" in line:
            raise CancelledError(line)

    backend, model = (
        backend_with(TINY_BUDGET),
        OnnxModel("m", models.write_unet(tmp_path / "m.onnx", 32, 4, nodes=150)),
    )
    backend.progress = progress
    with pytest.raises(CancelledError, match="Timing m: piece 4 of 7"):
        slicing.open_session(backend, model, feed_for(x=(1, 3, 32, 32), offset=(1, 4, 1, 1)))
    gc.collect()  # a value that outlived its session would crash here


def test_a_piece_that_fails_names_its_node(backend_with, tmp_path):
    graph = """(float[1,3,8,8] x) => (float[1,3,8,8] y) {
        a = Relu(x)  b = Sigmoid(a)  c = Expand(b, huge)  y = ReduceMax<axes=[0]>(c) }"""
    model = OnnxModel("m", models.write(tmp_path / "m.onnx", graph, huge=[10**10, 3, 8, 8]))
    with pytest.raises(Exception, match="Expand node") as caught:
        slicing.open_session(backend_with(TINY_BUDGET), model, feed_for(x=(1, 3, 8, 8)))
    del caught  # with the values in its frames
    gc.collect()


def test_a_model_that_cannot_be_cut_runs_whole_if_no_budget_was_given(tmp_path, monkeypatch):
    monkeypatch.setattr(slicing, "_LARGE", 0)
    monkeypatch.setattr(Graph, "piece", lambda *_: 1 / 0)
    model, feed = (
        OnnxModel("m", models.write(tmp_path / "m.onnx", GRAPHS["unsorted"])),
        feed_for(x=(1, 3, 4, 4)),
    )
    (backend := HostBackend()).is_gpu = True
    assert np.array_equal(
        slicing.open_session(backend, model, feed).run_once(["y"], feed)[0], 2 * abs(feed["x"])
    )
    assert "could not be timed in pieces, and runs whole" in backend.notes[0]


def test_a_large_model_is_timed_in_small_pieces_and_sliced_if_slow_and_never_run_whole(
    tmp_path, monkeypatch
):
    """The CPU stands in for a GPU, and every model for a large and slow one."""
    for module, name in ((slicing, "_LARGE"), (slicing, "SLOW_MS"), (cut_points, "SLOW_MS")):
        monkeypatch.setattr(module, name, 1e-3)
    model = OnnxModel("m", models.write_unet(tmp_path / "m.onnx", 32, 4, nodes=60))
    feed, counts = feed_for(x=(1, 3, 32, 32), offset=(1, 4, 1, 1)), []
    for _ in range(2):
        with closing(backend := HostBackend()):
            backend.is_gpu, opened, plain = True, [], backend.open
            backend.open = lambda m, opened=opened, plain=plain: opened.append(m) or plain(m)
            slicing.open_session(backend, model, feed)
            assert max(len(piece.proto().graph.node) for piece in opened) <= 24
            assert (backend.slices[0].whole_ms, "is cut into pieces" in backend.notes[0]) == (
                None,
                True,
            )
            counts.append(len(opened))
    assert counts[1] < counts[0]  # the times were remembered


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_sam_in_pieces_finds_the_same_masks(stack, gpu, tiny, precision):
    request, masks = SamSpec(tiny, 256, precision), []
    pictures = [DemoSource().picture(index) for index in range(7)]
    for budget in (0, 0.2):
        runner = Runner(stack, gpu, request, execution=Execution(budget))
        annotations = with_boxes(pictures[0], {1: nearest_balloon(0)}).annotations
        for picture in pictures:
            if budget and picture.index == 5:  # a cancelled frame leaves no trace
                with pytest.raises(CancelledError):
                    runner.decoded(
                        picture, FrameContext(annotations, 1, True, is_cancelled=lambda: True)
                    )
            labels = runner.decoded(picture, FrameContext(annotations, 1, picture.index > 0))[0]
        masks.append(labels)
        assert bool(runner.engine.runs_on.slices) == bool(budget)
    assert (masks[0].any(), (masks[0] == masks[1]).mean() > 0.99999) == (True, True)
