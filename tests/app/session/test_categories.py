"""The list of categories, and when a project has to store it."""

import sqlite3
from contextlib import closing

import pytest

from maskscope.app.session.categories import Categories
from support.projects import open_project, write_project
from support.videos import write_video


@pytest.fixture
def document(tmp_path):
    """A cup and a plate."""
    path = write_project(tmp_path / "p.maskscope", write_video(tmp_path / "v.mp4", 3))
    with closing(open_project(path)) as opened:
        yield opened


def of_objects(document):
    return [tracked.category for tracked in document.editor.objects]


def saved(document, path):
    """The format, and the list when it is opened again."""
    document.save_copy(path, document.setup)
    with closing(sqlite3.connect(path)) as db, closing(open_project(path)) as again:
        return db.execute("PRAGMA user_version").fetchone()[0], Categories(again).names


def test_a_list_that_the_objects_tell_is_not_stored(document, tmp_path):
    categories, editor = Categories(document), document.editor
    assert (categories.names, document.setup.categories) == (("cup", "plate"), ())
    editor.select(editor.objects[0])
    categories.choose("plate")
    assert saved(document, tmp_path / "a.maskscope") == (2, ("cup", "plate"))
    editor.select(editor.objects[1])
    categories.choose("cup")
    assert (of_objects(document), categories.names) == (["plate", "cup"], ("cup", "plate"))
    assert saved(document, tmp_path / "b.maskscope") == (2, ("cup", "plate"))
    categories.move("plate", 0)
    assert saved(document, tmp_path / "c.maskscope") == (1, ("plate", "cup"))


def test_an_unused_category_and_a_chosen_order_are_stored(document, tmp_path):
    categories = Categories(document)
    categories.choose("a: b, no")
    assert saved(document, tmp_path / "a.maskscope") == (2, ("cup", "plate", "a: b, no"))
    categories.remove("a: b, no")
    assert document.setup.categories == ()
    categories.move("plate", 0)
    assert saved(document, tmp_path / "b.maskscope") == (2, ("plate", "cup"))
    categories.move("plate", 1)
    assert document.setup.categories == ()


def test_renaming_merges_and_is_undone_in_one_step(document):
    categories, editor = Categories(document), document.editor
    categories.rename("cup", "plate")
    assert (categories.names, of_objects(document)) == (("plate",), ["plate", "plate"])
    categories.remove("plate")
    assert (categories.names, of_objects(document)) == ((), ["object", "object"])
    editor.undo()
    categories.update()
    assert (categories.names, of_objects(document)) == (("plate",), ["plate", "plate"])
