"""The in and out points bound playback and the window's export."""

import pytest

from maskscope.app.exports.outputs import Outputs
from support.running import eventually
from support.sessions import finish_jobs, running, settle
from support.videos import write_video


@pytest.fixture
def session(context, tmp_path):
    with running(context, source=str(write_video(tmp_path / "v.mp4")), backend="cpu") as opened:
        yield opened


def played(session, count):
    """The frames that are shown next, until playback ends."""
    player, frames = session.player, []

    def is_done():
        if session.update():
            frames.append(player.display.picture.index)
        return len(frames) == count or player.position.finished

    eventually(is_done)
    player.pipeline.pause()
    settle(session)
    return frames


def test_playback_keeps_to_them_in_both_directions_and_a_seek_does_not(session):
    player, pipeline = session.player, session.player.pipeline
    player.set_bounds(10, 12)
    pipeline.play()
    assert played(session, 7) == [10, 11, 12, 10, 11, 12, 10]
    pipeline.looping = False
    pipeline.play()
    assert played(session, 9) == [11, 12]
    pipeline.seek(30)
    assert played(session, 9) == [30]
    pipeline.looping = True
    pipeline.play(-1)
    assert played(session, 9) == [12, 11, 10]
    pipeline.play(-1)
    assert played(session, 9) == []


def test_a_key_sets_and_clears_each_and_one_that_passes_the_other_clears_that(session):
    player, found = session.player, []
    for frame, is_out in ((5, False), (9, True), (20, False), (3, True), (3, True)):
        player.pipeline.seek(frame)
        settle(session)
        player.toggle_bound(is_out)
        found.append(player.pipeline.bounds)
    assert found == [range(5, 40), range(5, 10), range(20, 40), range(4), None]


def test_the_export_keeps_to_them_and_another_source_has_none(session, tmp_path):
    session.player.set_bounds(17, 19)
    session.export(Outputs({"images": tmp_path / "out"}))
    eventually(lambda: (session.update(), not session.exports.progress)[1], "the export")
    assert sorted(int(path.stem) for path in (tmp_path / "out").iterdir()) == [17, 18, 19]
    session.open("demo")
    finish_jobs(session)
    assert session.player.pipeline.bounds is None
