"""Detectors, Find all and a second model, in the session and in the real window."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from maskscope.app.commands.shot import draw_window
from maskscope.app.options.common import Options
from maskscope.app.options.onnx import OnnxOptions
from maskscope.app.ui.pages import MODEL
from maskscope.models.model import Role
from maskscope.models.tracking.spans import NO_END
from maskscope.render.palette import colour_of
from maskscope.render.style import BesideView
from support.desktop import viewer
from support.detectors import (
    TRAFFIC,
    discs,
    ultralytics_metadata,
    write_answering,
    write_colour_detector,
    write_traffic,
    yolo_outputs,
)
from support.projects import open_project
from support.running import eventually
from support.sessions import finish_jobs, running, settle
from support.window_steps import ON_NVIDIA

STILL = discs(5, TRAFFIC | {0: lambda _: (140, 60)})
RED, GREEN, BLUE = (140, 60), (55, 90), (40, 30)


@pytest.fixture
def files(tmp_path):
    Image.fromarray(STILL).save(tmp_path / "still.png")
    write_colour_detector(tmp_path / "colours.onnx")
    outputs = yolo_outputs("yolov8", has_masks=True)
    write_answering(tmp_path / "seg.onnx", outputs, ultralytics_metadata("segment"))
    return tmp_path


@pytest.fixture(params=["copy", pytest.param("zero-copy", marks=pytest.mark.gpu)])
def opened_window(request, display, files):
    on_gpu = request.param == "zero-copy" and request.getfixturevalue("gpu")
    where = f"--display={request.param}", f"--backend={'cuda' if on_gpu else 'cpu'}"
    return lambda *given: viewer(display, *given, *where, cwd=files, **ON_NVIDIA if on_gpu else {})


def test_two_detectors_match_their_reference(context, files, match_reference):
    names = {"model": "seg.onnx", "beside": "colours.onnx", "source": "still.png"}
    paths = {key: str(files / name) for key, name in names.items()}
    options = Options(**paths, backend="cpu", onnx=OnnxOptions(threshold="0.85"))
    with running(context, settings=options.settings()) as session:
        session.meter.reset()
        match_reference("window-detections", draw_window(session))
        session.style = replace(session.style, beside=BesideView.HALVES)
        match_reference("window-beside", draw_window(session, tab=MODEL))


def test_the_slider_and_the_classes_filter_what_is_drawn_and_the_wipe_can_be_dragged(opened_window):
    with opened_window("still.png", "--model=colours.onnx", "--view=mask") as window:
        window.rect("DETECTIONS: 3")
        window.wait_for_picture(BLUE, colour_of(3))
        window.click("threshold", across=0.7)
        window.rect("DETECTIONS: 2")
        window.wait_for_picture(BLUE, (0, 0, 0))
        window.click("class 1")
        window.rect("DETECTIONS: 1")
        window.wait_for_picture(RED, (0, 0, 0))
        window.move(window.on_picture(*GREEN))
        window.rect("tooltip/green")
        window.click("Keep all")
        window.click("Model")
        window.click("Choose a second model…")
        window.wait_until_typing()
        window.type("colours.onnx")
        window.press("Return")
        window.click("Difference")
        window.wait_for_picture(RED, (42, 42, 42))
        window.click("Wipe")
        window.drag(window.on_picture(96, 10), window.on_picture(20.2, 10))
        window.wait_for_picture((20.5, 110), (255, 255, 255))


def test_find_all_proposes_objects_and_keeps_those_that_are_clicked(opened_window, files, tiny):
    with opened_window("still.png", "--model", tiny, "--size=384", "--view=mask") as window:
        window.click("Find all")
        window.rect("Keep 0")
        for count, place in enumerate((RED, GREEN), 1):
            window.click(window.on_picture(*place))
            window.rect(f"Keep {count}")
        window.click("keep")
        window.rect("OBJECTS, 2 OF 128")
        window.wait_for_picture(BLUE, (0, 0, 0))
        assert any(window.colour(window.on_picture(*RED)))


def test_track_all_runs_a_detector_and_its_tracks_are_edited_and_saved_like_any(
    context, files, tiny, home, backend
):
    clip = write_traffic(files / "clip")
    options = Options(str(clip), str(tiny), onnx=OnnxOptions(size="128"), backend=backend)
    with running(context, settings=options.settings(), home=home) as session:
        player = session.player
        player.start_finding()
        player.find_all.cancel()
        session.runtime.use_companion(Role.DETECTOR, str(files / "colours.onnx"))
        finish_jobs(session)
        settle(session)
        assert [tracked.category for tracked in session.objects] == ["red"]
        session.runtime.onnx_editor.change(threshold=0.7)
        player.tracking.edit(lambda editor: editor.remove(session.objects[0]))
        player.toggle_track_all()
        eventually(lambda: (session.update(), not player.track_all.progress)[1], "Track all")
        settle(session)
        assert [(o.category, o.extent) for o in session.objects] == [("green", range(3, NO_END))]
        assert (player.tracking.marks(13) & 1).all()
        assert np.any(draw_window(session, tab=MODEL))
        session.documents.save_as(files / "p.maskscope")
        finish_jobs(session)
    document = open_project(files / "p.maskscope")
    try:
        assert document.setup.companions[Role.DETECTOR].choices.threshold == 0.7
        assert document.editor.annotations.examined.bounds == (0, 13)
        assert document.editor.objects[0].is_detected
    finally:
        document.close()
