"""Which family a model is taken for, and what that brings."""

import json
from contextlib import closing

import numpy as np
import pytest

from maskscope.app.runtime.engine import HostEngine
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import InputError
from maskscope.models.onnx.choices import Choices, parse
from maskscope.models.onnx.spec import OnnxSpec
from maskscope.models.preprocessing.input_spec import IMAGENET, Fit
from support.detectors import (
    CELLS,
    NAMES,
    SIDE,
    query_outputs,
    ultralytics_metadata,
    write_answering,
    yolo_outputs,
)

SEGMENT = ultralytics_metadata("segment")
FREE = "float[n,3,h,w] images"
PADDED = {"output0": np.zeros((1, 300, 6), "f")}
SHARES = {"output0": yolo_outputs("yolo-end-to-end")["output0"] / np.float32([SIDE] * 4 + [1, 1])}
LISTS = {"a": np.zeros((0, 4), "f"), "b": np.zeros(0, np.int64), "c": np.zeros(0, "f")}


def filled(*shape, value=0.01):
    return np.full(shape, value, np.float32)


def with_columns(*values):
    rows = [filled(1, 4, CELLS, value=50), *(filled(1, 1, CELLS, value=v) for v in values)]
    return {"output0": np.concatenate(rows, axis=1)}


@pytest.fixture
def described(tmp_path):
    def describe(outputs, metadata=None, takes=None, **said):
        how = {"takes": takes} if takes else {}
        path = write_answering(tmp_path / "m.onnx", outputs, metadata, **how)
        with closing(HostEngine(OnnxSpec(path, Choices(**said)), Meter())) as engine:
            return engine.model

    return describe


@pytest.mark.parametrize(
    ("outputs", "metadata", "kind", "has_masks", "fit"),
    [
        (yolo_outputs("yolov8"), None, "yolov8", False, "letterbox"),
        (yolo_outputs("yolov8", True), None, "yolov8", True, "letterbox"),
        (yolo_outputs("yolov8", True, rows=100), SEGMENT, "yolov8", True, "letterbox"),
        (yolo_outputs("yolov5"), None, "yolov5", False, "letterbox"),
        (yolo_outputs("yolov5", True), {"stride": "32"}, "yolov5", True, "letterbox"),
        ({"output0": filled(1, 3 * CELLS, 6, value=0)}, None, "yolov5", False, "letterbox"),
        (yolo_outputs("yolo-end-to-end"), None, "yolo-end-to-end", False, "letterbox"),
        (yolo_outputs("yolo-end-to-end", True), SEGMENT, "yolo-end-to-end", True, "letterbox"),
        (PADDED, ultralytics_metadata(), "yolo-end-to-end", False, "letterbox"),
        (
            PADDED,
            ultralytics_metadata(head="RTDETRDecoder"),
            "ultralytics-rt-detr",
            False,
            "stretch",
        ),
        (SHARES, ultralytics_metadata(), "ultralytics-rt-detr", False, "stretch"),
        (yolo_outputs("yolox"), None, "yolox", False, "top-left"),
        ({"output": filled(1, CELLS, 6, value=0)}, None, "yolox", False, "top-left"),
        (yolo_outputs("yolox-decoded"), None, "yolox-decoded", False, "top-left"),
        (query_outputs(True), None, "detr", False, "stretch"),
        (query_outputs(True, ("a", "b")), None, "detr", False, "stretch"),
        (query_outputs(), None, "rt-detr", False, "stretch"),
        (query_outputs(False, ("dets", "labels"), True), None, "rf-detr", True, "stretch"),
        (LISTS, None, "mask-rcnn", False, "stretch"),
        (LISTS | {"d": filled(0, 1, SIDE, SIDE)}, None, "mask-rcnn", True, "stretch"),
    ],
)
def test_each_family_is_told_with_no_option(described, outputs, metadata, kind, has_masks, fit):
    model = described(outputs, metadata)
    assert (model.output.kind, bool(model.output.detector.mask_size)) == (kind, has_masks)
    assert (model.plan.how.fit, model.plan.is_guessed) == (fit, False)
    assert model.traits.detects


def test_a_family_brings_its_preprocessing_and_the_user_has_the_last_word(described):
    how = described(yolo_outputs("yolox")).plan.how
    assert (how.scale, how.bgr, how.pad) == (1, True, 114)
    how = described(yolo_outputs("yolox"), bgr=False, fit=Fit.STRETCH).plan.how
    assert (how.scale, how.bgr, how.fit) == (1, False, Fit.STRETCH)
    model = described(query_outputs(True), takes=f"{FREE}, int64[n,h,w] pixel_mask")
    assert (model.plan.how.mean, model.input.size) == (IMAGENET.mean, (1066, 800))
    assert model.plan.value_feed()["pixel_mask"].all()


def test_what_is_ambiguous_names_the_option_that_settles_it(described, tmp_path):
    assert "--kind settles it (detr, or else rt-detr)" in described(query_outputs(True)).doubts[0]
    assert not described(query_outputs(True), labels=NAMES).doubts
    assert described(query_outputs(True), kind="rt-detr").output.detector.classes == 4
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "d_fine"}))
    model = described(query_outputs(True))
    assert (model.output.kind, model.doubts) == ("rt-detr", ())
    odd = yolo_outputs("yolov8", rows=100)
    with pytest.raises(InputError, match=r"no known family.*--kind \(.*yolov8"):
        described(odd)
    assert described(odd, kind="yolov8").output.detector.classes == 3
    with pytest.raises(InputError, match="1×7×100, which is not how RF-DETR is exported"):
        described(odd, kind="rf-detr")


@pytest.mark.parametrize(
    ("outputs", "metadata", "cause"),
    [
        (with_columns(0.1, 0.1, 0.1, 0.1), ultralytics_metadata("pose"), "a pose model"),
        (with_columns(0.1, *[40, 50, 0.5] * 17), None, "a pose model"),
        (LISTS | {"keypoints": filled(0, 17, 3)}, None, "a pose model"),
        (with_columns(0.1, 0.1, 0.1, 0.5), ultralytics_metadata("obb"), "rotated boxes"),
        (with_columns(0.1, 0.1, 1.4), None, "rotated boxes"),
        ({"output0": filled(1, 300, 7)}, ultralytics_metadata("obb"), "rotated boxes"),
        ({"output0": filled(1, 3)}, ultralytics_metadata("classify"), "a classifier"),
        (LISTS | {"d": filled(0, 1, 28, 28)}, None, "no known family"),
        ({"output0": filled(1, 4 + 5000, CELLS)}, None, "limit of 4095 classes"),
    ],
)
def test_what_would_be_drawn_wrong_is_refused_by_name(described, outputs, metadata, cause):
    with pytest.raises(InputError, match=cause):
        described(outputs, metadata)


def test_a_map_beside_a_detector_is_still_the_one_that_is_shown(described):
    outputs = yolo_outputs("yolov5") | {"road": filled(1, 2, SIDE, SIDE)}
    assert described(outputs).output.name == "road"
    assert described(outputs, tensor="output0").output.kind == "yolov5"


def test_eighty_unnamed_classes_are_taken_for_cocos_with_a_doubt(described):
    model = described({"output": filled(1, CELLS, 85)})
    assert (model.names[0], model.names[16], model.names[79]) == ("person", "dog", "toothbrush")
    assert "--labels" in model.doubts[0]
    sparse = described({"dets": filled(1, 9, 4), "labels": filled(1, 9, 91, value=-5)}).names
    assert (sparse[1], sparse[18], sparse[90]) == ("person", "dog", "toothbrush")
    with pytest.raises(InputError, match="has 80 classes but --labels names 3"):
        described({"output": filled(1, CELLS, 85)}, labels=NAMES)


@pytest.mark.parametrize(
    ("typed", "wanted"),
    [("0", {0}), ("Cup, Traffic_Light", {0, 2}), ("1;cup,", {0, 1}), ("ALL", None)],
)
def test_classes_are_chosen_by_name_or_number(described, typed, wanted):
    model = described(yolo_outputs("yolov8"), labels=NAMES, classes=parse("classes", typed))
    assert model.selection.wanted == wanted


def test_a_choice_that_cannot_hold_is_refused(described):
    for word in ("fork", "3"):
        with pytest.raises(InputError, match=f"no class '{word}'.*below 3, or names \\(cup, "):
            described(yolo_outputs("yolov8"), labels=NAMES, classes=(word,))
    with pytest.raises(InputError, match="is no detector, so it takes no --threshold"):
        described({"road": filled(1, 2, SIDE, SIDE)}, threshold=0.5)
    for text in ("30", "-1", "nan", ""):
        with pytest.raises(InputError, match="--threshold takes a score from 0 to 1"):
            parse("threshold", text)
