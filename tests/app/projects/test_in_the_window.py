"""Saving, recovery and export in the real window."""

import json
from contextlib import closing

import numpy as np
from PIL import Image

from maskscope.app.projects.locks import drafts_in
from maskscope.interop.system.errors import InputError
from maskscope.render.palette import palette
from support.desktop import viewer
from support.projects import open_project, write_project
from support.running import eventually, pixels

SQUARE, SQUARE_AT_END = (91, 258), (175, 258)  # in the picture's pixels
ACCENT, RAISED = (0x2F, 0x74, 0xC0), (0x28, 0x2D, 0x36)


def write_clip(folder):
    folder.mkdir()
    for n in range(3):
        rgb = np.full((360, 640, 3), 230, np.uint8)
        rgb[200:320, 60 + 12 * n : 180 + 12 * n] = 200, 0, 0
        Image.fromarray(rgb).save(folder / f"{n}.png")
    return folder


def restore(window):
    window.wait_for_colour("Restore", ACCENT)
    window.click("Restore")


def is_saved(home, frame):
    try:
        for path in drafts_in(home).glob("*.maskscope"):
            with closing(open_project(path)) as draft:
                return draft.setup.frame == frame and draft.editor.mask(
                    draft.editor.objects[0], frame
                )
    except InputError:
        return False


def test_work_survives_a_kill_and_is_then_saved_relocated_and_exported(
    display, tiny, backend, tmp_path, home
):
    clip, cwd = write_clip(tmp_path / "clip"), tmp_path / "cwd"
    cwd.mkdir()
    how = {"cwd": cwd, **({"__GLX_VENDOR_LIBRARY_NAME": "nvidia"} if backend == "cuda" else {})}
    options = "--model", tiny, "--size=256", "--opacity=1", "--box=55,195,185,325"
    with viewer(display, clip, *options, "--backend", backend, **how) as window:
        window.wait_for_picture(SQUARE, palette(2)[1])
        window.press("space", "End")
        eventually(lambda: is_saved(home, 2), "the draft")
        window.kill()
    with viewer(display, "--model=none", "--backend", backend, **how) as window:
        restore(window)
        window.wait_for_picture(SQUARE_AT_END, palette(2)[1])
        window.press("ctrl+s")
        window.wait_for_colour("files/title", RAISED)
        window.press("Return")
        eventually(lambda: not any(drafts_in(home).iterdir()), "the project")
        window.kill()
    moved = clip.rename(tmp_path / "moved")
    with viewer(display, "--model=none", "--backend", backend, **how) as window:
        restore(window)
        window.wait_for_colour("files/title", RAISED)
        window.type(str(moved))
        window.press("Return")
        eventually(lambda: window.title.startswith("moved ["), "the source")
        window.wait_for_picture(SQUARE_AT_END, palette(2)[1])
        window.press("x")
        window.wait_for_colour("export/Export", ACCENT)
        window.click("export/Export")
        coco = tmp_path / "clip-export" / "coco.json"
        eventually(coco.exists, "the export")
    assert [a["image_id"] for a in json.loads(coco.read_text())["annotations"]] == [1, 2, 3]
    assert pixels(coco.with_name("masks") / "2.png")[260, [70, 150]].tolist() == [0, 1]
    assert not any(cwd.iterdir())


def test_the_layout_and_the_recent_files_come_back_and_keys_change_the_clip(display, tmp_path):
    first, _ = write_clip(tmp_path / "a"), write_clip(tmp_path / "b")
    with viewer(display, first, "--model=none", CUDA_VISIBLE_DEVICES="") as window:
        window.press("Next")
        eventually(lambda: window.title.startswith("b ["), "the next clip")
        window.resize(1360, 600)
        assert window.rect("status").bottom == 600
        window.wait_for_colour(window.rect("status").row(1), (0x0D, 0x0F, 0x13))
    with viewer(display, "--model=none", CUDA_VISIBLE_DEVICES="") as window:
        assert window.geometry == (0, 0, 1360, 600)
        window.click("icon:clock_rotate_left")
        assert window.rect("recent/b").top < window.rect("recent/a").top
        eventually(lambda: window.pixels("recent/b").max() > 200, "the menu to be drawn")
        window.click("recent/b")
        eventually(lambda: window.title.startswith("b ["), "the recent file")


def test_the_project_beside_a_clip_is_offered_and_opens_with_its_masks(display, tiny, tmp_path):
    clip = write_clip(tmp_path / "clip")
    write_project(tmp_path / "clip.maskscope", clip, tiny)
    with viewer(display, clip, "--model=none", CUDA_VISIBLE_DEVICES="") as window:
        window.wait_for_colour("Open project", ACCENT)
        window.click("Open project")
        window.wait_until_gone("Open project")
        assert window.rect("Track all")
        assert window.close() == 0


def test_closing_with_work_that_could_not_be_saved_exits_with_1(display, tiny, tmp_path, home):
    drafts_in(home).write_text("a file, where the folder of drafts belongs")
    options = "--model", tiny, "--size=128", "--box=55,195,185,325"
    with viewer(
        display, write_clip(tmp_path / "clip"), *options, CUDA_VISIBLE_DEVICES=""
    ) as window:
        assert window.close() == 1
