import subprocess
import sys
from contextlib import closing

import numpy as np

from maskscope.app.projects import locks
from maskscope.models.sam2.spec import SamSpec
from maskscope.render.style import Edges, Style, View
from support import ROOT, models
from support.projects import open_project, write_project
from support.running import environment
from support.sessions import running
from support.soak import Files, User, summary
from support.videos import write_video


def test_random_actions_give_no_error_and_leave_nothing_behind(
    context, tiny, backend, tmp_path, home
):
    sources = [str(write_video(tmp_path / f"{n}.mp4", 60, (256 * n, 144 * n))) for n in (1, 2)]
    loaded = [str(tiny), str(models.write_linear(tmp_path / "m.onnx"))]
    options = {"source": sources[0], "model": SamSpec(tiny, 128), "backend": backend}
    with (
        running(context, paced=True, home=home, **options) as session,
        closing(
            User(session, 0, Files(sources, loaded, *Files.extras(tmp_path)), [backend, "cpu"], 0.4)
        ) as user,
    ):
        # Each queue's thread and the matte's textures are made on first use.
        for action in (user.wait, user.draw, user.wait, user.import_labels, user.wait):
            action()
        session.player.display.draw(Style(View.MATTE, edges=Edges(refine=True)))
        user.act(80)
        before = user.take_stock()
        user.act(120)
        after = user.take_stock()
        for action in (user.click, user.wait, user.draw, user.wait) * 3:
            action()
        documents = list(session.documents._documents)
    assert not user.errors
    assert len(user.done) == 20
    for name in ("threads", "Texture", "Target"):
        assert after[name] == before[name], name
    saved = 0
    for offer in locks.recoverable_projects(home):
        with closing(open_project(offer.path)) as document:
            saved += len(document.editor.objects)
    assert saved == sum(len(document.editor.objects) for document in documents) > 0


def test_what_was_saved_is_there_after_kills_at_random_moments(tiny, tmp_path):
    project = write_project(tmp_path / "p.maskscope", write_video(tmp_path / "p.mp4", 30), tiny)
    variables, random = environment(), np.random.default_rng(0)
    variables["PYTHONPATH"] += f":{ROOT / 'tests'}"
    for seed in range(3):
        command = [sys.executable, "-m", "support.killed_run", tmp_path, tiny, str(seed)]
        with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as process:
            lines = [process.stdout.readline() for _ in range(15)]
            while lines[-1].startswith("0"):
                lines.append(process.stdout.readline())
            lines += [process.stdout.readline() for _ in range(random.integers(30))]
            process.kill()
            lines += process.stdout.readlines()
        assert process.returncode == -9
        states = [tuple(map(int, line.split())) for line in lines]
        last_saved = max(n for n, (is_saved, _, _) in enumerate(states) if is_saved)
        with closing(open_project(project, tmp_path / "home")) as document:
            scene = document.editor.annotations.scene
            assert not document.take_warnings()
        assert scene.serial >= states[last_saved][1]
        known = {state for _, serial, state in states if serial == scene.serial}
        assert not known or summary(scene) in known
