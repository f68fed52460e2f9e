import numpy as np
from PIL import Image

from maskscope.app.media.stills import read_picture
from maskscope.interop.frames.rgba import to_rgba


def save(path, *levels):
    first, *rest = (Image.new("L", (8, 6), level) for level in levels)
    first.save(path, **({"save_all": True, "append_images": rest} if rest else {}))
    return path


def shown(source):
    pictures = map(source.picture, range(source.length))
    return [(p.stem, int(to_rgba(p)[0, 0, 0]), p.is_substitute) for p in pictures]


def test_given_pictures_play_in_their_order_and_a_missing_one_keeps_its_frame(opened, tmp_path):
    a, _, c = (save(tmp_path / f"{name}.png", n) for n, name in enumerate("abc"))
    source = opened(tmp_path, pictures=(c, tmp_path / "gone.png", a))
    assert shown(source) == [("c", 2, False), ("gone", 2, True), ("a", 0, False)]
    assert "gone.png does not exist" in source.damage[0]


def test_a_stack_plays_its_pages_unless_only_the_first_is_wanted(opened, tmp_path):
    stack, _ = save(tmp_path / "a.tif", 10, 20), save(tmp_path / "b.tif", 30)
    pages = [("a_00000", 10, False), ("a_00001", 20, False)]
    assert shown(opened(stack)) == pages
    assert shown(opened(tmp_path)) == [*pages, ("b", 30, False)]
    assert shown(opened(tmp_path, first_pages_only=True)) == [("a", 10, False), ("b", 30, False)]
    assert np.all(to_rgba(read_picture(stack)) == (10, 10, 10, 255))
