"""A detector as the model: its exports, its score, and its place in a project."""

import io
import json
import sqlite3
from contextlib import closing, redirect_stdout

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from maskscope.app.commands import compare, score
from maskscope.app.options.common import Options, TruthOptions
from maskscope.app.options.onnx import OnnxOptions
from maskscope.interop.system.errors import InputError
from maskscope.models.backends.agreement import differences
from maskscope.models.onnx.detectors.comparable import comparable
from maskscope.models.onnx.detectors.layout import Columns, DetectorLayout
from support.detectors import (
    SIDE,
    ultralytics_metadata,
    write_answering,
    write_rows,
    yolo_outputs,
)
from support.running import assert_refused, maskscope, pixels, succeed

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # pycocotools' own
# The best lies on the second, and the third is too small to hold a pixel's centre.
ROWS = [(8, 8, 40, 40, 0.6, 0), (24, 24, 64, 48, 0.9, 2), (90, 90, 90.2, 99, 0.5, 1)]


@pytest.fixture
def clip(tmp_path):
    (folder := tmp_path / "clip").mkdir()
    for n in range(2):
        Image.new("RGB", (SIDE, SIDE)).save(folder / f"{n}.png")
    return folder


@pytest.fixture
def boxes(tmp_path):
    return write_rows(tmp_path / "boxes.onnx", ROWS)


def test_masks_hold_instance_numbers_and_data_sets_keep_overlaps_whole(
    clip, boxes, tmp_path, backend
):
    outputs = "--masks=m", "--coco=c.json", "--yolo=y", "--save-project=p.maskscope"
    succeed("export", clip, "--model", boxes, "--backend", backend, *outputs, cwd=tmp_path)
    expected = np.zeros((SIDE, SIDE), np.uint8)
    expected[8:40, 8:40] = 2
    expected[24:48, 24:64] = 1
    assert np.array_equal(pixels(tmp_path / "m" / "1.png"), expected)
    coco = json.loads((tmp_path / "c.json").read_text())
    names = {each["id"]: each["name"] for each in coco["categories"]}
    found = [
        (names[a["category_id"]], round(a["score"], 2), a["bbox"], a["area"], "track_id" in a)
        for a in coco["annotations"][:3]
    ]
    assert found == [
        ("traffic light", 0.9, [24, 24, 40, 24], 960, False),
        ("cup", 0.6, [8, 8, 32, 32], 1024, False),
        ("plate", 0.5, [90, 90, 0.2, 9], 0, False),
    ]
    assert rle.decode(coco["annotations"][1]["segmentation"])[8:40, 8:40].all()
    rows = np.loadtxt(tmp_path / "y" / "labels" / "train" / "0.txt")
    assert rows[:, 0].tolist() == [2, 0]
    assert set((rows[1, 1:] * SIDE).round()) == {8, 40}


def test_a_project_keeps_the_threshold_and_the_classes_as_version_2(clip, boxes, tmp_path):
    options = "--model", boxes, "--threshold=0.55", "--classes=CUP,1"
    succeed("export", clip, *options, "--save-project=p.maskscope", cwd=tmp_path)
    with closing(sqlite3.connect(tmp_path / "p.maskscope")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2,)
    coco = json.loads(succeed("export", "p.maskscope", "--coco=-", cwd=tmp_path).stdout)
    assert [each["category_id"] for each in coco["annotations"]] == [1, 1]


def test_mot_is_refused_since_there_are_no_tracks(clip, boxes, tmp_path):
    run = maskscope("export", clip, "--model", boxes, "--backend=cpu", "--mot", tmp_path / "m")
    assert_refused(run, "use --detector")
    assert not (tmp_path / "m").exists()


def test_inspect_names_the_family_and_the_limit_is_stated_when_it_is_reached(clip, tmp_path):
    rows = [(n % 100, n // 100, n % 100 + 1, n // 100 + 1, 0.9, 0) for n in range(1000)]
    model = write_rows(tmp_path / "many.onnx", rows)
    facts = json.loads(succeed("inspect", model, "--json").stdout)
    assert (facts["detector"]["family"], facts["detector"]["limit"]) == ("yolo-end-to-end", 255)
    run = succeed("export", clip, "--model", model, "--masks", tmp_path / "m")
    assert run.stderr.count("more than 255 detections") == 1
    assert pixels(tmp_path / "m" / "0.png").max() == 255


def scored(capsys, clip, model, truth, backend="cpu", **options):
    given = Options(str(clip), str(model), backend=backend, onnx=OnnxOptions(**options))
    score.run(given.settings(TruthOptions(truth)), as_json=True)
    return json.loads(capsys.readouterr().out)


def test_the_score_is_what_pycocotools_gives_for_the_export(clip, tmp_path, capsys, backend):
    outputs, metadata = yolo_outputs("yolov8", has_masks=True), ultralytics_metadata("segment")
    model = write_answering(tmp_path / "m.onnx", outputs, metadata)
    outputs["output0"] = outputs["output0"] * np.random.default_rng(0).uniform(
        0.95, 1.05, (39, 336)
    )
    outputs["output0"] = outputs["output0"].astype("f")
    other = write_answering(tmp_path / "other.onnx", outputs, metadata)
    options = "--kind=yolov8", "--backend", backend, "--coco=-"
    truth, found = (
        json.loads(succeed("export", clip, "--model", each, *options).stdout)
        for each in (other, model)
    )
    truth["annotations"] = [each for each in truth["annotations"] if each["area"]][::2]
    truth["annotations"][0]["iscrowd"] = 1
    (path := tmp_path / "truth.json").write_text(json.dumps(truth))
    figures = scored(capsys, clip, model, path, backend)
    empty = rle.encode(np.zeros((SIDE, SIDE), np.uint8, order="F"))
    for kind, key in (("bbox", "boxes"), ("segm", "masks")):
        results = [
            {name: each[name] for name in ("image_id", "category_id", "score")}
            | (
                {"bbox": each["bbox"]}
                if kind == "bbox"
                else {"segmentation": each["segmentation"] or empty}
            )
            for each in found["annotations"]
        ]
        with redirect_stdout(io.StringIO()):
            evaluation = COCOeval(true := COCO(path), true.loadRes(results), kind)
            evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
        assert 0.05 < evaluation.stats[0] < 0.95
        ours = [-1 if value is None else value for value in figures[key].values()]
        assert ours == pytest.approx(evaluation.stats.tolist())
    assert (figures["frames"], figures["box_ap"]) == (2, figures["boxes"]["ap"])


def write_truth(path, categories, **annotation):
    images = [{"id": 7, "file_name": "frames\\1.png"}]
    entries = [{"image_id": 7, "category_id": 18, "bbox": [8, 8, 32, 32]} | annotation]
    listed = [{"id": id, "name": name} for id, name in categories.items()]
    path.write_text(json.dumps({"images": images, "annotations": entries, "categories": listed}))
    return path


def test_categories_are_matched_by_name_and_boxes_alone_will_do(clip, boxes, tmp_path, capsys):
    path = tmp_path / "truth.JSON"
    figures = scored(capsys, clip, boxes, write_truth(path, {3: "Traffic_light", 18: "Cup "}))
    assert (figures["frames"], figures["box_ap"], figures["masks"]) == (1, pytest.approx(1), None)
    assert [(each["id"], each["name"]) for each in figures["classes"]] == [(18, "Cup")]
    for categories, annotation, cause in (
        ({18: "mug"}, {}, "give their names with --labels"),
        ({18: "cup"}, {"bbox": [8, 8]}, "is damaged"),
        ({18: "cup"}, {"category_id": 5}, "its category 5 is not listed"),
    ):
        with pytest.raises(InputError, match=cause):
            scored(capsys, clip, boxes, write_truth(path, categories, **annotation))


def test_against_label_pictures_class_0_is_no_background(clip, boxes, tmp_path, capsys):
    true = np.zeros((SIDE, SIDE), np.uint8)
    true[8:40, 8:40] = 1
    (truth := tmp_path / "truth").mkdir()
    Image.fromarray(true).save(truth / "0.png")
    figures = scored(capsys, clip, boxes, truth, classes="cup")
    assert [(c["name"], c["iou"]) for c in figures["classes"]] == [("background", 1), ("cup", 1)]


def test_two_backends_may_order_the_rows_differently_but_not_move_them():
    parts = (Columns("y", *span) for span in ((0, 4), (4, 5), (5, 6)))
    layout, rows = (
        DetectorLayout(next(parts), next(parts), False, labels=next(parts)),
        np.float32([ROWS]),
    )
    answers = [comparable(layout, {"y": y}) for y in (rows, rows[:, ::-1], rows * 0.99)]
    agree = [all(d.agree for d in differences(each, answers[0], 1e-3)) for each in answers[1:]]
    assert agree == [True, False]


@pytest.mark.parametrize(
    ("name", "needed"),
    [
        pytest.param("cuda", "gpu", marks=pytest.mark.gpu),
        pytest.param("webgpu", "webgpu", marks=pytest.mark.webgpu),
    ],
)
def test_compare_takes_a_detector(clip, boxes, name, needed, request, capsys):
    request.getfixturevalue(needed)
    assert compare.run(Options(str(clip), str(boxes)).settings(), f"{name},cpu", True)
    assert json.loads(capsys.readouterr().out)["label_agreement"] == 1
