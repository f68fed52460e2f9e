"""Scoring against label pictures, held to scikit-learn."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

from maskscope.app.commands.shot import draw_window
from maskscope.app.media.pictures import PictureSource
from maskscope.app.scoring.class_mapping import Classes
from maskscope.app.scoring.iou import Tally
from maskscope.app.scoring.map_options import IGNORED
from maskscope.app.scoring.truth import Truth, TruthRequest
from maskscope.interop.system.errors import InputError
from maskscope.models.onnx.choices import Choices
from maskscope.models.onnx.spec import OnnxSpec
from support import models
from support.desktop import viewer
from support.running import assert_refused, maskscope, pixels, succeed
from support.scores import result_of
from support.sessions import running, settle
from support.truths import BLACK, RED, blocks, write_files
from support.videos import numbered, write_video

ORANGE = (255, 140, 25)


def assert_as_sklearn(ious, mean, accuracy, true, predicted):
    true, predicted = np.ravel(true), np.ravel(predicted)
    true, predicted = true[true != IGNORED], predicted[true != IGNORED]
    assert list(ious) == np.union1d(true, predicted).tolist()
    assert list(ious.values()) == pytest.approx(
        metrics.jaccard_score(true, predicted, average=None)
    )
    assert mean == pytest.approx(metrics.jaccard_score(true, predicted, average="macro"))
    assert accuracy == pytest.approx(metrics.accuracy_score(true, predicted))


@pytest.mark.parametrize("seed", range(8))
def test_iou_agrees_with_scikit_learn_also_when_frames_come_again(seed):
    random, tally = np.random.default_rng(seed), Tally()
    ids = random.choice(4096, random.integers(2, 30), replace=False)
    true = random.choice([IGNORED, 65535, *ids[1:]], (4, 9, 5)).astype(np.int32).repeat(3, axis=2)
    for _ in range(2):
        predicted = np.where(
            random.random(true.shape) < 0.6, true % 4096, random.choice(ids, true.shape)
        )
        for index in range(4):
            tally.add(index, true[index], predicted[index].astype(np.uint16))
    summary = tally.summary()
    ious = {score.id: score.iou for score in summary.classes}
    assert_as_sklearn(ious, summary.mean_iou, summary.accuracy, true, predicted)
    wrong = [(t != p)[t != IGNORED].mean() for t, p in zip(true, predicted, strict=True)]
    assert [frame.wrong for frame in summary.worst] == pytest.approx(sorted(wrong, reverse=True))


def truth_of(folder, pictures, stems=("a", "b"), **options):
    for name, values in pictures.items():
        (values if isinstance(values, Image.Image) else Image.fromarray(values)).save(folder / name)
    source = PictureSource("frames", [Path(f"{stem}.jpg") for stem in stems])
    return Truth(TruthRequest(folder, **options), source)


def first_ids(truth, classes=21):
    return truth.ids(result_of(None, (4, 1)).picture, Classes(classes), print)[0].tolist()


ROW = np.uint8([[0, 1, 2, 255]])


@pytest.mark.parametrize(
    ("values", "options", "classes", "ids"),
    [
        (ROW, {}, 21, [0, 1, 2, -1]),
        (ROW, {}, 300, [0, 1, 2, 255]),
        (ROW, {"ignore": "0, 2"}, None, [-1, 1, -1, 255]),
        (ROW, {"ignore": "none", "mapping": "255 = 3"}, 21, [0, 1, 2, 3]),
        (ROW, {"mapping": "0=ignore,1-150=0-149"}, 150, [-1, 0, 1, -1]),
        (ROW, {"mapping": "1-255=1"}, 2, [0, 1, 1, 1]),
        (ROW // 255 * 255, {}, 2, [0, 0, 0, 1]),
        (ROW // 255 * 255, {"ignore": "255"}, 2, [0, 0, 0, -1]),
        (ROW > 1, {}, 2, [0, 0, 1, 1]),
        (np.uint16([[0, 1, 300, 255]]), {}, 301, [0, 1, 300, 255]),
        (np.dstack([ROW] * 3), {}, 21, [0, 1, 2, -1]),
    ],
)
def test_values_are_mapped_and_ignored(tmp_path, values, options, classes, ids):
    assert first_ids(truth_of(tmp_path, {"a.png": values}, **options), classes) == ids


def test_one_white_picture_among_many_black_ones_is_found(tmp_path):
    pictures = {f"{n:03}.png": np.uint8([[0, 0, 0, 255 * (n == 31)]]) for n in range(40)}
    truth, picture = truth_of(tmp_path, pictures, range(40)), result_of(None, (4, 1)).picture
    assert truth.ids(replace(picture, index=31), Classes(2), print).tolist() == [[0, 0, 0, 1]]


def test_the_mapping_may_be_a_file(tmp_path):
    (tmp_path / "map.txt").write_bytes("# ids\r\n1 = 7\r\n\r\n2=8  # car\r\n".encode("utf-8-sig"))
    truth = truth_of(tmp_path, {"a.png": ROW}, mapping=str(tmp_path / "map.txt"))
    assert first_ids(truth) == [0, 7, 8, -1]
    assert set(truth.request.files()) == {tmp_path / "a.png", tmp_path / "map.txt"}
    assert list(TruthRequest(tmp_path / "gone", mapping="1=2").files()) == []


@pytest.mark.parametrize(
    ("pictures", "options", "cause"),
    [
        ({}, {}, "holds no label pictures"),
        ({"a.jpg": ROW * 60}, {}, "JPEG would blur"),
        ({"x.png": ROW}, {}, "as in a.png, not x.png"),
        ({"0.png": ROW}, {"stems": ("7_rgb", "8_rgb")}, "as in 7_rgb.png"),
        ({"0.png": ROW, "00.png": ROW}, {}, "both for frame 0"),
        ({"a.png": ROW.T}, {}, "is 1×4 and its frame 4×1"),
        ({"a.png": np.dstack([ROW, ROW, ROW // 2])}, {}, "holds colours"),
        ({"a.png": ROW + 30}, {}, "give --map 32=ID or --ignore 32"),
        ({"a.png": ROW}, {"mapping": "1-3=1-2"}, "not '1-3=1-2'"),
        ({"a.png": ROW}, {"mapping": "1=2,1=3"}, "two meanings"),
        ({"a.png": ROW}, {"ignore": "void"}, "--ignore takes"),
    ],
)
def test_truth_that_would_give_a_wrong_score_is_refused(tmp_path, pictures, options, cause):
    with pytest.raises(InputError, match=cause):
        first_ids(truth_of(tmp_path, pictures, **options))


@pytest.fixture
def clip(tmp_path):
    """The model is right but for a patch in frame 5, a smaller one in frame 9, and a void."""
    (tmp_path / "truth").mkdir()
    true = {index: numbered(index)[..., 0] // 255 for index in (2, 3, 5, 9)}
    true[5][10:30, 4:12] ^= 1
    true[9][10:20, 4:12] ^= 1
    for index, ids in true.items():
        ids[:2] = 255
        Image.fromarray(ids).save(tmp_path / "truth" / f"frame_{index:03}.png")
    write_video(tmp_path / "v.mp4", 12)
    models.write_linear(tmp_path / "m.onnx", [(4, 4, 4)], -6)
    return true


OPTIONS = "v.mp4", "--model=m.onnx", "--truth=truth"


def test_score_gives_iou_and_the_worst_frames_and_shot_shows_them(clip, tmp_path, backend):
    options = *OPTIONS, f"--backend={backend}"
    figures = json.loads(succeed("score", *options, "--json", cwd=tmp_path).stdout)
    true = np.stack(list(clip.values())).astype(int)
    predicted = [numbered(index)[..., 0] // 255 for index in clip]
    ious = {score["id"]: score["iou"] for score in figures["classes"]}
    overall = figures["mean_iou"], figures["pixel_accuracy"]
    assert_as_sklearn(ious, *overall, np.where(true == 255, IGNORED, true), predicted)
    assert [frame["frame"] for frame in figures["worst_frames"]] == [5, 9]
    assert [figures[key] for key in ("j", "f", "j_and_f", "objects")] == [None, None, None, []]
    succeed("shot", *options, "--frame=5", "--out=a.png", cwd=tmp_path)
    is_wrong = (np.abs(pixels(tmp_path / "a.png") - np.array(ORANGE)) <= 1).all(axis=-1)
    assert (is_wrong[10:30, 4:12].all(), is_wrong.sum()) == (True, 160)


def test_only_the_crop_and_the_frames_asked_for_count(clip, tmp_path):
    run = succeed("score", *OPTIONS, "--crop=64,0,128,64", "--start=4", cwd=tmp_path)
    assert (
        f"mean IoU 1.0000, with 100.0000% of {2 * 64 * 62:,} pixels right in 2 frames" in run.stdout
    )
    assert_refused(maskscope("score", *OPTIONS, "--crop=0,0,129,9", cwd=tmp_path), "does not fit")


def test_sam_is_scored_on_davis(data, tiny):
    car = data / "tracking" / "car-shadow"
    options = f"--model {tiny} --size 256 --box 313,88,654,281 --frames 2 --json".split()
    run = succeed("score", car / "frames", "--truth", car / "masks", *options)
    assert json.loads(run.stdout)["classes"][1]["iou"] > 0.8


def test_the_window_scores_all_frames_and_jumps_to_the_worst(context, clip, tmp_path, backend):
    source, model = str(tmp_path / "v.mp4"), OnnxSpec(tmp_path / "m.onnx")
    with running(context, source=source, model=model, backend=backend) as session:
        scoring, looped = session.player.scoring, session.player.pipeline.looping

        def after(action, *arguments, **changes):
            action(*arguments, **changes)
            settle(session)
            return scoring.evaluation and scoring.evaluation.tally.summary()

        after(scoring.load, TruthRequest(tmp_path / "truth"))
        summary = after(scoring.start_run)
        assert (summary.frames, scoring.is_running, session.player.pipeline.looping) == (
            4,
            False,
            looped,
        )
        for index, wrong in ((5, 160), (9, 80), (5, 160)):
            assert after(scoring.go_to_worst) == summary
            is_wrong = np.abs(session.screenshot()[..., :3] - np.array(ORANGE)).max(axis=-1) <= 1
            assert (session.player.display.picture.index, is_wrong.sum()) == (index, wrong)
        draw_window(session)
        assert after(session.runtime.onnx_editor.change, mean=(0.1,)).frames == 1
        assert after(scoring.load, TruthRequest(tmp_path / "gone")).frames == 1
        assert "gone cannot be read" in session.messages[-1].text
        assert after(scoring.load, TruthRequest(tmp_path / "truth", ignore="none")).frames == 0
        assert "holds the value 255" in scoring.evaluation.problems[5]
        assert after(session.open, str(tmp_path / "truth" / "frame_002.png")) is None


def test_a_model_with_state_keeps_its_score_when_the_worst_frame_is_shown(context, clip, tmp_path):
    said = Choices(size=(8, 8), kind="mask", range=(0, 9))  # foreground from the fifth frame on
    model = OnnxSpec(models.write_counter(tmp_path / "m.onnx"), said)
    truth = TruthRequest(tmp_path / "truth")
    with running(context, source=str(tmp_path / "v.mp4"), model=model, truth=truth) as session:
        session.player.scoring.start_run()
        settle(session)
        summary = session.player.scoring.evaluation.tally.summary()
        for go, has_verdicts in (
            (session.player.pipeline.seek, False),
            (session.player.scoring.go_to, True),
        ):
            go(5)
            settle(session)
            assert (
                session.player.display.picture.index,
                session.player.display.content.has_verdicts,
            ) == (
                5,
                has_verdicts,
            )
            assert (session.player.scoring.evaluation.tally.summary(), summary.frames) == (
                summary,
                4,
            )


@pytest.fixture
def data_set(tmp_path):
    """The model finds what is white. Each frame has two colour masks, and the second is right."""
    files = {"set/labelmap.txt": "box:250,50,83::\nbackground:0,0,0::\n"}
    for stem, row in (("img1", (0, 1)), ("img10", (1, 0))):
        files[f"frames/{stem}.png"] = blocks(*(255 * n for n in row))
        files[f"set/masks/{stem}_ann.png"] = blocks(BLACK, BLACK)
        files[f"set/masks/{stem}_gt.png"] = blocks(*(RED if n else BLACK for n in row))
    write_files(tmp_path, files)
    models.write_linear(tmp_path / "m.onnx", [(4, 4, 4)], -6, size=(32, 16))
    return "frames", "--model=m.onnx"


def test_score_says_what_it_assumed_of_a_data_set(data_set, tmp_path):
    command = "score", *data_set, "--truth=set", "--json"
    assert_refused(maskscope(*command, cwd=tmp_path), "--truth-files")
    run = succeed(*command, "--truth-files=*_gt.png", cwd=tmp_path)
    figures = json.loads(run.stdout)
    assert (figures["mean_iou"], figures["frames"]) == (1, 2)
    assert "img1.png is paired with masks/img1_gt.png" in run.stderr
    assert "'box' of labelmap.txt is taken as class 1" in run.stderr


def test_a_refused_data_set_is_settled_in_the_window(display, data_set, tmp_path):
    with viewer(display, *data_set, cwd=tmp_path, CUDA_VISIBLE_DEVICES="") as window:
        window.rect("Export")
        window.press("g")
        window.click("Choose a folder")
        window.click("files/name")
        window.type("set")
        window.click("files/go")
        window.click("##Files")
        Image.fromarray(window.pixels()).save(tmp_path / "refused.png")
        window.type("*_gt.png")
        window.press("Return")
        window.click("Score all frames")
        for text in (
            "2 of 2 frames",
            "Mean IoU 1.0000",
            "'box' of labelmap.txt is taken as class 1.",
        ):
            window.rect(text)
        Image.fromarray(window.pixels()).save(tmp_path / "scored.png")
