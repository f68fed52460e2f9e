"""Labels that are dropped on the window, or opened in it."""

import threading

import numpy as np
import pytest
from PIL import Image

from maskscope.app.commands.shot import draw_window
from maskscope.app.exports.inputs import require_no_input
from maskscope.app.imports import coco
from maskscope.interop.system.errors import InputError
from maskscope.models.sam2.spec import SamSpec
from support.annotations import SIZE, ids_with, write_coco, write_ids, yolo_row
from support.running import eventually
from support.sessions import running, settle
from support.truths import write_files
from support.videos import write_video

A, B = (4, 4, 20, 20), (50, 10, 70, 40)


@pytest.fixture
def session(context, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "clip.mp4", 10, SIZE)
    with running(context, source="clip.mp4", model=SamSpec(tiny, 128), backend="cpu") as opened:
        yield opened


def drop(session, *paths):
    session.open_dropped(list(map(str, paths)))
    settle(session)
    return session.messages[-1].text if session.messages else None


def shown_ids(session):
    display = session.player.display
    return np.take(display.content.ids, display.textures.labels.read())


def test_each_format_can_be_dropped_and_undone(session, tmp_path):
    editor, ids = session.documents.current.editor, ids_with((2, *A), (5, *B))
    write_ids(tmp_path / "masks/00003.png", ids)
    assert drop(session, "masks") == "Imported 2 objects on 1 frame from masks."
    assert session.player.display.picture.index == 3
    assert np.array_equal(shown_ids(session), ids)
    with pytest.raises(InputError, match="would be lost"):
        require_no_input("name", tmp_path / "masks/00003.png", session.files_read())

    # A mask of one object goes where a click would.
    editor.select(editor.objects[1])
    drop(session, write_ids(tmp_path / "one.png", ids_with((255, 90, 0, 99, 9))))
    assert np.array_equal(shown_ids(session), ids_with((2, *A), (5, 90, 0, 99, 9)))

    write_files(tmp_path, {"set/data.yaml": "names: [cup]", "set/labels/3.txt": yolo_row(0, *B)})
    drop(session, "set")
    assert [(o.id, o.category) for o in session.objects] == [
        (1, "cup"),
        (2, "object"),
        (5, "object"),
    ]

    before = session.objects
    assert "small.png is 30×30" in drop(session, write_ids(tmp_path / "small.png", ids[:30, :30]))
    assert session.objects == before
    for _ in range(3):
        editor.undo()
    assert (session.objects, editor.can_undo) == ((), False)


def test_labels_wait_for_the_source_that_is_dropped_with_them_and_photos_are_played(
    session, tmp_path
):
    (tmp_path / "photos").mkdir()
    noise = np.random.default_rng(0).integers(0, 256, SIZE[::-1], np.uint8)
    Image.fromarray(noise).save(tmp_path / "photos/a.png")
    path = write_coco(tmp_path / "c.json", {"a.jpg": [{"segmentation": ids_with((1, *A))}]})
    assert drop(session, path, "photos").startswith("Imported 1 object")
    assert session.player.position.source.name == "photos"
    assert np.array_equal(shown_ids(session), ids_with((1, *A)))


def test_an_import_shows_its_progress_and_can_be_cancelled(
    session, tmp_path, monkeypatch, match_reference
):
    frames = {f"{n}.jpg": [{"segmentation": ids_with((1, *A))}] for n in range(10)}
    reached, go_on, instances = threading.Event(), threading.Event(), coco.CocoFile.instances

    def held_up(file, frame, image):
        if frame == 4:
            reached.set()
            go_on.wait(60)
        return instances(file, frame, image)

    monkeypatch.setattr(coco.CocoFile, "instances", held_up)
    session.open(str(write_coco(tmp_path / "c.json", frames)))
    eventually(lambda: (session.update(), reached.is_set())[1])
    progress = session.importer.progress
    progress.advance("Importing", 4, 10)
    progress.rate = 2
    try:
        match_reference("import-progress", draw_window(session)[605:645])
    finally:
        session.importer.stop()
        go_on.set()
    settle(session)
    assert "cancelled" in session.messages[-1].text
    assert (session.objects, session.importer.progress) == ((), None)


def test_labels_need_sam(context, tmp_path):
    with running(context, backend="cpu") as session:
        write_files(tmp_path, {"data.yaml": "names: [cup]"})
        assert "objects for SAM 2.1" in drop(session, tmp_path / "data.yaml")
