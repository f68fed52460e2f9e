"""What is inferred from shapes, names and values. No model runs here."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from maskscope.interop.system.errors import InputError
from maskscope.models.onnx.choices import Choices
from maskscope.models.onnx.description import Description
from maskscope.models.onnx.header import Header, Tensor
from maskscope.models.onnx.output_detection import classify_outputs
from maskscope.models.onnx.output_values import colour_bars
from maskscope.models.onnx.plan import Plan
from maskscope.models.onnx.spec import OnnxSpec
from maskscope.models.onnx.trial import infer_outputs
from maskscope.models.preprocessing.input_spec import InputSpec, Layout

FLOAT, PICTURE = np.dtype(np.float32), (1, 3, 64, 64)


def tensors(shapes):
    """A shape may end with its dtype."""
    return tuple(
        Tensor(name, s[:-1], np.dtype(s[-1]))
        if s and isinstance(s[-1], str)
        else Tensor(name, s, FLOAT)
        for name, s in shapes.items()
    )


def plan(inputs, outputs=None, **said):
    inputs = inputs if isinstance(inputs, dict) else {"x": inputs}
    header = Header(tensors(inputs), tensors(outputs or {"y": None}), 17, {}, {})
    return Plan(OnnxSpec(Path("m.onnx"), Choices(**said)), header, (), (), {})


def describe(inputs, answers, **said):
    """An answer that is a shape gets logits."""
    answers = answers if isinstance(answers, dict) else {"y": answers}
    planned = plan(inputs, dict.fromkeys(answers), **said)
    arrays = {n: noise(a, -9, 9) if isinstance(a, tuple) else a for n, a in answers.items()}
    return Description.of(
        planned, infer_outputs(planned, lambda names, _: [arrays[n] for n in names])[0]
    )


def noise(shape, low, high, dtype=np.float32):
    return np.random.default_rng(0).uniform(low, high, shape).astype(dtype)


@pytest.mark.parametrize(
    ("declared", "layout", "shape", "doubt"),
    [
        ((1, 3, 24, 32), "NCHW", None, None),
        ((1, 24, 32, 3), "NHWC", None, None),
        ((3, 24, 32), "CHW", None, None),
        ((24, 32, 3, "uint8"), "HWC", (24, 32, 3), None),
        ((8, 1, 24, 32, "float16"), "NCHW", (8, 1, 24, 32), None),
        ((1, 24, 32), "CHW", None, None),
        ((24, 32), "HW", None, None),
        ((1, 24, 32, 4), "NHWC", None, "--mean"),
        ((1, 2, 24, 32), "NCHW", None, "--mean"),
        ((None, 24, 32), "NHW", (1, 24, 32), "--layout"),
        ((1, None, 24, 32), "NCHW", (1, 3, 24, 32), "--layout"),
        ((None, 3, None, None), "NCHW", (1, 3, 512, 512), "--size"),
        ((None, None, None, 3), "NHWC", (1, 512, 512, 3), "--size"),
        ((None,) * 4, "NCHW", (1, 3, 512, 512), "--layout"),
        (None, "NCHW", (1, 3, 512, 512), "--layout"),
    ],
    ids=str,
)
def test_a_picture_input_is_read_from_its_shape(declared, layout, shape, doubt):
    inputs = plan(declared).inputs
    assert (inputs.picture.layout, inputs.picture.shape) == (layout, shape or declared)
    assert doubt in " ".join(inputs.doubts) if doubt else not inputs.doubts


def test_the_named_option_settles_an_inputs_doubt():
    inputs = plan((None,) * 4, layout="NHWC", size=(64, 48)).inputs
    assert (inputs.picture.shape, inputs.doubts) == ((1, 48, 64, 3), ())
    pair = {"left": PICTURE, "right": PICTURE}
    assert "--input" in plan(pair).inputs.doubts[0]
    inputs = plan(pair, input="right", values={"left": (0.5,)}).inputs
    assert (inputs.picture.name, inputs.doubts) == ("right", ())
    assert (inputs.values[0].array.shape, inputs.values[0].array.min()) == (PICTURE, 0.5)


def test_other_inputs_become_sliders_of_their_own_type():
    others = {
        "z": (None, 2),
        "n": ("int64",),
        "on": (1, "bool"),
        "ratio": (1,),
        "points": (1, None, 2),
    }
    said = {"z": (1, -2), "n": (7,), "points": (1, 2, 3, 4)}
    inputs = plan({**others, "x": PICTURE}, values=said).inputs
    arrays = [value.array for value in inputs.values]
    assert [a.tolist() for a in arrays] == [[[1, -2]], 7, [False], [1], [[[1, 2], [3, 4]]]]
    assert (inputs.picture.name, arrays[1].dtype, arrays[2].dtype) == ("x", np.int64, bool)


@pytest.mark.parametrize(
    "pair",
    ["r1i r1o", "state_in state_out", "h0 hn", "past_memory present_memory", "state newState"],
)
def test_state_is_paired_by_name(pair):
    fed, given = pair.split()
    free = (None,) * 4
    inputs = plan({fed: free, "x": PICTURE}, {"y": PICTURE, "other": free, given: free}).inputs
    assert ([(s.name, s.output) for s in inputs.states], inputs.doubts) == ([(fed, given)], ())


def test_state_that_is_paired_by_shape_alone_is_a_doubt():
    model = {"x": PICTURE, "a": (1, 16, 8, 8)}, {"y": PICTURE, "b": (1, 16, 8, 8)}
    assert "--state" in plan(*model).inputs.doubts[0]
    told = plan(*model, states={"a": "b"}).inputs
    assert (told.states[0].output, told.doubts) == ("b", ())
    assert not plan(*model, values={"a": (0,)}).inputs.states


@pytest.mark.parametrize(
    ("inputs", "said", "cause"),
    [
        ({"input_ids": (1, 77, "int64")}, {}, "is a text model"),
        ({"x": PICTURE, "words": (None, None, "int32")}, {}, "is a text model"),
        ({"x": (1, "object")}, {}, "takes strings"),
        ((1, 9, 64, 64), {}, "1×9×64×64, which is no picture"),
        ((1, 3, 8, 64, 64), {}, "which is no picture"),
        ((1, 3, 64, 64, "float64"), {}, "takes float64"),
        (PICTURE, {"layout": "NHWC"}, "no NHWC picture"),
        (PICTURE, {"size": (32, 32)}, "fixed size of 64×64; drop --size"),
        (PICTURE, {"values": {"z": (1,)}}, "no input 'z'; --set takes x"),
        ((1, 1, 64, 64), {"mean": (1, 2, 3)}, "--mean has 3 values"),
        ((*PICTURE, "uint8"), {"std": (2,)}, "bytes as they are; drop --std"),
        ({"z": (1, 2)}, {"values": {"z": (1, 2, 3)}}, "give 2 such values"),
        ({"n": (1, "uint8")}, {"values": {"n": (256,)}}, "cannot take"),
        ({"n": (1, "int64")}, {"values": {"n": (0.5,)}}, "cannot take"),
        ((10**9, 3, 640, 640), {"layout": "NCHW"}, "too large for memory"),
    ],
    ids=str,
)
def test_an_input_that_cannot_be_fed_is_refused(inputs, said, cause):
    with pytest.raises(InputError, match=cause):
        plan(inputs, **said)


@pytest.mark.parametrize(
    ("fed", "given", "shape_chw"),
    [
        ((1, 3, 36, 64), (1, 2, 36, 64), (2, 36, 64)),
        ((1, 3, 36, 64), (1, 36, 64, 2), (2, 36, 64)),
        ((1, 57, 57, 3), (1, 21, 57, 57), (21, 57, 57)),
        ((1, 3, 512, 512), (1, 150, 128, 128), (150, 128, 128)),
        ((1, 3, 512, 512), (1, 128, 128, 150), (150, 128, 128)),
        ((1, 64, 64, 3), (1, 64, 64, 1), (1, 64, 64)),
        ((1, 64, 64, 3), (1, 44, 44), (1, 44, 44)),
        ((3, 36, 64), (5, 36, 64), (5, 36, 64)),
        ((36, 64, 3), (36, 64, 5), (5, 36, 64)),
        ((36, 64, 3), (36, 64), (1, 36, 64)),
        ((4, 3, 36, 64), (4, 36, 64), (1, 36, 64)),
        ((4, 3, 36, 64), (4, 7, 36, 64), (7, 36, 64)),
        ((1, 3, 36, 64), (1, 1, 7, 36, 64), (7, 36, 64)),
        ((1, 2), (1, 28, 28, 1), (1, 28, 28)),
        ((1, 36, 64, 3), (1, 36 * 64, 5), (5, 36, 64)),
        ((1, 3, 512, 512), (1, 256, 512), (1, 256, 512)),
        ((4, 2), (4, 3, 16, 16), (3, 16, 16)),
        ((1, 2), (1, 784), (1, 28, 28)),
        ((1, 100, 1, 1), (1, 3, 64, 64), (3, 64, 64)),
    ],
    ids=str,
)
def test_the_outputs_layout_is_judged_apart_from_the_inputs(fed, given, shape_chw):
    model = describe(fed, given)
    assert model.output.shape_chw == shape_chw
    assert "--output-layout" not in " ".join(model.doubts)


def test_an_output_that_fits_two_layouts_is_a_doubt():
    assert "--output-layout" in describe(PICTURE, (1, 32, 32, 32)).output.doubts[0]
    told = describe(PICTURE, (1, 32, 32, 32), output_layout="NHWC").output
    assert (told.layout, told.doubts) == ("NHWC", ())


ONE, BARS = (1, 1, 64, 64), colour_bars((64, 64))[None, ..., :3].astype(np.float32)


@pytest.mark.parametrize(
    ("name", "answer", "kind", "probabilities", "limits", "is_sure"),
    [
        ("y", noise((1, 5, 8, 8), -9, 9), "scores", False, None, True),
        ("y", np.full((1, 4, 8, 8), 0.25, np.float32), "scores", True, None, True),
        ("y", noise((1, 3, 8, 8), -9, 9), "scores", False, None, False),
        ("mask", noise(ONE, -9, 9), "mask", False, None, True),
        ("y", noise(ONE, -9, 9), "mask", False, None, False),
        ("y", noise(ONE, 0, 1), "mask", True, None, False),
        ("pha", noise(ONE, 0, 1), "matte", True, None, True),
        ("y", noise(ONE, 0, 256, np.uint8), "matte", True, (0, 255), False),
        ("predicted_depth", noise(ONE, 0, 1), "scalar", False, None, True),
        ("alpha", noise(ONE, 0, 9, np.uint8), "matte", True, (0, 255), True),
        ("mask", noise(ONE, 0, 2, np.uint8) * 255, "mask", True, (0, 255), False),
        ("y", noise(ONE, 0, 9, np.uint8), "labels", False, None, False),
        ("y", noise((1, 125, 2, 2), -9, 9), "scores", False, None, False),
        ("image_embed", noise((1, 256, 4, 4), -9, 9), "features", False, None, True),
        ("y", noise(ONE, 2, 80), "scalar", False, None, False),
        ("y", noise(ONE, 0, 21, np.int64), "labels", False, None, True),
        ("y", noise(ONE, 0, 21).round(), "labels", False, None, False),
        ("y", BARS / 255, "picture", False, (0, 1), False),
        ("y", BARS / 127.5 - 1, "picture", False, (-1, 1), False),
        ("image", BARS, "picture", False, (0, 255), True),
    ],
    ids=lambda value: "" if isinstance(value, np.ndarray) else str(value),
)
def test_an_outputs_kind_is_judged_from_its_name_and_values(
    name, answer, kind, probabilities, limits, is_sure
):
    output = describe(PICTURE, {name: answer}).output
    assert (output.kind, output.probabilities, output.limits) == (kind, probabilities, limits)
    assert not output.doubts if is_sure else "--kind" in output.doubts[0]
    assert not describe(PICTURE, {name: answer}, kind=kind).output.doubts


def test_the_user_overrules_what_scores_look_like():
    assert not describe(PICTURE, noise(ONE, 0, 1), scores="logits").output.probabilities
    assert describe(PICTURE, (1, 5, 8, 8), scores="probabilities").output.probabilities
    with pytest.raises(InputError, match="5 channels, so it is no scalar"):
        describe(PICTURE, (1, 5, 8, 8), kind="scalar")


@pytest.mark.parametrize(
    ("answers", "cause"),
    [
        ({"y": (1, 1000)}, "a classifier"),
        ({"y": (1, 1000, 1, 1)}, "a classifier"),
        ({"y": (1, 1)}, "a classifier"),
        ({"output0": (1, 84, 8400)}, "a detector"),
        ({"output0": (1, 116, 8400), "output1": (1, 32, 160, 160)}, "a detector"),
        ({"output0": (1, 25200, 117), "output1": (1, 32, 160, 160)}, "a detector"),
        ({"output0": (1, 300, 38), "output1": (1, 32, 160, 160)}, "a detector"),
        ({"a": (1, 255, 20, 20), "b": (1, 255, 40, 40)}, "a detector"),
        ({"a": (1, 85, 80, 80), "b": (1, 85, 40, 40), "c": (1, 85, 20, 20)}, "a detector"),
        ({"logits": (1, 1000), "features": (1, 512, 20, 20)}, "a classifier"),
        ({"a": (1, 3, 80, 80, 85), "b": (1, 3, 40, 40, 85)}, "a detector"),
        ({"classes": (1, 100, 151), "masks": (1, 100, 96, 96)}, "a detector"),
        ({"boxes": (0, 4), "labels": (0,), "masks": (0, 1, 640, 640)}, "a detector"),
        ({"boxes": (1, 4), "labels": (1,), "masks": (1, 1, 640, 640)}, "a detector"),
        ({"y": (2, 3, 64, 64)}, "nothing to show"),
        ({"y": (1, 5000, 8, 8)}, "past the limit"),
    ],
    ids=str,
)
def test_a_model_that_gives_no_map_is_named_for_what_it_is(answers, cause):
    with pytest.raises(InputError, match=cause):
        describe((1, 3, 640, 640), answers)


@pytest.mark.parametrize(("low", "high", "split"), [(0, 255, 127.5), (-0.2, 1.2, 0.5), (0, 6, 0)])
def test_a_mask_of_an_odd_range_says_where_it_is_split(low, high, split):
    answers = {"mask": noise(ONE, low, high)}
    assert f"split at {split:g}; set --scores" in describe(PICTURE, answers).output.doubts[0]
    told = describe(PICTURE, answers, range=(low, high))
    assert (told.probabilities, told.output.doubts) == (True, ())


def test_an_auxiliary_head_is_no_detector_and_the_user_has_the_last_word():
    assert describe(PICTURE, {"a": (1, 21, 8, 8), "b": (1, 21, 4, 4)}).output.kind == "scores"
    coarse = {"a": (1, 21, 4, 4), "b": (1, 21, 2, 2)}
    assert describe(PICTURE, coarse, kind="scores").output.name == "a"


def test_a_range_holds_for_the_kind_that_it_was_given_with():
    request = OnnxSpec(Path("m.onnx"), Choices(kind="scalar", range=(0, 9)), Choices(kind="mask"))
    assert replace(plan(PICTURE), request=request).merged.choices.range is None


def test_a_mean_in_other_units_than_the_pixels_is_a_doubt():
    assert "check --scale" in describe(PICTURE, (1, 5, 8, 8), mean=(124,)).doubts[0]


def test_masks_beside_boxes_or_a_class_are_shown():
    answers = {"det_out": (1, 25200, 6), "tag": (1, 10), "road": (1, 2, 64, 64)}
    assert describe(PICTURE, answers).output.name == "road"
    with pytest.raises(InputError, match="--tensor can show road"):
        describe(PICTURE, answers, tensor="tag")


def test_labels_must_be_as_many_as_the_classes():
    with pytest.raises(InputError, match="5 classes but --labels names 2"):
        describe(PICTURE, (1, 5, 8, 8), labels=("a", "b"))
    assert describe(PICTURE, {"mask": ONE}, labels=("cat",)).names == ("background", "cat")


def test_a_title_or_a_count_from_1_is_not_taken_for_a_class():
    for first in ("", "Name"):
        assert describe(PICTURE, (1, 2, 8, 8), labels=(first, "a", "b")).names == ("a", "b")


@pytest.mark.parametrize("channels", [6, 7, 21])
def test_a_grid_with_a_box_beyond_its_names_is_called_a_detectors(channels):
    answers = {Tensor("y", None, None): noise((1, channels, 44, 44), -3, 3)}
    picture = InputSpec("x", Layout.NCHW, (352, 352), np.dtype(np.float32))
    (output,) = classify_outputs(answers, picture, Choices(labels=("cat", "dog")))
    assert "detector" in " ".join(output.doubts)


def with_shares(side, count):
    """A box's four raw values, and `count` probabilities."""
    return np.concatenate(
        [noise((1, 4, side, side), -3, 3), noise((1, count, side, side), 0, 1)], 1
    )


@pytest.mark.parametrize(
    ("answers", "is_doubted"),
    [
        ({"y": with_shares(22, 81)}, True),
        ({"y": with_shares(44, 2).transpose(0, 2, 3, 1)}, True),
        ({"y": (1, 18, 22, 22)}, True),
        ({"y": (1, 255, 44, 44)}, True),
        ({"hm": (1, 80, 88, 88), "wh": (1, 2, 88, 88)}, True),
        ({"y": (1, 21, 44, 44)}, False),
        ({"y": np.full((1, 20, 22, 22), 0.05, np.float32)}, False),
    ],
    ids=lambda value: "" if isinstance(value, dict) else str(value),
)
def test_one_grid_like_a_detectors_is_a_doubt(answers, is_doubted):
    output = describe((1, 3, 352, 352), answers).output
    assert (output.kind, "detector" in " ".join(output.doubts)) == ("scores", is_doubted)
    assert not describe((1, 3, 352, 352), answers, kind="scores").output.doubts
