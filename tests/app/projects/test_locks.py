"""Two users, each with a config folder of their own, at one project."""

import subprocess
import sys
from contextlib import closing

import pytest

from maskscope.app.media.opening import open_source
from maskscope.app.projects import locks
from maskscope.app.projects.autosaver import Autosaver
from maskscope.models.tracking.prompts import Point
from support.projects import open_project, write_project
from support.running import assert_refused, maskscope
from support.videos import write_video

HOLDER = """
import sys, pathlib
from maskscope.app.projects.locks import ProjectLock
lock = ProjectLock(*map(pathlib.Path, sys.argv[1:]))
print(lock.take(), flush=True)
input()
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "share").mkdir()
    video = write_video(tmp_path / "share" / "v.mp4", 3)
    return write_project(video.with_suffix(".maskscope"), video)


def names_in(path):
    with closing(open_project(path)) as document:
        return [tracked.name for tracked in document.editor.objects[2:]]


@pytest.mark.parametrize("has_locks", [True, False])
def test_the_second_user_gets_a_draft_and_neither_loses_work(project, tmp_path, has_locks):
    source, picture = open_source(str(project.with_suffix(".mp4")))
    source.close()
    savers = []
    for user in ("first", "second"):
        document = open_project(project, tmp_path / user)
        assert bool(document.warnings) == (has_locks and user == "second")
        if not has_locks:
            document.lock.release()
        document.editor.add(picture, Point(9, 9), as_new_object=True)
        document.editor.rename(document.editor.selected, user)
        savers.append((Autosaver(tmp_path / user, lambda _: None), document))
    for saver, document in savers:
        saver.watch(document)
        saver.close()
        assert not saver.has_lost_work
    (draft,) = locks.recoverable_projects(tmp_path / "second")
    assert (names_in(project), names_in(draft.path)) == (["first"], ["second"])
    assert sorted(path.name for path in project.parent.iterdir()) == ["v.maskscope", "v.mp4"]


def test_a_lock_keeps_a_command_off_and_does_not_outlive_a_crash(project, tmp_path, tiny):
    command = [sys.executable, "-c", HOLDER, tmp_path / "first", project]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"True\n"
        how = "--model", tiny, "--size=128", "--save-project", project, "--force"
        assert_refused(maskscope("export", "demo", *how), "is open in a window")
        holder.kill()
    assert [offer.path for offer in locks.recoverable_projects(tmp_path / "first")] == [project]
    for user in ("second", "first"):
        with closing(open_project(project, tmp_path / user)) as document:
            assert (document.path, document.warnings) == (project, [])
