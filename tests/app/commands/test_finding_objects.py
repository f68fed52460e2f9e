"""SAM 2.1's tracks from a detector, and all objects on a frame, with the real network."""

import json

import numpy as np
import pytest
from PIL import Image

from maskscope.app import api
from maskscope.models.sam2.spec import SamSpec
from maskscope.models.tracking.prompts import Point, Prompt
from support.detectors import TRAFFIC, discs, write_colour_detector, write_traffic
from support.projects import change
from support.running import maskscope, pixels, succeed
from support.tracking import driver, small_demo


def disc(frame, channel):
    return discs(frame, TRAFFIC)[..., channel] > 200


def iou(one, other):
    return (one & other).sum() / (one | other).sum()


def test_an_export_has_each_object_once_from_its_first_frame_and_no_false_start(
    tmp_path, tiny, backend
):
    write_traffic(tmp_path / "clip"), write_colour_detector(tmp_path / "d.onnx")
    models = "--model", tiny, "--size=128", "--detector=d.onnx", "--detect-every=2"
    outputs = "--masks=m", "--coco=c.json", "--save-project=p.maskscope"
    succeed("export", "clip", *models, f"--backend={backend}", *outputs, cwd=tmp_path)
    masks = [pixels(path) for path in sorted((tmp_path / "m").iterdir())]
    assert {each.dtype for each in masks} == {np.dtype(np.uint16)}
    assert set(np.unique(masks)) == {0, 1, 2}
    assert min(iou(masks[n] == 1, disc(n, 0)) for n in range(4)) > 0.7
    assert min(iou(masks[n] == 2, disc(n, 1)) for n in range(3, 13)) > 0.7
    coco = json.loads((tmp_path / "c.json").read_text())
    names = {each["id"]: each["name"] for each in coco["categories"]}
    tracks = {(each["track_id"], names[each["category_id"]]) for each in coco["annotations"]}
    assert tracks == {(1, "red"), (2, "green")}

    change(tmp_path / "p.maskscope", "UPDATE objects SET id = 65535 WHERE id = 2")
    (tmp_path / "d.onnx").unlink()
    assert "--detector none" in maskscope("export", "p.maskscope", "--masks=a", cwd=tmp_path).stderr
    succeed("export", "p.maskscope", "--detector=none", "--masks=a", "--mot=mot", cwd=tmp_path)
    for mask, path in zip(masks, sorted((tmp_path / "a").iterdir()), strict=True):
        assert np.array_equal(pixels(path), np.where(mask == 2, 65535, mask))
    assert "13,65535," in (tmp_path / "mot" / "gt" / "gt.txt").read_text()


def test_an_object_keeps_its_track_when_the_frames_before_are_examined_later(
    tmp_path, tiny, backend
):
    write_traffic(tmp_path / "clip"), write_colour_detector(tmp_path / "d.onnx")
    models = "--model", tiny, "--size=128", "--detector=d.onnx", f"--backend={backend}"
    succeed("export", "clip", *models, "--start=8", "--save-project=p.maskscope", cwd=tmp_path)
    succeed("export", "p.maskscope", "--start=0", f"--backend={backend}", "--masks=m", cwd=tmp_path)
    masks = [pixels(path) for path in sorted((tmp_path / "m").iterdir())]
    assert min(iou(masks[n] == 1, disc(n, 1)) for n in range(3, 13)) > 0.7


def test_the_librarys_tracker_takes_a_detector(tmp_path, tiny, backend):
    path, options = write_colour_detector(tmp_path / "d.onnx"), {"classes": ["green"]}
    with api.Tracker(
        tiny, size=128, backend=backend, detector=path, detector_options=options
    ) as tracker:
        masks = [tracker.track(discs(n, TRAFFIC)).numpy() for n in range(2, 5)]
        assert tracker.categories == {1: "green"}
    assert not masks[0].any()
    assert iou(masks[2] == 1, disc(4, 1)) > 0.7


def test_everything_gives_each_thing_an_object(tmp_path, tiny, backend):
    Image.fromarray(discs(5, TRAFFIC | {0: lambda _: (140, 60)})).save(tmp_path / "a.png")
    options = "--model", tiny, "--size=384", "--everything", "--box=20,10,60,50,9"
    run = succeed("export", "a.png", *options, f"--backend={backend}", "--masks=m", cwd=tmp_path)
    ids = pixels(tmp_path / "m" / "a.png")
    assert "has found" in run.stderr
    assert iou(ids == 9, disc(5, 2)) > 0.8
    assert iou(ids == ids[90, 55], disc(5, 1)) > 0.8
    assert len({0, 9, ids[90, 55], ids[60, 140]}) == 4


@pytest.mark.gpu
def test_prompts_in_a_batch_give_what_each_gives_alone(gpu, tiny):
    (picture,) = small_demo(1)
    prompts = [Prompt(picture, (Point(30 + 50 * n, 190),)) for n in range(11)]
    with driver(SamSpec(tiny, 512), gpu) as running:
        model = running.engine._model
        together = model.masks_for(picture, None, prompts)
        for prompt, mask in zip(prompts, together, strict=True):
            (alone,) = model.masks_for(picture, None, [prompt])
            assert (alone.cells() != mask.cells()).mean() < 0.002
            assert alone.iou == pytest.approx(mask.iou, abs=0.01)
