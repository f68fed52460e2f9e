"""Projects whose source is a folder of pictures, to which things happen."""

import os
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from maskscope.app.commands.shot import draw_window
from maskscope.app.exports.outputs import Outputs
from maskscope.app.media.opening import files_of
from maskscope.app.options.common import Options
from maskscope.app.projects import fingerprints
from maskscope.app.projects.opening import LocatedProject, project_beside
from maskscope.interop.system.errors import InputError
from support.projects import change, open_project, write_project
from support.running import assert_refused, eventually, maskscope, pixels, succeed
from support.sessions import running, settle
from support.videos import numbered, write_video

NAMES = ["01.bmp", "02.bmp", "03.bmp", "04.bmp"]


def draw(path, number=9):
    Image.fromarray(numbered(number)).save(path)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "frames").mkdir()
    for n, name in enumerate(NAMES):
        draw(tmp_path / "frames" / name, n)
    return tmp_path / "frames"


@pytest.fixture(params=["", "*.bmp"], ids=["folder", "pattern"])
def project(folder, request):
    return write_project(folder.with_suffix(".maskscope"), folder / request.param)


def frames_and_warnings(project):
    with closing(open_project(project)) as document:
        return [path.name for path in document.origin.options.pictures], " ".join(document.warnings)


@pytest.mark.parametrize("name", ["00.bmp", "02-overlay.bmp", "shot.bmp"])
@pytest.mark.parametrize("has_list", [True, False], ids=["new", "released"])
def test_a_picture_that_was_added_is_left_out_and_named(project, folder, name, has_list):
    if not has_list:
        change(project, "DROP TABLE pictures")
    draw(folder / name)
    os.utime(folder / name, (project.stat().st_mtime + 9,) * 2)
    frames, warnings = frames_and_warnings(project)
    assert frames == NAMES
    assert f"are left out: {name}." in warnings


def test_a_released_project_finds_its_pictures_in_a_copy_that_lost_their_times(project, folder):
    change(project, "DROP TABLE pictures")
    for n in range(9):
        draw(folder / f"0-shot-{n}.bmp")
        os.utime(folder / f"0-shot-{n}.bmp", (0, 0))
    assert frames_and_warnings(project)[0] == NAMES


def test_pictures_that_are_gone_are_named_and_the_others_keep_their_masks(folder, tiny, tmp_path):
    project = write_project(tmp_path / "p.maskscope", folder, tiny, frames=4)
    succeed("export", project, "--masks", tmp_path / "before")
    (folder / "02.bmp").unlink()
    draw(folder / "00.bmp")
    run = maskscope("export", project, "--masks", tmp_path / "after")
    assert (run.returncode, f"are gone from {folder}: 02.bmp." in run.stderr) == (2, True)
    assert sorted(path.stem for path in (tmp_path / "after").iterdir()) == ["01", "03", "04"]
    for path in (tmp_path / "after").iterdir():
        assert np.array_equal(pixels(path), pixels(tmp_path / "before" / path.name))


def test_pictures_that_have_changed_are_named_and_the_project_is_refused(project, folder):
    draw(folder / "03.bmp")
    (folder / "01.bmp").unlink()
    run = maskscope("export", project, "--masks", folder.parent / "out")
    assert_refused(run, "These pictures differ: 03.bmp; these are gone: 01.bmp.")


def test_renamed_pictures_are_recognised_and_others_are_not(project, folder):
    for name in NAMES:
        (folder / name).rename(folder / f"a{name}")
    assert frames_and_warnings(project) == ([f"a{name}" for name in NAMES], "")
    draw(folder / "a01.bmp")
    with pytest.raises(InputError, match="is not the source that"):
        LocatedProject.at(project)


@pytest.mark.parametrize(
    ("names", "pattern", "version"),
    [
        (["2.png", "10.png"], "", 1),
        (["2.png", "10.png"], "*.png", 1),
        (["2.png", "10.png"], "%d.png", 2),
        (["2.tga", "10.tga"], "", 2),
        (["t0.25.png", "t0.5.png", "t0.125.png"], "", 2),
    ],
)
def test_version_2_is_written_only_for_frames_that_the_release_would_not_play(
    tmp_path, names, pattern, version
):
    for name in names:
        draw(tmp_path / name)
    with closing(
        sqlite3.connect(write_project(tmp_path / "p.maskscope", tmp_path / pattern))
    ) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (version,)


def test_a_stack_that_is_gone_keeps_its_frames_and_its_prompt_is_not_given_to_another(tmp_path):
    first, *rest = (Image.fromarray(numbered(n)) for n in range(3))
    for name in "ab":
        first.save(tmp_path / f"{name}.tif", save_all=True, append_images=rest)
    project = write_project(tmp_path / "p.maskscope", tmp_path)
    (tmp_path / "a.tif").unlink()
    assert frames_and_warnings(project)[0] == ["a.tif"] * 3 + ["b.tif"] * 3
    with closing(open_project(project)) as document:
        prompt = document.editor.objects[0].prompts[0]
        with pytest.raises(InputError, match=r"a\.tif is gone, and frame 0 has a prompt"):
            prompt.fetch_picture()


def test_a_stack_keeps_its_frames_and_in_a_released_project_its_first_page(tmp_path):
    first, *rest = (Image.fromarray(numbered(n)) for n in range(3))
    first.save(stack := tmp_path / "stack.tif", save_all=True, append_images=rest)
    project = write_project(tmp_path / "p.maskscope", stack)
    with closing(sqlite3.connect(project)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2,)
    for frames in (3, 1):
        with closing(open_project(project)) as document:
            assert len(document.origin.options.pictures) == frames
        change(project, "DELETE FROM facts WHERE name = 'new_frames'")


def test_a_screenshot_in_the_folder_changes_no_frame_in_the_window(context, folder, tiny, home):
    project = write_project(folder.with_suffix(".maskscope"), folder, tiny)
    with running(context, settings=Options(str(project)).settings(), home=home) as session:
        session.save_screenshot(folder / "0.png", session.screenshot())
        for what in (write_video(folder.with_name("v.mp4"), 2), folder):
            settle(session)
            session.open(str(what))
        settle(session)
        assert (session.player.position.source.length, len(session.objects)) == (4, 2)


def test_a_fingerprint_covers_both_ends_of_a_large_source_and_tells_which_changed(
    folder, monkeypatch
):
    monkeypatch.setattr(fingerprints, "_PIECE_BYTES", 16)
    before = fingerprints.fingerprint_of(str(folder), files_of(str(folder)))
    for name, at in (("01.bmp", 0), ("04.bmp", -1)):
        data = bytearray(sound := (folder / name).read_bytes())
        data[at] ^= 1
        (folder / name).write_bytes(data)
        with pytest.raises(fingerprints.ChangedPicturesError, match=f"differ: {name}.$"):
            fingerprints.recognise(before, str(folder))
        (folder / name).write_bytes(sound)


def test_only_a_clips_own_project_is_found_beside_it(folder, tmp_path):
    video = write_video(tmp_path / "v.mp4", 3)
    own = [write_project(path.with_suffix(".maskscope"), path) for path in (video, folder)]
    assert [project_beside(str(path)) for path in (video, folder)] == own
    assert project_beside(str(shutil.copy(video, tmp_path / "v.mov"))) is None
    assert_refused(maskscope("export", video, "--masks", tmp_path / "out"), f"give {own[0]} in")


def test_levels_from_the_window_reach_its_export_and_its_project(context, home, tmp_path):
    Image.fromarray(np.full((32, 32), 7700, np.uint16)).save(source := tmp_path / "deep.png")
    with running(context, source=str(source), home=home) as session:
        session.player.choose_levels("7600,8000")
        settle(session)
        session.export(Outputs({"images": tmp_path / "window"}, image_format="png"))
        session.documents.save_as(project := tmp_path / "p.maskscope")
        eventually(lambda: (session.update(), not (session.exports.progress or session.busy))[1])
    as_png = "--model=none", "--image-format=png", "--images"
    succeed("export", project, *as_png, tmp_path / "project")
    succeed("export", project, "--levels=7400,7800", *as_png, tmp_path / "flag")
    found = [pixels(tmp_path / name / "deep.png").max() for name in ("window", "project", "flag")]
    assert found == [64, 64, 191]
    with closing(sqlite3.connect(project)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2,)


@pytest.mark.parametrize("pattern", ["%02d.bmp", "##.bmp", "**/*.bmp"])
def test_other_patterns_know_their_pictures_too(folder, pattern):
    project = write_project(folder.with_suffix(".maskscope"), folder / pattern)
    draw(folder / "00.bmp")
    assert frames_and_warnings(project)[0] == NAMES
    draw(folder / "02.bmp")
    with pytest.raises(InputError, match=r"differ: 02\.bmp"):
        LocatedProject.at(project)


def test_the_offer_of_a_project_matches_its_reference(context, folder, home, match_reference):
    project = write_project(folder.with_suffix(".maskscope"), folder)
    with running(context, source=str(folder), home=home, backend="cpu") as session:
        assert session.documents.project_beside == project
        session.meter.reset()
        match_reference("window-project-offer", draw_window(session))
