import logging
import re
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from maskscope.app import api
from maskscope.app.projects import drawing, range_edits
from maskscope.models.tracking.spans import NO_END
from support import ROOT
from support.projects import change, open_project, write_project
from support.running import environment, pixels, succeed
from support.videos import numbered, write_video


@pytest.fixture
def path(tmp_path, tiny, home):
    """Of seven frames three are tracked. The plate is drawn on 1, and both are absent from 5 on."""
    path = write_project(tmp_path / "cups.maskscope", write_video(tmp_path / "v.mp4", 7), tiny)
    with closing(open_project(path, home)) as document:
        editor, triangle = document.editor, drawing.Polygon([(3, 3), (60, 4), (30, 41)])
        editor.apply(drawing.draw(editor, editor.objects[1], editor.read_picture(1), triangle))
        for number, first in ((0, 5), (1, 4)):
            editor.apply(range_edits.mark_absent(editor.objects[number], range(first, NO_END)))
        document.save()
    return path


def test_it_gives_the_masks_of_an_export_and_changes_nothing(path, tmp_path):
    succeed("export", path, "--masks=m", cwd=tmp_path)
    before = path.read_bytes(), sorted(tmp_path.iterdir())
    with api.Project(path) as project:
        assert [(o.id, o.category) for o in project.objects] == [(1, "cup"), (2, "plate")]
        assert project.source == str(tmp_path / "v.mp4")
        masks = {frame: project.masks(frame) for frame in project.frames()}
    assert list(masks) == [0, 1, 2, 5, 6]
    for frame, ids in masks.items():
        np.testing.assert_array_equal(ids, pixels(tmp_path / f"m/{frame:05}.png"), strict=True)
    assert (masks[0][10, 10], masks[1][10, 10], masks[1][60, 10], masks[6].any()) == (1, 2, 1, 0)
    assert (path.read_bytes(), sorted(tmp_path.iterdir())) == before


def test_a_frame_without_masks_is_not_taken_for_an_empty_one(path):
    with api.Project(path) as project:
        assert [project.missing(n) for n in np.arange(2, 6)] == [(), (1, 2), (1,), ()]
        with pytest.raises(api.InputError, match="On frame 4 these objects have no mask: 1"):
            project.masks(4)
        assert not project.masks(4, partial=True).any()
        for frame in (-1, 7):
            with pytest.raises(api.InputError, match=f"has 7 frames, .* no frame {frame}"):
                project.masks(frame)
    with pytest.raises(api.OwnershipError, match="after it was closed"):
        project.masks(0)


def test_a_damaged_mask_is_missing_and_gets_a_note(path, monkeypatch):
    monkeypatch.setattr(logging.getLogger("maskscope"), "disabled", True)
    change(path, "UPDATE masks SET logits = x'00' WHERE frame = 2")
    with api.Project(path) as project:
        assert (project.missing(2), "frame 2 is damaged" in project.notes[0]) == ((1, 2), True)


def test_each_picture_has_masks_of_its_own_size(tmp_path):
    (tmp_path / "frames").mkdir()
    for n, size in enumerate([(128, 64), (64, 96)]):
        Image.fromarray(numbered(1, size)).save(tmp_path / "frames" / f"{n}.png")
    with api.Project(write_project(tmp_path / "p.maskscope", tmp_path / "frames")) as project:
        assert [project.masks(n).shape for n in project.frames()] == [(64, 128), (96, 64)]


def test_a_source_that_has_moved_can_be_named_and_a_video_is_no_project(path, tmp_path):
    moved = (tmp_path / "v.mp4").rename(tmp_path / "other.mp4")
    with pytest.raises(api.InputError, match=r"no longer at .* relocate="):
        api.Project(path)
    with pytest.raises(api.InputError, match=r"other\.mp4"):
        api.Project(moved)
    with api.Project(str(path), relocate=moved) as project:
        assert project.masks(0).max() == 2


def test_the_example_needs_no_model_and_no_display(tmp_path):
    write_project(
        tmp_path / "cups.maskscope", write_video(tmp_path / "v.mp4", 3), tmp_path / "gone"
    )
    page = (ROOT / "docs" / "library.md").read_text()
    code = re.search("## Read a project.*?```python\n(.*?)```", page, re.DOTALL)[1]
    command, no_gl = [sys.executable, "-P", "-c", code], {"__EGL_VENDOR_LIBRARY_FILENAMES": "none"}
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment(**no_gl), text=True)
    assert printed.splitlines()[:2] == ["0 cup 1024 pixels", "0 plate 1024 pixels"]
