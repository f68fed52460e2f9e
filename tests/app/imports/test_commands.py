"""--annotations and --absent on the command line."""

import json
from contextlib import ExitStack, closing
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from maskscope.app.commands.startup import first_document, open_inputs
from maskscope.app.media.demo import DemoSource, nearest_balloon
from maskscope.app.options.common import Options
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking.spans import NO_END
from support import models
from support.annotations import ids_of, ids_with, read, rle_of, write_coco, write_ids, yolo_row
from support.projects import write_project
from support.running import assert_refused, maskscope, pixels, succeed

A, B = (4, 4, 20, 20), (50, 10, 70, 40)


def objects_for(source, **options):
    settings = Options(str(source), **options).settings()
    with ExitStack() as stack:
        opened, first = open_inputs(settings, stack, None)
        editor = stack.enter_context(closing(first_document(settings, opened, first))).editor
        assert not editor.can_undo
        return {tracked.id: tracked for tracked in editor.objects}


def test_imported_masks_come_out_exactly_and_the_frames_between_are_tracked(tmp_path, tiny):
    (frames := tmp_path / "frames").mkdir()
    demo, given = DemoSource(), {}
    for n in range(5):
        picture = Image.fromarray(demo.picture(n).host_planes[0]).convert("RGB").reduce(4)
        picture.save(frames / f"{n}.png")
    for n in (0, 2):
        left, top, right, _ = (side // 4 for side in nearest_balloon(n))
        given[n] = ids_with((7, left, top, right, top + right - left), size=picture.size)
        given[n][::9, 1] = 3 * (n == 0)  # single pixels, which no model would give
        write_ids(tmp_path / "given" / f"{n}.png", given[n])
    model = "--model", tiny, "--size=256", "--backend=cpu"
    first = "--annotations=given", "--absent=4-,7", "--category=balloon,7", "--coco=out.json"
    succeed("export", frames, *model, *first, "--save-project=p.maskscope", cwd=tmp_path)
    succeed("export", "p.maskscope", "--backend=cpu", "--masks=saved", "--yolo=set", cwd=tmp_path)
    succeed("export", frames, *model, "--annotations=out.json", "--masks=again", cwd=tmp_path)
    saved, again = (
        [pixels(tmp_path / d / f"{n}.png") for n in range(5)] for d in ("saved", "again")
    )
    assert np.array_equal(saved, again)
    assert np.array_equal([saved[0], saved[2]], [given[0], given[2]])
    assert ((saved[1] == 7) & (given[0] == 7)).sum() > 0.6 * (given[0] == 7).sum()
    polygons = read(tmp_path / "set", frames)
    assert all(
        np.array_equal(ids_of(polygons, n, picture.size) > 0, saved[n] > 0) for n in range(5)
    )
    assert 7 in saved[3]
    assert 7 not in saved[4]
    categories = json.loads((tmp_path / "out.json").read_text())["categories"]
    assert "balloon" in [category["name"] for category in categories]


def test_labels_join_a_projects_objects_by_id_and_others_get_free_ids(tmp_path, clip):
    project = write_project(tmp_path / "p.maskscope", clip)
    on_b = {"segmentation": ids_with((1, *B)), "track_id": 2, "category_id": 2}
    frames = {"5.jpg": [on_b], "9.jpg": [{"segmentation": ids_with((1, *A))}]}
    path = write_coco(tmp_path / "c.json", frames)
    objects = objects_for(project, annotations=path, point=["9,9,3"])
    found = {n: (o.category, list(o.prompts), o.absent.bounds) for n, o in objects.items()}
    assert found == {
        1: ("cup", [0], ()),
        2: ("dog", [0, 5], (9, 10)),
        3: ("object", [0], ()),
        4: ("cup", [9], (5, 6)),
    }
    assert objects[4].prompts[9].fetch_picture().index == 9


def test_the_demo_brings_no_object_of_its_own_beside_annotations(tmp_path):
    (path := tmp_path / "one.txt").write_text(yolo_row(0, *A))
    (tracked,) = objects_for("demo", annotations=path, start=4).values()
    assert list(tracked.prompts) == [4]


def test_absent_ranges_include_both_ends_and_add_up(clip):
    objects = objects_for(clip, point=["5,5", "9,9,2"], absent=["3-5", " 8 - 8 , 1", "30-,2"])
    assert [o.absent.bounds for o in objects.values()] == [(3, 6, 8, 9), (30, NO_END)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"absent": ["5"]}, "--absent takes frames"),
        ({"absent": ["-5"]}, "--absent takes frames"),
        ({"absent": ["5-4"]}, "ends before it begins"),
        ({"absent": ["5-,0"]}, "must lie from 1 to 65535"),
        ({"absent": ["5-,2"]}, "no object 2 for --absent"),
        ({"absent": ["40-"]}, "clip.mp4 has no frame 40"),
        ({"absent": ["0-"]}, "absent wherever it is prompted"),
        ({"point": ["5,5"]}, "m.png has the mask of object 1 on frame 0; give .* another ID"),
        ({"model": "none"}, "--annotations is for SAM 2.1, not for --model none"),
    ],
)
def test_options_that_cannot_hold_are_refused(tmp_path, clip, options, message):
    path = write_ids(tmp_path / "m.png", ids_with((255, *A)))
    with pytest.raises(InputError, match=message):
        objects_for(clip, annotations=path, **options)


def test_an_onnx_model_takes_no_labels(tmp_path, clip):
    model = str(models.write_linear(tmp_path / "m.onnx"))
    for name, value in (("annotations", tmp_path), ("absent", ["1-2"])):
        with pytest.raises(InputError, match=f"--{name} is for SAM 2.1, not for --model .*m.onnx"):
            objects_for(clip, model=model, **{name: value})


def test_a_live_source_takes_no_labels(tmp_path):
    source = SimpleNamespace(live=True, name="camera:0", chosen_levels=None)
    with pytest.raises(InputError, match="cannot be imported, since camera:0 is live"):
        first_document(Options("camera:0", annotations=tmp_path).settings(), source, None)


def test_a_projects_objects_count_towards_the_limit(tmp_path, clip):
    path = write_ids(tmp_path / "m.png", ids_with() + np.arange(3, 131, dtype=np.uint8))
    with pytest.raises(InputError, match=r"m.png there would be more than 128 objects"):
        objects_for(write_project(tmp_path / "p.maskscope", clip), annotations=path)


@pytest.mark.parametrize(
    "arguments",
    [
        ("export", "--annotations=masks", "--masks=masks", "--force"),
        ("export", "--annotations=c.json", "--coco=c.json", "--force"),
        ("shot", "--annotations=masks/00000.png", "--out=masks/00000.png"),
    ],
)
def test_no_output_replaces_the_annotations(tmp_path, clip, arguments):
    write_ids(tmp_path / "masks/00000.png", ids := ids_with((1, *A)))
    write_coco(tmp_path / "c.json", {"0.jpg": [{"segmentation": ids}]})
    assert_refused(maskscope(*arguments, clip, cwd=tmp_path), "would be lost")


def test_imported_masks_that_overlap_stay_whole_in_data_sets(tmp_path, clip, tiny):
    boxes = A, (10, 10, 40, 30), B
    masks = [ids_with((1, *box)) for box in boxes]
    labels = [{"segmentation": mask, "track_id": n} for n, mask in enumerate(masks, 1)]
    coco = write_coco(tmp_path / "in.json", {"0.jpg": labels})
    outputs = "--coco=out.json", "--mot=mot", "--yolo=yolo", "--masks=m", "--frames=1"
    how = "--model", tiny, "--size=128", "--backend=cpu"
    succeed("export", clip, "--annotations", coco, *outputs, *how, cwd=tmp_path)
    written = json.loads((tmp_path / "out.json").read_text())
    assert len(written["images"]) == 1
    found = {each["track_id"]: each["segmentation"] for each in written["annotations"]}
    assert found == {n: rle_of(mask) for n, mask in enumerate(masks, 1)}
    assert pixels(tmp_path / "m" / "00000.png")[15, 15] == 2
    rows = np.loadtxt(tmp_path / "mot" / "gt" / "gt.txt", delimiter=",")
    assert sorted(rows[:, 4:6].tolist()) == [[16, 16], [20, 30], [30, 20]]
    polygons = (tmp_path / "yolo" / "labels" / "train" / "00000.txt").read_text().splitlines()
    assert [len(row.split()) for row in polygons] == [9] * 3
