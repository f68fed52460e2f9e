"""Projects of up to 128 objects, and the version that they are written in."""

import sqlite3
from contextlib import closing

import pytest

from maskscope.app.media.opening import open_source
from maskscope.app.projects.document import Document
from maskscope.app.projects.records import Setup
from maskscope.app.projects.stored_models import StoredSam
from support import crowd
from support.projects import open_project


@pytest.fixture
def opened_clip(tmp_path, stack):
    source, first = open_source(str(crowd.write_clip(tmp_path / "clip")))
    stack.callback(source.close)
    document = stack.enter_context(closing(Document(str(tmp_path / "clip"), source)))
    document.setup = Setup(StoredSam("sam2", 256))
    return document, first


def version_and_objects(path):
    with closing(sqlite3.connect(path)) as db:
        query = "SELECT user_version, (SELECT count(*) FROM objects) FROM pragma_user_version"
        return db.execute(query).fetchone()


def test_a_project_is_version_2_only_while_it_has_over_32_objects(opened_clip, tmp_path):
    (document, first), path = opened_clip, tmp_path / "p.maskscope"
    editor = document.editor
    crowd.add_objects(editor, first, range(1, 33))
    document.save_as(path)
    assert version_and_objects(path) == (1, 32)
    for edit, expected in (
        (lambda: crowd.add_objects(editor, first, [33]), (2, 33)),
        (lambda: editor.remove(editor.objects[0]), (1, 32)),
        (editor.undo, (2, 33)),
        (editor.redo, (1, 32)),
    ):
        edit()
        document.save_copy(copy := tmp_path / "copy.maskscope", document.setup)
        document.save()
        assert version_and_objects(path) == version_and_objects(copy) == expected


def test_128_objects_come_back_with_their_colours_and_masks(opened_clip, tmp_path):
    document, first = opened_clip
    crowd.add_objects(document.editor, first)
    document.save_as(path := tmp_path / "p.maskscope")
    with closing(open_project(path)) as again:
        assert [(o.id, o.colour) for o in again.editor.objects] == [
            (o.id, o.colour) for o in document.editor.objects
        ]
        for tracked in again.editor.objects:
            logits = again.editor.mask(tracked, 2).logits()
            assert (logits == crowd.logits(tracked.id, frame=2)).all()
