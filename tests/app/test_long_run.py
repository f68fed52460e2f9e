from contextlib import closing

from maskscope.app.projects import locks
from maskscope.models.sam2.spec import SamSpec
from support import models
from support.projects import open_project
from support.sessions import running
from support.soak import User
from support.videos import write_video


def test_random_actions_give_no_error_and_leave_nothing_behind(
    context, tiny, backend, tmp_path, home
):
    sources = [str(write_video(tmp_path / f"{n}.mp4", 60, (256 * n, 144 * n))) for n in (1, 2)]
    loaded = [str(tiny), str(models.write_linear(tmp_path / "m.onnx"))]
    options = {"source": sources[0], "model": SamSpec(tiny, 128), "backend": backend}
    with (
        running(context, paced=True, home=home, **options) as session,
        closing(User(session, 0, sources, loaded, [backend, "cpu"], 0.4)) as user,
    ):
        user.act(80)
        before = user.take_stock()
        user.act(120)
        after = user.take_stock()
        user.act(30)
        kept = sum(len(d.editor.objects) for d in session.documents._documents)
    assert not user.errors
    assert len(user.done) == 14
    assert all(after[name] == before[name] for name in ("threads", "Texture", "Target"))
    saved = 0
    for offer in locks.recoverable_projects(home):
        with closing(open_project(offer.path)) as document:
            saved += len(document.editor.objects)
    assert saved == kept > 0
