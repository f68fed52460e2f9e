"""Models as their makers export them, on a scene with a red and a green box."""

import numpy as np
import pytest
from PIL import Image

from maskscope.interop.frames.picture import Picture
from maskscope.interop.system.errors import InputError
from maskscope.models.onnx.choices import Choices
from maskscope.models.onnx.plan import Plan
from maskscope.models.onnx.sidecar import read_sidecar, write_sidecar
from maskscope.models.onnx.spec import OnnxSpec
from maskscope.models.preprocessing.input_spec import Fit, Preprocessing, Resize
from maskscope.render.style import default_hidden
from support import models

RGBA, RED, GREEN = models.two_boxes()
SCENE = Picture((RGBA,))
ULTRALYTICS = {"author": "Ultralytics", "task": "semantic", "stride": "32", "imgsz": "[96, 128]"}


@pytest.fixture
def write(tmp_path):
    return lambda graph, **more: models.write(tmp_path / "m.onnx", graph, **more)


def linear(tmp_path, weights, bias, **more):
    return models.write_linear(tmp_path / "m.onnx", weights, bias, (96, 64), **more)


def output_doubts(runner):
    return " ".join(runner.engine.model.output.doubts)


@pytest.mark.parametrize("gives", ["NCHW", "NHWC"])
@pytest.mark.parametrize("names", [None, ("r", "g"), ("background", "r", "g")], ids=str)
def test_a_sigmoid_for_each_class_leaves_a_background(load, tmp_path, gives, names):
    path = linear(tmp_path, 20 * np.eye(3)[:2], -10, gives=gives, then=["Sigmoid"])
    runner = load(path, labels=names)
    assert np.array_equal(runner.labels(SCENE), RED + 2 * GREEN)
    assert runner.engine.model.names == (("background", "r", "g") if names else ())
    assert ("--kind" in output_doubts(runner)) == (not names)
    assert np.array_equal(load(path, kind="scores").labels(SCENE), GREEN)


@pytest.mark.parametrize(
    ("outputs", "ending"),
    [
        ("float[1,2,64,96] l, float[1,2,64,96] p", ""),
        ("float[1,2,64,96] y", "y = Mul(p, white)"),
        ("uint8[1,2,64,96] y", "big = Mul(white, p)  y = Cast<to=2>(big)"),
        ("uint8[1,2,64,96] y", "y = QuantizeLinear(p, step)"),
        ("int8[1,2,64,96] y", "y = QuantizeLinear(p, step, least)"),
        ("bool[1,2,64,96] y", "y = Greater(p, half)"),
    ],
)
def test_sigmoids_are_split_at_a_half_however_they_are_stored(load, write, outputs, ending):
    graph = f"""(float[1,3,64,96] x) => ({outputs}) {{
        l = Conv(x, k, b)  p = Sigmoid(l)  {ending} }}"""
    constants = {"white": 255, "step": 1 / 256, "half": 0.5, "b": [-1, -1]}
    constants["k"] = 2 * np.eye(3)[:2, :, None, None]  # so the background is at 0.27
    arrays = {key: np.float32(value) for key, value in constants.items()} | {"least": np.int8(-128)}
    path = write(graph, **{key: array for key, array in arrays.items() if key in graph})
    assert np.array_equal(load(path, labels=("r", "g")).labels(SCENE), RED + 2 * GREEN)


def test_three_named_channels_are_scores_though_they_look_like_the_input(load, tmp_path):
    path = linear(tmp_path, np.diag([1, 1, 0]), (0, 0, 0.5), gives="NCHW")
    labels = load(path, labels=("red", "green", "background")).labels(SCENE)
    assert np.array_equal(labels, 2 - 2 * RED - GREEN)


def test_multilabel_logits_are_a_doubt_that_kind_settles(load, tmp_path):
    path = linear(tmp_path, 20 * np.eye(3)[:2], -10)
    assert "or else multilabel" in output_doubts(load(path))
    assert np.array_equal(load(path, kind="multilabel").labels(SCENE), RED + 2 * GREEN)


@pytest.mark.parametrize("names", [None, ("background", "r")], ids=str)
def test_sigmoids_with_a_channel_for_the_background_keep_their_ids(load, tmp_path, names):
    path = linear(tmp_path, [(-20, 0, 0), (20, 0, 0)], (10, -10), then=["Sigmoid"])
    assert np.array_equal(load(path, labels=names).labels(SCENE), RED)


def test_an_ultralytics_export_is_letterboxed_and_its_last_class_is_background(load, write):
    graph = """(float[n,3,h,w] images) => (uint8[n,h,w] output0) {
        logits = Conv(images, k, b)  ids = ArgMax<axis=1, keepdims=0>(logits)
        output0 = Cast<to=2>(ids) }"""
    metadata = {**ULTRALYTICS, "names": "{0: 'red', 1: 'green', 2: 'background'}"}
    weights = np.diag(np.float32([1, 1, 0]))[..., None, None]
    runner = load(write(graph, metadata=metadata, k=weights, b=np.float32([0, 0, 0.5])))
    model = runner.engine.model
    assert (model.input.size, model.doubts, default_hidden(model.names)) == ((128, 96), (), {2})
    assert model.plan.how == Preprocessing(fit=Fit.LETTERBOX, pad=114, resize=Resize.OPENCV)
    assert np.count_nonzero(runner.labels(SCENE) != 2 - 2 * RED - GREEN) < 64  # an edge or two


THRESHOLD = """(float[1,3,64,96] x) => ({0}[1,64,96] y) {{
    red = Gather<axis=1>(x, first)  on = Greater(red, half)  bit = Cast<to=1>(on)
    level = Mul(bit, white)  y = Cast<to={1}>(level) }}"""


def thresholded(write, dtype, to, white, **more):
    constants = {"first": np.array(0), "half": np.float32(0.5), "white": np.float32(white)}
    return write(THRESHOLD.format(dtype, to), **constants, **more)


def test_an_ultralytics_export_of_one_class_names_the_foreground(load, write):
    runner = load(thresholded(write, "uint8", 2, 1, metadata={**ULTRALYTICS, "names": "{0: 'r'}"}))
    assert np.array_equal(runner.labels(SCENE), RED)
    assert (runner.engine.model.names, runner.engine.model.doubts) == (("background", "r"), ())


@pytest.mark.parametrize(
    ("dtype", "to", "white"),
    [("int64", 7, 255), ("int32", 6, 255), ("float", 1, 255), ("int32", 6, 65535)],
)
def test_a_map_of_black_and_white_is_one_mask_in_any_type(load, write, dtype, to, white):
    labels, _, counts = load(thresholded(write, dtype, to, white)).decoded(SCENE)
    assert (np.array_equal(labels, RED), counts.pixels) == (True, (5376, 768))


def test_a_map_of_0_and_255_is_a_mask_though_the_test_pattern_leaves_it_empty(load, write):
    graph = """(float[1,3,64,96] x) => (int64[1,1,64,96] y) {
        red = Slice(x, first, second, second)
        large = AveragePool<kernel_shape=[15,15], pads=[7,7,7,7]>(red)  on = Greater(large, most)
        bit = Cast<to=7>(on)  white = Constant<value=int64 {255}>()  y = Mul(white, bit) }"""
    runner = load(write(graph, first=[0], second=[1], most=np.float32(0.99)), labels=("box",))
    assert runner.engine.model.names == ("background", "box")
    assert runner.decoded(SCENE)[2].pixels == (96 * 64 - 180, 10 * 18)


@pytest.fixture
def empty(tmp_path):
    """The scene without its red box, at twice the size."""
    image = Image.fromarray(RGBA * np.uint8([0, 1, 0, 1]))
    image.resize((192, 128), Image.Resampling.NEAREST).save(tmp_path / "empty.png")
    return tmp_path / "empty.png"


@pytest.mark.parametrize("sides", ["h,w", "64,96"])
def test_a_second_picture_is_preprocessed_like_the_frame(load, tmp_path, empty, sides):
    path = models.write_matting(tmp_path / "m.onnx", sides)
    with pytest.raises(InputError, match="--set bgr=FILE"):
        OnnxSpec(path).check_complete()
    OnnxSpec(path, Choices(values={"bgr": (0,)})).check_complete()
    runner = load(path, values={"bgr": empty}, size=(96, 64))
    assert np.array_equal(runner.labels(SCENE), RED)
    runner.tune(mean=(0.1, 0.9, 0.3), bgr=True, crop=(8, 0, 96, 64), fit=Fit.LETTERBOX, pad=200)
    assert np.array_equal(runner.labels(SCENE), RED)


def test_a_trimap_gets_its_picture_in_grey_from_0_to_1(load, write, tmp_path):
    Image.fromarray(GREEN).save(trimap := tmp_path / "t.png")
    path = write(
        "(float[1,1,h,w] trimap, float[1,3,h,w] x) => (float[1,1,h,w] pha) { pha = Abs(trimap) }"
    )
    with pytest.raises(InputError, match="--set trimap=FILE"):
        OnnxSpec(path).check_complete()
    runner = load(path, values={"trimap": trimap}, size=(96, 64), mean=(1, 2, 3))
    assert np.array_equal(runner.labels(SCENE), GREEN)


def test_the_toml_file_names_a_picture_from_its_own_folder(tmp_path, empty):
    path = models.write_matting(tmp_path / "m.onnx")
    assert 'bgr = "empty.png"' in write_sidecar(path, Choices(values={"bgr": empty})).read_text()
    assert read_sidecar(path).pictures == [empty]
    assert empty in OnnxSpec(path).files()
    assert empty in Plan.read(OnnxSpec(path)).stamps


def test_a_picture_that_cannot_be_used_is_named(tmp_path, empty):
    path = models.write_matting(tmp_path / "m.onnx")
    Image.new("I;16", (8, 8)).save(tmp_path / "deep.png")
    causes = {"gone.png": "does not exist", "m.onnx": "as a picture", "deep.png": "than 8 bits"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            Plan.read(OnnxSpec(path, Choices(values={"bgr": tmp_path / name})))
    with pytest.raises(InputError, match=r"takes numbers with commas, not 'empty\.png'"):
        Plan.read(OnnxSpec(models.write_decoder(path), Choices(values={"z": empty})))


def halving(write, stride, last="Concat<axis=1>(x, up)", sides="h,w"):
    graph = f"""(float[1,3,{sides}] x) => (float[1,c,p,q] logits) {{
        down = AveragePool<kernel_shape=[{stride},{stride}], strides=[{stride},{stride}]>(x)
        up = Resize(down, , by)  logits = {last} }}"""
    return write(graph, by=np.float32([1, 1, stride, stride]))


@pytest.mark.parametrize(
    ("stride", "works"),
    [(8, (328, 176)), (14, (336, 182)), (32, (320, 192)), (64, (320, 192))],
)
def test_a_size_that_must_be_a_multiple_is_refused_with_one_that_works(load, write, stride, works):
    path = halving(write, stride)
    with pytest.raises(
        InputError, match="multiple of {}; give --size {}x{}".format(stride, *works)
    ):
        load(path, size=(330, 180))
    assert load(path, size=works).engine.model.output_size == works


def test_a_fixed_side_stays_in_the_size_that_works(load, write):
    with pytest.raises(InputError, match="multiple of 16; give --size 96x48"):
        load(halving(write, 16, sides="48,w"), size=(100, 48))


def test_a_model_that_fails_at_every_size_keeps_its_own_error(load, write):
    with pytest.raises(InputError, match="Reshape"):
        load(
            write("(float[1,3,h,w] x) => (float[7] y) { y = Reshape(x, s) }", s=[7]), size=(50, 50)
        )


def test_a_model_that_drops_an_edge_of_its_input_is_a_doubt(load, write):
    path = halving(write, 32, "Identity(up)")
    assert "--size 320x160" in " ".join(load(path, size=(320, 180)).engine.model.doubts)
    assert "--size" not in " ".join(load(path, size=(320, 160)).engine.model.doubts)


def test_a_name_for_the_ignored_id_does_not_shift_the_names_of_sigmoids(load, tmp_path):
    path = linear(tmp_path, 20 * np.eye(3)[:2], -10, then=["Sigmoid"])
    runner = load(path, labels=("r", "g", *[""] * 253, "void"))
    assert runner.engine.model.names == ("background", "r", "g")
    assert np.array_equal(runner.labels(SCENE), RED + 2 * GREEN)


@pytest.mark.parametrize(("dtype", "to", "white"), [("uint8", 2, 255), ("float", 1, 1)])
def test_names_for_0_and_255_are_those_of_a_mask(load, write, dtype, to, white):
    runner = load(thresholded(write, dtype, to, white), labels=("background", *[""] * 254, "box"))
    assert runner.engine.model.names == ("background", "box")
    assert np.array_equal(runner.labels(SCENE), RED)


def test_a_matte_is_shown_though_its_colours_come_first(load, write):
    path = write("""(float[1,3,64,96] src) => (float[1,3,64,96] fgr, float[1,1,64,96] pha) {
        fgr = Identity(src)  pha = ReduceMax<axes=[1]>(src) }""")
    assert np.array_equal(load(path).labels(SCENE), RED | GREEN)
    assert load(path, tensor="fgr").engine.model.output.kind == "picture"
