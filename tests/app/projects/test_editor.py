from dataclasses import replace

import pytest

from maskscope.app.projects.editor import Editor
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking.mask import Origin
from maskscope.models.tracking.prompts import Point
from support.projects import bar
from support.scores import result_of

FIRST = result_of(None, (100, 50)).picture
LATER = replace(FIRST, index=9)


def add_object(editor):
    editor.select(None)
    editor.add(FIRST, Point(5, 5))


def test_undo_and_redo_retrace_every_change_and_name_its_frame():
    editor = Editor()
    states = [editor.objects]
    for change in (
        lambda: editor.add(FIRST, (1, 1, 20, 20)),
        lambda: editor.add(FIRST, Point(5, 5, include=False)),
        lambda: editor.cycle_candidate(0),
        lambda: editor.add(LATER, Point(7, 7)),
        lambda: editor.remove(editor.selected),
    ):
        change()
        states.append(editor.objects)
    undone = [(editor.undo(), editor.objects) for _ in range(5)]
    assert undone == list(zip((None, 9, 0, 0, None), states[-2::-1], strict=True))
    assert not editor.can_undo
    assert [(editor.redo(), editor.objects)[1] for _ in range(5)] == states[1:]


def test_a_new_change_ends_redo_and_typing_a_name_is_one_step():
    editor = Editor()
    add_object(editor)
    for name in ("d", "do", "dog"):
        editor.rename(editor.selected, name)
    editor.undo()
    assert (editor.selected.name, editor.can_redo) == ("Object 1", True)
    editor.recolour(editor.selected, (1, 2, 3))
    assert not editor.can_redo


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        (Point(100, 5), "outside the picture"),
        (Point(5, -1), "outside the picture"),
        ((5, 5, 5, 9), "is empty"),
        (Point(5, 5), "At most 128 objects"),
    ],
)
def test_a_refused_prompt_loses_nothing(shape, cause):
    editor = Editor()
    for _ in range(128):
        add_object(editor)
    editor.select(None)
    scene = editor.annotations.scene
    with pytest.raises(InputError, match=cause):
        editor.add(FIRST, shape)
    assert editor.annotations.scene is scene


def test_a_freed_id_is_used_again_but_not_with_the_old_masks():
    editor = Editor()
    add_object(editor)
    add_object(editor)
    old = editor.objects[0]
    editor.remove(old)
    add_object(editor)
    assert [tracked.id for tracked in editor.objects] == [1, 2]
    assert editor.objects[0].key != old.key


def test_an_object_goes_with_its_last_anchor():
    editor = Editor()
    add_object(editor)
    editor.add(LATER, Point(7, 7))
    editor.clear_prompt(0)
    assert editor.selected.anchors == (9,)
    editor.clear_prompt(9)
    assert editor.objects == ()


def test_a_refused_new_object_leaves_the_selection_as_it_was():
    editor = Editor()
    add_object(editor)
    selected = editor.selected
    with pytest.raises(InputError, match="is empty"):
        editor.add(FIRST, (5, 5, 5, 20), as_new_object=True)
    assert editor.selected is selected


def test_a_removed_object_is_forgotten_once_undo_cannot_bring_it_back():
    editor = Editor()
    history, mask = editor.annotations.history, bar(0, Origin(0, 1))
    for _ in range(150):
        add_object(editor)
        editor.add(LATER, Point(7, 7))
        history.put((last := editor.selected).key, 3, mask, False)
        editor.remove(last)
    assert history.get(0, 3) is None
    assert (
        len(history._tables) == len(editor.annotations.scene.edits) == len(history.unsaved()) == 67
    )
    editor.undo()
    assert editor.mask(editor.objects[0], 3) is mask


def test_a_new_object_avoids_the_ids_of_a_recording_while_others_are_free():
    editor = Editor()
    editor.recorded_ids = {1, 2}
    assert editor.next_id == 3
    editor.recorded_ids = set(range(256))
    assert editor.next_id == 1
