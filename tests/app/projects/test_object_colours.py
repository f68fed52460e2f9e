"""The colours that new objects get."""

import numpy as np
import pytest

from maskscope.app.projects.editor import Editor
from maskscope.interop.frames.picture import Picture
from maskscope.models.tracking.prompts import Point
from maskscope.render.contrast import differences
from maskscope.render.palette import colour_of
from support import crowd
from support.tracking import with_boxes

FIRST = Picture((np.zeros((*crowd.SIZE[::-1], 4), np.uint8),))


def test_differences_are_those_of_the_sight_that_sees_least():
    black, white, red, green = (0, 0, 0), (255, 255, 255), (200, 80, 60), (110, 135, 55)
    assert differences([black], [black, white])[0] == pytest.approx([0, 100], abs=0.1)
    assert differences([red], [green]) < 5


def test_up_to_32_objects_have_the_colours_of_their_ids():
    editor = with_boxes(FIRST, dict.fromkeys(range(7, 7 * 33, 7), (5, 5, 9, 9)))
    assert [o.colour for o in editor.objects] == [colour_of(n) for n in range(7, 7 * 33, 7)]
    assert (colour_of(32), colour_of(255)) == ((175, 230, 69), (140, 255, 187))  # release 0.1's


@pytest.mark.parametrize("seed", [None, 0, 1])
def test_later_objects_differ_from_their_neighbours_for_every_sight(seed):
    """Clicked row by row, or in any order."""
    order = crowd.IDS if seed is None else np.random.default_rng(seed).permutation(crowd.IDS)
    editor, places = Editor(), np.array([crowd.centre(number) for number in order])
    for x, y in places.tolist():
        editor.add(FIRST, Point(x, y), as_new_object=True)
    colours, row = [tracked.colour for tracked in editor.objects], np.arange(128)
    are_adjacent = np.abs(places[:, None] - places).max(axis=-1) == crowd.SIZE[0] / crowd.COLUMNS
    are_adjacent |= abs(row[:, None] - row) == 1
    assert len(set(colours)) == 128
    assert differences(colours, colours)[32:][are_adjacent[32:]].min() > 15
