"""What each family finds, against its makers' post-processing and on each backend."""

from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest

from maskscope.app import api
from maskscope.interop.frames.picture import Picture
from maskscope.models.model import FrameContext
from maskscope.models.tracking.annotations import Annotations
from support import makers, models
from support.detectors import (
    CELLS,
    SIDE,
    corners,
    query_outputs,
    ultralytics_metadata,
    write_answering,
    write_colour_detector,
    write_rows,
    yolo_outputs,
)

HEIGHT, WIDTH = SHAPE = 192, 384
FRAME = np.zeros((*SHAPE, 3), np.uint8)


@pytest.fixture
def found(tmp_path, backend, caplog):
    """Gives the detections of a model with those outputs, which must agree with its ids."""

    def detect(outputs, metadata=None, frame=FRAME, **options):
        path = tmp_path / "m.onnx"
        path = write_answering(path, outputs, metadata) if isinstance(outputs, dict) else outputs
        with api.Segmenter(path, backend=backend, **options) as model:
            masks = model.segment(frame)
            detections, expected = masks.detections(), np.zeros(frame.shape[:2], np.uint8)
            for number, each in reversed(list(enumerate(detections, 1))):
                expected[each.mask()] = number
            assert np.array_equal(masks.numpy(), expected)
            detect.notes = " ".join(model.notes)
        caplog.clear()
        return detections

    return detect


def assert_same(detections, boxes, scores, classes, masks=None):
    order = np.argsort(-np.asarray(scores), kind="stable")
    assert len(detections) == len(order) > 3
    assert [each.class_id for each in detections] == np.asarray(classes)[order].tolist()
    assert np.allclose([each.score for each in detections], np.asarray(scores)[order], atol=1e-6)
    boxes = np.asarray(boxes)[order].clip(0, (WIDTH, HEIGHT) * 2)
    assert np.allclose([each.box for each in detections], boxes, atol=1e-2)
    for each, mask in zip(detections, () if masks is None else masks[order], strict=False):
        differs = each.mask() != np.asarray(mask).astype(bool)
        # Ultralytics crops at the pixels' corners, and cuts the padding off before it enlarges.
        differs[:6] = differs[-6:] = False
        x0, y0, x1, y1 = np.floor(each.box).astype(int)
        differs[[y0, min(y1, HEIGHT - 1)]] = differs[:, [x0, min(x1, WIDTH - 1)]] = False
        assert differs.sum() <= 12  # along one cell, where float16 rounds a logit to the other side


def as_ultralytics(detections, kept, outputs):
    import torch

    ultralytics, masks = makers.ultralytics(), None
    boxes = ultralytics.scale_boxes((SIDE, SIDE), kept[:, :4], SHAPE)
    if "output1" in outputs:
        prototypes = torch.tensor(outputs["output1"][0])
        masks = ultralytics.process_mask_native(prototypes, kept[:, 6:], boxes, SHAPE)
        assert masks.any()
    assert_same(detections, boxes.numpy(), kept[:, 4].numpy(), kept[:, 5].numpy(), masks)


@pytest.mark.parametrize("has_masks", [False, True])
@pytest.mark.parametrize("kind", ["yolov8", "yolo-end-to-end"])
def test_ultralytics_models_give_what_ultralytics_does(found, kind, has_masks):
    import torch

    outputs, how = yolo_outputs(kind, has_masks), {"nc": 3, "end2end": kind != "yolov8"}
    rows = torch.tensor(outputs["output0"])
    (kept,) = makers.ultralytics().non_max_suppression(rows, 0.4, 0.7, [0, 2], **how)
    as_ultralytics(found(outputs, threshold=0.4, classes=[0, 2]), kept, outputs)


@pytest.mark.parametrize("has_masks", [False, True])
def test_yolov5_gives_what_its_makers_do(found, has_masks):
    import torch

    outputs = yolo_outputs("yolov5", has_masks)
    rows = torch.tensor(outputs["output0"])
    (kept,) = makers.yolov5().non_max_suppression(rows, 0.3, 0.45, nm=32 * has_masks)
    as_ultralytics(found(outputs), kept, outputs)


@pytest.mark.parametrize("kind", ["yolox", "yolox-decoded"])
def test_yolox_gives_what_its_grid_and_opencvs_nms_do(found, kind):
    (rows,) = (outputs := yolo_outputs(kind))["output0"]
    cells = [(x, y, s) for s in (8, 16, 32) for y in range(SIDE // s) for x in range(SIDE // s)]
    boxes, (places, strides) = rows[:, :4], np.hsplit(np.array(cells), [2])
    if kind == "yolox":
        boxes = np.hstack([(boxes[:, :2] + places) * strides, np.exp(boxes[:, 2:]) * strides])
    scores, classes = (rows[:, 4:5] * rows[:, 5:]).max(axis=1), rows[:, 5:].argmax(axis=1)
    boxes = corners(boxes) * WIDTH / SIDE
    scores[(boxes[:, :2] >= (WIDTH, HEIGHT)).any(axis=1) | (boxes[:, 2:] <= 0).any(axis=1)] = 0
    sized = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    kept = cv2.dnn.NMSBoxesBatched(sized.tolist(), scores.tolist(), classes.tolist(), 0.3, 0.45)
    assert_same(found(outputs), boxes[kept], scores[kept], classes[kept])


def as_transformers(name, outputs):
    import torch
    import transformers

    given = SimpleNamespace(**{key: torch.tensor(value) for key, value in outputs.items()})
    processor = getattr(transformers, f"{name}ImageProcessorPil")()
    (kept,) = processor.post_process_object_detection(given, 0.3, [SHAPE])
    return kept["boxes"].numpy(), kept["scores"].numpy(), kept["labels"].numpy()


@pytest.mark.parametrize("name", ["Detr", "RTDetr"])
def test_detrs_give_what_transformers_does(found, name):
    outputs = query_outputs(has_no_object=name == "Detr")
    assert_same(found(outputs), *as_transformers(name, outputs))


def test_exports_that_hold_rt_detrs_post_processing_give_the_same(found, tmp_path):
    boxes, scores, classes = expected = as_transformers("RTDetr", query_outputs())
    shares = boxes / np.float32((WIDTH, HEIGHT) * 2)
    centred = np.hstack([(shares[:, :2] + shares[:, 2:]) / 2, shares[:, 2:] - shares[:, :2]])
    rows = np.column_stack([centred, scores, classes]).astype("f")[None]
    assert_same(found({"output0": rows}, ultralytics_metadata()), *expected)
    graph = f"""(float[N,3,{SIDE},{SIDE}] images, int64[N,2] orig_target_sizes)
        => (int64[N,q] labels, float[N,q,4] boxes, float[N,q] scores) {{
        sizes = Cast<to=1>(orig_target_sizes)  twice = Concat<axis=1>(sizes, sizes)
        boxes = Mul(shares, twice)  labels = Identity(classes)  scores = Identity(given) }}"""
    constants = {"shares": shares[None], "classes": classes[None], "given": scores[None]}
    assert_same(found(models.write(tmp_path / "d.onnx", graph, **constants)), *expected)


def test_rf_detr_gives_what_its_makers_do(found):
    import torch

    outputs = query_outputs(False, ("dets", "labels"), has_masks=True)
    names = "pred_boxes", "pred_logits", "pred_masks"
    given = dict(zip(names, map(torch.tensor, outputs.values()), strict=True))
    (kept,) = makers.rf_detr().PostProcess(150)(given, torch.tensor([SHAPE]))
    parts = (kept[key][kept["scores"] > 0.3] for key in ("boxes", "scores", "labels", "masks"))
    boxes, scores, classes, masks = (part.numpy() for part in parts)
    assert_same(found(outputs), boxes, scores, classes, masks[:, 0])


def test_mask_rcnn_has_as_many_rows_as_the_picture_gives(found, tmp_path):
    """It finds each channel that is bright somewhere."""
    graph = f"""(float[3,{SIDE},{SIDE}] image) => (float[n,4] a, int64[n] b, float[n] c,
        float[n,1,{SIDE},{SIDE}] d) {{
        most = ReduceMax<axes=[1,2], keepdims=0>(image)  is_on = Greater(most, half)
        places = NonZero(is_on)  b = Squeeze(places, first)  a = Gather(boxes, b)
        c = Gather(most, b)  maps = Gather(image, b)  d = Unsqueeze(maps, second) }}"""
    constants = {"half": np.float32(0.5), "first": [0], "second": [1]}
    path = models.write(
        tmp_path / "r.onnx", graph, boxes=np.float32([[8, 16, 32, 64]] * 3), **constants
    )
    assert found(path) == []
    frame = FRAME.copy()
    frame[24:96, 24:96, 2] = 255
    (only,) = found(path, frame=frame)
    assert (only.box, only.class_id, only.score) == ((24, 24, 96, 96), 2, 1)
    assert (only.mask() != (frame[..., 2] > 0)).sum() < 8


def test_a_crop_moves_the_boxes_and_bounds_them(found, tmp_path):
    path = write_rows(tmp_path / "r.onnx", [(-10, 32, 64, 200, 0.9, 0), (140, 0, 150, 9, 0.9, 0)])
    (only,) = found(path, crop=(100, 50, 164, 114))
    assert (only.box, only.name, only.mask().sum()) == ((100, 66, 132, 114), "cup", 32 * 48)


def test_thousands_of_boxes_are_cut_to_the_best_and_that_is_said(found):
    places = np.indices((100, 50)).reshape(2, -1) + np.array([[10], [40]])
    scores = np.random.default_rng(0).permutation(np.linspace(0.5, 1, 5000))
    rows = np.vstack([places, np.ones((2, 5000)), scores]).astype("f")
    detections = found({"output0": rows[None]}, ultralytics_metadata(names=["dot"]))
    assert np.allclose([each.score for each in detections], np.sort(scores)[::-1][:255])
    assert "more than 255 detections, which is the limit" in found.notes


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_rows_that_are_not_finite_are_left_out_and_counted(found, tmp_path, bad):
    good = [8, 40, 60, 80, 0.9, 1]
    rows = [[bad if n == column else value for n, value in enumerate(good)] for column in range(6)]
    absurd = [[*good[:5], -1], [*good[:5], 1e9], [60, 40, 8, 80, 0.9, 1]]
    assert len(found(write_rows(tmp_path / "r.onnx", [*rows, *absurd, good]))) == 1
    assert "5 boxes of frame 0 are NaN or infinite" in found.notes
    outputs = yolo_outputs("yolov8", has_masks=True)
    outputs["output1"][:] = np.nan
    assert not any(each.mask().any() for each in found(outputs))
    assert found({"output0": np.full((1, 7, CELLS), bad, "f")}) == []


def test_a_new_threshold_needs_no_inference_even_after_playback_ran_ahead(load, tmp_path):
    runner, frames = load(write_colour_detector(tmp_path / "m.onnx")), []
    for colour in range(3):
        frames.append(np.zeros((64, 64, 4), np.uint8))
        frames[-1][8:24, 8:24, colour] = 255
    pictures = [Picture((frame,)) for frame in frames]
    for picture in pictures[::-1]:
        assert runner.decoded(picture, FrameContext(Annotations(), 1))[0].sum() == 256
    runner.engine._model._session = None
    for threshold, pixels in ((0.7, 0), (0.5, 256)):
        runner.tune(threshold=threshold)
        assert runner.labels(pictures[2]).sum() == pixels


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("yolox_nano", [(0.84, 223, 213, 466, 554, 0), (0.79, 409, 373, 716, 585, 0)]),
        (
            "yolov8n-seg_int8",
            [(0.78, 229, 218, 493, 553, 43781), (0.84, 523, 384, 703, 550, 22765)],
        ),
    ],
)
def test_real_models_find_what_an_independent_decoder_does(found, data, name, expected):
    with av.open(data / "videos" / "dog.mp4") as video:
        frame = next(video.decode(video=0)).to_ndarray(format="rgb24")
    detections = sorted(found(data / "models" / f"{name}.onnx", frame=frame), key=lambda d: d.box)
    assert [each.name for each in detections] == ["person", "dog"]
    for each, (score, *box, pixels) in zip(detections, expected, strict=True):
        # The quantised model's scores move by 0.05 when the pixels do by one level.
        assert each.score == pytest.approx(score, abs=0.06 if pixels else 0.01)
        assert each.box == pytest.approx(box, abs=4 if pixels else 1)
        assert not pixels or each.mask().sum() == pytest.approx(pixels, rel=0.02)
