import os
import threading
from contextlib import closing

from imgui_bundle import ImVec2, imgui

from maskscope.app.ui.folder_listing import FolderListing
from maskscope.app.ui.screen import SIZE, Screen
from maskscope.render.gl_objects import Target
from support.running import eventually
from support.sessions import running


def test_the_window_draws_while_a_folder_is_slow_to_list(context, tmp_path, monkeypatch):
    for name in ("10.mp4", "9.mp4", ".hidden"):
        (tmp_path / name).touch()
    (tmp_path / "z").mkdir()
    monkeypatch.chdir(tmp_path)
    answers, scandir = threading.Event(), os.scandir
    with (
        running(context) as session,
        closing(Screen(session)) as screen,
        closing(Target(context)) as target,
    ):
        imgui.get_io().display_size = ImVec2(*SIZE)
        monkeypatch.setattr(os, "scandir", lambda folder: answers.wait(60) and scandir(folder))
        screen._dialog.ask_to_open()
        screen.draw(target=target)
        assert screen._dialog._listing.entries is None
        answers.set()
        entries = eventually(lambda: screen._dialog._listing.entries)
        screen.draw(target=target)
    assert entries == [("..", True), ("z", True), ("9.mp4", False), ("10.mp4", False)]


def test_a_folder_that_cannot_be_listed_says_why_and_leads_back_up(tmp_path):
    listing = FolderListing(tmp_path / "gone", lambda: None)
    assert eventually(lambda: listing.entries) == [("..", True)]
    assert "gone cannot be listed: No such file" in listing.problem
