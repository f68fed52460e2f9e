"""The commands and the library, with as many objects as they take."""

import json
from contextlib import closing

import av
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from maskscope.app import api
from support import crowd
from support.projects import open_project
from support.running import pixels, succeed

ROWS, COLUMNS = np.transpose([crowd.centre(number)[::-1] for number in crowd.IDS])
BOXES = {n: (x - 15, y - 15, x + 15, y + 15) for n in crowd.IDS for x, y in [crowd.centre(n)]}


def share_found(ids):
    """Of the objects, at their own discs."""
    return np.mean(ids[ROWS, COLUMNS] == crowd.IDS)


@pytest.mark.filterwarnings("ignore:__array__:DeprecationWarning")  # pycocotools'
def test_every_export_has_every_object(tiny, backend, tmp_path):
    project = crowd.write_project(tmp_path, tiny)
    outputs = "--masks=m", "--coco=c.json", "--cutout=cut", "--video=v.mp4"
    options = "--save-project=again.maskscope", "--view=mask", "--backend", backend
    succeed("export", project, *outputs, *options, cwd=tmp_path)
    ids, coco = pixels(tmp_path / "m" / "2.png"), COCO(tmp_path / "c.json")
    assert share_found(ids) == 1
    assert np.mean(ids == crowd.ids(frame=2)) > 0.9
    last = coco.loadAnns(coco.getAnnIds(imgIds=3))
    assert [each["track_id"] for each in last] == list(crowd.IDS)
    assert np.array_equal(sum(each["track_id"] * coco.annToMask(each) for each in last), ids)
    alpha = pixels(tmp_path / "cut" / "2.png")[..., 3]
    assert (alpha[ROWS, COLUMNS].min(), alpha[ROWS - 19, COLUMNS - 19].max()) == (255, 0)
    with closing(open_project(tmp_path / "again.maskscope")) as document:
        colours = np.array([tracked.colour for tracked in document.editor.objects])
    with av.open(tmp_path / "v.mp4") as video:
        rgb = next(video.decode(video=0)).to_ndarray(format="rgb24")
    assert np.abs(rgb[ROWS, COLUMNS] - colours).max() < 12


@pytest.mark.parametrize("has_void", [False, True])
def test_grey_ids_up_to_128_are_scored_as_objects(tiny, tmp_path, has_void):
    """They are no soft edges of one object."""
    project = crowd.write_project(tmp_path, tiny)
    (truth := tmp_path / "truth").mkdir()
    for frame in range(3):
        ids = crowd.ids(frame=frame)
        ids[:2] = 255 * has_void
        Image.fromarray(ids).save(truth / f"{frame}.png")
    found = json.loads(succeed("score", project, "--truth", truth, "--json").stdout)
    assert [each["id"] for each in found["classes"]] == [0, *crowd.IDS]
    assert min(each["iou"] for each in found["classes"]) > 0.85


def test_the_command_line_and_the_library_track_them_alike(tiny, backend, tmp_path):
    clip = crowd.write_clip(
        tmp_path / "clip", frames=17
    )  # in a shorter one SAM counts ages otherwise
    boxes = ["--box={},{},{},{},{}".format(*box, number) for number, box in BOXES.items()]
    options = "--model", tiny, "--size=256", "--backend", backend, "--masks", tmp_path / "m"
    succeed("export", clip, *boxes, *options, "--frames=2")
    with api.Tracker(tiny, size=256, backend=backend) as tracker:
        for number, box in BOXES.items():
            tracker.prompt(number, box=box)
        with pytest.raises(api.InputError, match="At most 128 objects"):
            tracker.prompt(129, box=BOXES[1])
        for name in ("0.png", "1.png"):
            ids = tracker.track(pixels(clip / name)).numpy()
            assert share_found(ids) > 0.9
            assert np.mean(ids == pixels(tmp_path / "m" / name)) > 0.999
