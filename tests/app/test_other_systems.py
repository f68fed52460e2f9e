"""What Windows and macOS would hand us, as far as it can be tried without them."""

import sqlite3
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import pytest

from maskscope.app.media.cameras.modes import Mode, best, sorted_modes
from maskscope.app.media.clips import clips_in
from maskscope.app.projects.store import uri_of
from maskscope.interop.system.errors import MaskscopeError
from maskscope.interop.system.files import partial_of, publish


def test_sqlite_takes_the_address_of_a_file_on_a_share(tmp_path):
    class OnShare:
        def as_uri(self):
            return f"file:/{tmp_path}/p.db"  # its first folder stands for the host

    with closing(sqlite3.connect(uri_of(OnShare()), uri=True)) as db:
        db.execute("CREATE TABLE t (x)")
    assert (tmp_path / "p.db").exists()


def test_a_camera_that_offers_both_is_opened_in_landscape():
    modes = sorted_modes(Mode(size, Fraction(30)) for size in ((1080, 1920), (1920, 1080)))
    assert best(modes).size == (1920, 1080)


def test_a_pattern_of_clips_is_expanded_and_one_of_pictures_is_not(tmp_path):
    for name in ("10.maskscope", "9.maskscope", "1.png"):
        (tmp_path / name).touch()
    assert [Path(clip).stem for clip in clips_in(f"{tmp_path}/*.maskscope")] == ["9", "10"]
    assert clips_in(pictures := f"{tmp_path}/*.png") == [pictures]


def test_a_finished_file_is_kept_when_its_name_is_in_use(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    (partial := partial_of(path := tmp_path / "v.mp4")).write_text("new")
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(MaskscopeError, match="the new file is v-"):
        publish(partial, path)
    assert [file.read_text() for file in tmp_path.glob("v-*.mp4")] == ["new"]
