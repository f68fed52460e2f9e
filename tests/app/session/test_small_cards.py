"""A switch or an export on a card that has room for one model only."""

import weakref

import numpy as np
import pytest

from maskscope.app.exports.outputs import Outputs
from maskscope.app.projects.editor import GivenPrompt
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.system.errors import InputError
from maskscope.models.backends.onnx_runtime import explaining_errors
from maskscope.models.onnx.spec import OnnxSpec
from maskscope.models.sam2.spec import SamSpec
from support import models
from support.device import Allocations
from support.running import eventually, pixels
from support.sessions import running, settle
from support.videos import write_video


class Held:
    """Stands for a session that only a failed load's traceback refers to."""


def said(session):
    return " ".join(message.text for message in session.messages)


@pytest.mark.parametrize(
    ("failures", "runs"), [(1, "new.onnx"), (2, "balloons.onnx"), (3, None)], ids=str
)
def test_the_old_model_makes_room_and_comes_back_if_that_does_not_help(
    context, balloons, tmp_path, monkeypatch, failures, runs
):
    new, real_open, engines = (
        models.write_linear(tmp_path / "new.onnx", [(4, 4, 4)], -6),
        OnnxSpec.open,
        [],
    )
    sessions = []
    with running(context, model=OnnxSpec(balloons), backend="cpu") as session:

        def open_unless_full(spec, space):
            engines.append(session.player.pipeline._state.engine)
            assert not any(held() for held in sessions)
            if len(engines) <= failures:
                session_in_a_cycle = Held()
                session_in_a_cycle.itself = session_in_a_cycle
                sessions.append(weakref.ref(session_in_a_cycle))
                with explaining_errors(spec.name, "here"):
                    raise MemoryError
            return real_open(spec, space)

        monkeypatch.setattr(OnnxSpec, "open", open_unless_full)
        session.runtime._loader._holds_gpu_memory = True
        session.runtime.use_onnx(str(new))
        settle(session)
        assert [bool(engine) for engine in engines] == [True, False, False][: failures + 1]
        assert (session.runtime.spec and session.runtime.spec.path.name) == runs
        assert ("new.onnx is too large for memory" in said(session)) == (failures > 1)
        session.player.pipeline.seek(9)
        settle(session)
        assert session.player.display.picture.index == 9


@pytest.mark.parametrize("backend", ["auto", "cuda"])
def test_a_switch_needs_the_memory_of_one_model(context, gpu, tiny, monkeypatch, backend):
    allocations = Allocations(monkeypatch)
    with running(context, model=SamSpec(tiny, 128), backend=backend) as session:
        before = session.player.display.textures.labels.read()
        allocations.limit = 1.2 * allocations.used
        session.runtime.use_sam(attention="exact")
        settle(session)
        assert (session.runtime.backend, session.runtime.model.attention) == ("cuda", "exact")
        assert "memory" not in said(session)
        assert np.array_equal(session.player.display.textures.labels.read(), before)


def test_the_window_leaves_the_gpu_to_an_export_that_needs_it(
    context, gpu, tiny, monkeypatch, tmp_path
):
    monkeypatch.setattr(Gpu, "fits_another_process", lambda _: False)
    video = str(write_video(tmp_path / "v.mp4", 3))
    how = {"source": video, "prompts": (GivenPrompt(1, (0, 0, 40, 40)),), "backend": "auto"}
    with running(context, model=SamSpec(tiny, 128), **how) as session:
        session.export(Outputs({"masks": tmp_path / "masks"}))
        export, backends = session.exports._running, set()
        assert "--backend=cuda" in export._arguments

        def has_ended():
            backends.update([session.runtime.backend] * bool(export._process))
            session.update()
            return not session.exports.progress

        eventually(has_ended, "the export")
        with pytest.raises(InputError, match="still returning to the GPU"):
            session.export(Outputs({"masks": tmp_path / "more"}))
        settle(session)
        assert (backends, session.runtime.backend) == ({"cpu"}, "cuda")
        assert session.runtime._loader.loaded.request.backend == "auto"
    assert pixels(tmp_path / "masks" / "00002.png").any()


def test_the_return_to_the_gpu_gives_way_to_a_backend_that_the_user_chose(context, balloons):
    with running(context, model=OnnxSpec(balloons), backend="auto") as session:
        for chooses, wanted in ((False, "auto"), (True, "cpu")):
            go_back = session.runtime.leave_gpu()
            if chooses:
                session.runtime.choose_backend("cpu")
            go_back()
            settle(session)
            assert session.runtime._loader.loaded.request.backend == wanted
