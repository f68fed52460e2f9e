import os
import subprocess
from collections import Counter
from functools import partial

import numpy as np
import pytest
from PIL import Image

from maskscope.app.media.stills import StillReader, read_picture
from maskscope.interop.frames.rgba import to_rgba
from maskscope.interop.system.errors import InputError
from support.running import COMMAND, environment
from support.videos import write_video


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


@pytest.mark.parametrize("good", [0, 20, 40])
@pytest.mark.parametrize("step", [1, -1])
def test_unreadable_pictures_are_each_tried_only_a_few_times(
    opened, tmp_path, monkeypatch, good, step
):
    for n in range(41):
        (tmp_path / f"{n}.png").write_bytes(b"not a picture")
    save(tmp_path / f"{good}.png", 77)
    read, tried = StillReader.read, Counter()
    monkeypatch.setattr(StillReader, "read", lambda *a: tried.update([a[1]]) or read(*a))
    source = opened(tmp_path)
    for index in range(41)[::step]:
        picture = source.picture(index)
        assert (to_rgba(picture)[0, 0, 0], picture.is_substitute) == (77, index != good)
    assert max(tried.values()) <= 4


def test_a_substitute_is_the_last_good_picture_in_whatever_order_frames_are_read(opened, tmp_path):
    for n in range(9):
        save(tmp_path / f"{n}.png", n) if n in (2, 5) else (tmp_path / f"{n}.png").write_text("x")
    source, order = opened(tmp_path), np.random.default_rng(0).integers(0, 9, 60).tolist()
    levels = [to_rgba(source.picture(n))[0, 0, 0] for n in order]
    assert levels == [2 if n < 5 else 5 for n in order]


@pytest.mark.parametrize("name", ["a.ts", "a.png", "a.tif", "a.exr", "a"])
def test_a_fifo_that_nobody_writes_to_is_refused_at_once(opened, tmp_path, name):
    os.mkfifo(tmp_path / name)
    with pytest.raises(InputError, match=r"is a pipe.*save it as a file"):
        opened(tmp_path / name)


def test_standard_input_gives_every_frame_of_a_file_and_is_refused_as_a_pipe(tmp_path):
    video = write_video(tmp_path / "a.ts", 20)
    command = [*COMMAND, "export", "/dev/stdin", "--model=none", "--images", tmp_path / "out"]
    run = partial(subprocess.run, command, capture_output=True, env=environment(), timeout=100)
    piped = run(input=video.read_bytes())
    assert (piped.returncode, b"is a pipe" in piped.stderr) == (2, True)
    with video.open("rb") as file:
        assert run(stdin=file).returncode == 0
    assert len(list((tmp_path / "out").iterdir())) == 20
