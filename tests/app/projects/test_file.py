import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from maskscope.app.options.common import Options
from maskscope.app.options.onnx import OnnxOptions
from maskscope.app.projects.document import Document
from maskscope.app.projects.opening import LocatedProject
from maskscope.app.projects.records import Setup
from maskscope.app.projects.store import journal_of, require_replaceable
from maskscope.app.projects.stored_models import StoredOnnx, StoredSam
from maskscope.interop.system.errors import InputError
from maskscope.models.onnx.choices import Choices
from maskscope.models.onnx.plan import Plan
from maskscope.models.preprocessing.input_spec import Fit
from maskscope.models.tracking.doubts import Doubt
from maskscope.models.tracking.mask import Origin
from maskscope.models.tracking.mask_history import MaskHistory
from maskscope.models.tracking.mask_table import Mark
from maskscope.models.tracking.prompts import Point
from maskscope.models.tracking.spans import NO_END, Spans
from maskscope.models.tracking.timeline_marks import marks_of
from maskscope.render.style import Style, View
from support import ROOT, models
from support.projects import bar, change, open_project, write_project
from support.running import assert_refused, maskscope, pixels, succeed
from support.videos import numbered, write_video

FIXTURE = ROOT / "tests" / "fixtures" / "project-v1"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "work" / "clips").mkdir(parents=True)
    video = write_video(tmp_path / "work" / "clips" / "v.mp4", 12)
    return write_project(tmp_path / "work" / "p.maskscope", video)


def set_fact(path, name, key, value):
    change(
        path, f"UPDATE facts SET json = json_set(json, '$.{key}', '{value}') WHERE name = '{name}'"
    )


def test_a_project_with_an_unknown_view_opens_whole_in_the_overlay_and_says_so(project):
    set_fact(project, "style", "view", "x-ray")
    with closing(open_project(project)) as document:
        assert (document.setup.style.view, len(document.editor.objects)) == (View.OVERLAY, 2)
        assert document.editor.mask(document.editor.objects[1], 2)
        assert document.warnings == [
            "This maskscope has no view 'x-ray', so the project shows the overlay."
        ]


def test_a_file_of_the_first_version_opens_whole(tmp_path, tiny):
    path = shutil.copytree(FIXTURE, tmp_path / "copy") / "balloons.maskscope"
    with closing(open_project(path)) as document:
        red, yellow = document.editor.objects
        style = Style(View.OUTLINE, 0.75, frozenset({0, 2}))
        assert document.setup == Setup(StoredSam("sam2", 256), style, 3)
        assert (red.id, red.name, red.category, red.colour) == (1, "Röd", "balloon", (255, 0, 9))
        assert (yellow.id, yellow.category, yellow.anchors) == (2, "object", (2,))
        assert (red.anchors, red.prompts[0].box) == ((0,), (89, 47, 148, 132))
        assert red.prompts[3].is_correction
        assert red.prompts[3].points == (Point(125, 125, False),)
        assert yellow.prompts[2].candidate == 2
        marks = marks_of(
            document.editor.annotations.history, document.editor.annotations.scene, range(6)
        )
        assert (marks & Mark.TRACKED).tolist() == [1, 1, 1, 1, 1, 0]
        assert (marks & Mark.OUTDATED > 0).tolist() == [False] * 4 + [True, False]
    run = succeed("export", path, "--model", tiny, "--frames=5", "--masks", tmp_path / "out")
    assert "1 frames of balloons.mp4 have masks from before a later prompt" in run.stderr
    for expected in (FIXTURE / "masks").iterdir():
        assert np.array_equal(pixels(tmp_path / "out" / expected.name), pixels(expected))
    assert path.read_bytes() == (FIXTURE / path.name).read_bytes()


def test_a_file_of_the_second_version_opens_whole(tmp_path, tiny, backend):
    fixture = FIXTURE.with_name("project-v2")
    path = shutil.copytree(fixture, tmp_path / "copy") / "bars.maskscope"
    with closing(open_project(path)) as document:
        (cup, plate), setup = document.editor.objects, document.setup
        assert (setup.categories, setup.model.attention) == (("plate", "fork", "cup"), "focused")
        assert (cup.anchors, cup.drawn_on(7).box) == ((0, 7), (15, 0, 73, 64))
        assert (cup.reviewed, plate.locked) == (Spans.of(range(5)), Spans.of(range(2)))
        assert plate.absent == Spans.of(range(5, NO_END))
        doubts = document.editor.annotations.history.record(plate.key, 2).doubts
        assert doubts == Doubt.JUMPED | Doubt.CHANGED_SIZE
    succeed("export", path, "--model", tiny, "--backend", backend, "--masks", tmp_path / "out")
    for expected in (fixture / "masks").iterdir():
        assert np.array_equal(pixels(tmp_path / "out" / expected.name), pixels(expected))


def test_a_project_moves_with_its_source_and_names_no_absolute_path(project, tmp_path):
    assert str(tmp_path).encode() not in project.read_bytes()
    moved = project.parent.rename(tmp_path / "elsewhere") / project.name
    with closing(open_project(moved)) as document:
        assert document.source == str(moved.parent / "clips" / "v.mp4")
        cup, plate = document.editor.objects
        assert (cup.category, plate.prompts[0].points) == ("cup", (Point(6, 6),))
        mask = document.editor.mask(plate, 2)
        assert np.array_equal(mask.logits(32), bar(18, Origin(0, 1)).logits(32))
        assert marks_of(
            document.editor.annotations.history, document.editor.annotations.scene, range(4)
        ).tolist() == [
            1,
            1,
            3,
            0,
        ]


def test_a_moved_source_is_found_beside_it_or_relocated_for_good(project, tmp_path, home):
    beside = (project.parent / "clips" / "v.mp4").rename(project.parent / "v.mp4")
    assert LocatedProject.at(project).source == str(beside)
    far = beside.rename(tmp_path / "renamed.mp4")
    assert_refused(maskscope("export", project, "--masks", tmp_path / "out"), "--relocate PATH")
    with pytest.raises(InputError, match="is not the source that"):
        LocatedProject.at(project, str(write_video(tmp_path / "other.mp4", 11)))
    with closing(open_project(project, home, str(far))) as document:
        document.save()
    assert LocatedProject.at(project).source == str(far)


def test_a_pattern_is_found_again_below_a_folder_with_brackets(tmp_path, monkeypatch):
    (folder := tmp_path / "take [1]" / "f").mkdir(parents=True)
    Image.fromarray(numbered(1)).save(folder / "0.png")
    monkeypatch.chdir(folder.parent)
    write_project(folder.parent / "p.maskscope", "f/*.png")
    moved = folder.parent.rename(tmp_path / "take [2]")
    with closing(open_project(moved / "p.maskscope")) as document:
        assert len(document.editor.objects) == 2


def test_the_journal_of_a_crash_does_not_spoil_a_new_file_of_its_name(project):
    with closing(sqlite3.connect(project)) as db:
        db.execute("PRAGMA cache_size = 1")
        db.execute("UPDATE masks SET logits = zeroblob(99999)")
        journal = journal_of(project).read_bytes()
    project.unlink()
    journal_of(project).write_bytes(journal)
    write_project(project, project.parent / "clips" / "v.mp4", frames=40)
    with closing(open_project(project)) as document:
        assert document.editor.mask(document.editor.objects[1], 39)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda p: change(p, "PRAGMA user_version = 3"), "format version 3, .* update maskscope"),
        (lambda p: set_fact(p, "model", "kind", "sam9"), "kind 'sam9', .* update maskscope"),
        (lambda p: set_fact(p, "model", "name", "sam2-huge"), "'sam2-huge', .* update maskscope"),
        (lambda p: change(p, "PRAGMA application_id = 7"), "no maskscope project"),
        (lambda p: p.write_bytes(p.read_bytes()[:9000]), "is damaged"),
        (lambda p: p.write_text("words " * 99), r"is damaged \(file is not a database"),
        (lambda p: p.write_text(""), "is empty"),
        (lambda p: change(p, "UPDATE prompts SET points = '[1]'"), "is damaged"),
        (lambda p: change(p, "DELETE FROM prompts"), "object 1 has no prompt"),
    ],
)
def test_a_newer_or_damaged_file_is_refused_and_never_replaced(project, home, spoil, cause):
    spoil(project)
    before = project.read_bytes()
    with pytest.raises(InputError, match=cause):
        open_project(project, home)
    with pytest.raises(InputError, match="It is not replaced"):
        require_replaceable(project)
    assert project.read_bytes() == before
    assert {path.name for path in project.parent.iterdir()} == {"clips", project.name}


def test_random_damage_either_is_refused_or_leaves_a_project(project):
    random, sound, refused = np.random.default_rng(0), project.read_bytes(), 0
    used = np.flatnonzero(np.frombuffer(sound, np.uint8))
    for at in random.choice(used, 80):
        project.write_bytes(sound[:at] + random.bytes(1) + sound[at + 1 :])
        try:
            open_project(project).close()
        except InputError:
            refused += 1
    assert 10 < refused < 80


def test_a_changed_source_is_refused_and_the_project_is_left_alone(project):
    video, before = project.parent / "clips" / "v.mp4", project.read_bytes()
    data = bytearray(video.read_bytes())
    data[len(data) // 2] ^= 1
    video.write_bytes(data)
    assert_refused(maskscope(project), "v.mp4 has changed")
    assert project.read_bytes() == before


def test_prompts_are_found_by_their_time_where_frames_are_numbered_otherwise(project):
    change(project, "UPDATE prompts SET time = 0.08")
    with closing(open_project(project)) as document:
        assert [tracked.anchors for tracked in document.editor.objects] == [(2,), (2,)]
        assert document.editor.annotations.scene.min_serial > 0
        assert "numbered otherwise" in document.warnings[0]
    change(project, "UPDATE prompts SET time = 0.09")
    with pytest.raises(InputError, match=r"no frame at 0\.090 s"):
        open_project(project)


def test_saved_masks_leave_memory_and_are_not_bound_by_it(tmp_path):
    with closing(Document("demo")) as document:
        history = document.editor.annotations.history = MaskHistory(max_bytes=30_000)
        for frame in range(600):
            history.put(0, frame, bar(frame % 28, Origin(0, 1)), False)
            if frame % 10 == 9:
                document.save()
        assert history.bytes == 0
        for frame in (0, 300, 599):
            assert history.get(0, frame).logits(32)[0].argmax() == frame % 28


def test_flags_win_over_a_project_and_that_over_the_models_file(tmp_path):
    model = models.write_linear(tmp_path / "m.onnx")
    model.with_suffix(".maskscope.toml").write_text("scale = 2\nmean = 3\nstd = 4\n")
    kept = Choices(
        mean=(5.0,),
        std=(6.0,),
        bgr=True,
        crop=(),
        fit=Fit.LETTERBOX,
        kind="scores",
        labels=("a", "b", "c"),
    )
    with closing(Document("demo")) as document:
        document.setup = Setup(StoredOnnx(model, kept), Style(View.BLUR, 0.25), 7)
        document.save_as(path := tmp_path / "p.maskscope")
    options = Options(str(path), onnx=OnnxOptions(std="7"), opacity=1)
    settings = options.settings()
    how = Plan.read(settings.model).how
    assert (settings.model.kept, how.scale, how.mean, how.std) == (kept, 2, (5,), (7,))
    assert (settings.source, settings.style().view, settings.style().opacity) == ("demo", "blur", 1)
    starts = [replace(options, start=start).settings(resumes=True).start for start in (None, 0)]
    assert (settings.start, starts) == (0, [7, 0])
    (tmp_path / "new").mkdir()
    moved = model.rename(tmp_path / "new" / model.name)
    with pytest.raises(
        InputError, match=r"no longer at .*m\.onnx; open it, or give it with --model"
    ):
        options.settings()
    assert replace(options, model=str(moved)).settings().model.kept == kept


def test_a_models_second_picture_moves_with_a_project_of_version_2(tmp_path):
    (folder := tmp_path / "work").mkdir()
    kept = Choices(values={"bgr": folder / "empty.png"})
    with closing(Document("demo")) as document:
        document.save_copy(folder / "p.maskscope", Setup(StoredOnnx(folder / "m.onnx", kept)))
    moved = folder.rename(tmp_path / "moved") / "p.maskscope"
    assert LocatedProject.at(moved).setup.model.choices.pictures == [moved.with_name("empty.png")]
    with closing(sqlite3.connect(moved)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2,)
