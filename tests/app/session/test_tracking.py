"""SAM 2.1 in the window's session."""

import json
import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from imgui_bundle import ImVec2, imgui
from PIL import Image

from maskscope.app.commands.shot import draw_window
from maskscope.app.exports.outputs import Outputs
from maskscope.app.media.demo import DemoSource, nearest_balloon
from maskscope.app.options.common import Options
from maskscope.app.projects.editor import Editor
from maskscope.app.runtime.progress import Progress
from maskscope.app.scoring.truth import TruthRequest
from maskscope.app.session.object_places import ObjectPlaces, tops
from maskscope.app.ui import screen as screen_module
from maskscope.app.ui.screen import SIZE, Screen
from maskscope.models.sam2.spec import SamSpec
from maskscope.models.tracking.mask import Mask, Origin
from maskscope.models.tracking.prompts import Point
from maskscope.render.gl_objects import Target
from support import crowd
from support.running import eventually
from support.servers import web_server
from support.sessions import finish_jobs, running, settle
from support.videos import write_video

YELLOW = Point(900, 350)


@pytest.fixture
def session(context, tiny, backend):
    with running(context, model=SamSpec(tiny, 256), backend=backend) as opened:
        yield opened


def id_at(session, x, y):
    return session.player.display.content.ids[session.player.display.textures.labels.read()[y, x]]


def red_id(session):
    left, top, right, _ = nearest_balloon(session.player.display.picture.index)
    return id_at(session, (left + right) // 2, top + 100)


def play_to(session, frame):
    session.player.pipeline.play(1 if frame > session.player.position.index else -1)
    eventually(lambda: session.update() and session.player.display.picture.index == frame)
    session.player.pipeline.pause()
    settle(session)


def test_the_demo_opens_with_an_object_and_the_next_click_starts_another(session):
    assert (red_id(session), id_at(session, YELLOW.x, YELLOW.y)) == (1, 0)
    session.player.tracking.add(session.player.display.picture, YELLOW)
    settle(session)
    assert (red_id(session), id_at(session, YELLOW.x, YELLOW.y)) == (1, 2)


def test_a_preview_shows_what_a_click_gives_and_stays_out_of_screenshots(session):
    before, picture = session.screenshot(), session.player.display.picture
    session.player.tracking.hover(picture, YELLOW)
    settle(session)
    preview = session.player.display.textures.preview.read()
    assert session.look.drawn_style.preview
    assert np.array_equal(session.screenshot(), before)
    session.player.tracking.add(picture, YELLOW)
    settle(session)
    editor = session.player.tracking.editor
    assert np.array_equal(preview, editor.mask(editor.selected, 0).logits(64))
    assert not session.look.drawn_style.preview


def test_an_object_is_added_while_it_plays_and_tracked_backwards_later(session):
    session.player.pipeline.play()
    eventually(lambda: session.update() and session.player.display.picture.index == 4)
    session.player.tracking.add(session.player.display.picture, (780, 230, 960, 480))
    play_to(session, 7)
    assert session.player.tracking.marks(8).tolist() == [0] * 4 + [1] * 4
    play_to(session, 0)
    assert session.player.tracking.marks(8).all()
    assert id_at(session, YELLOW.x, YELLOW.y) == 2


def test_undo_goes_to_the_frame_that_it_changes(session):
    editor = session.player.tracking.editor
    editor.select(editor.objects[0])
    play_to(session, 2)
    session.player.tracking.add(session.player.display.picture, Point(520, 330))
    play_to(session, 5)
    session.player.tracking.edit(Editor.undo)
    settle(session)
    assert (session.player.display.picture.index, list(editor.selected.prompts)) == (2, [0])


def test_a_refused_prompt_or_model_gives_a_message_and_keeps_the_objects(session, tmp_path):
    scene = session.player.tracking.editor.annotations.scene
    (tmp_path / "model.safetensors").write_text("not weights")
    session.player.tracking.add(session.player.display.picture, (5, 5, 5, 90))
    session.open(str(tmp_path))
    play_to(session, 1)
    assert [message.is_error for message in session.messages] == [True, True]
    assert session.player.tracking.editor.annotations.scene is scene
    assert red_id(session) == 1


def test_a_new_object_is_shown_though_its_id_was_hidden_before(session):
    session.style = replace(session.style, hidden=frozenset({0, 1}))
    session.player.tracking.edit(lambda editor: editor.remove(editor.objects[0]))
    settle(session)
    session.player.tracking.add(session.player.display.picture, YELLOW)
    assert (session.player.tracking.editor.selected.id, session.style.hidden) == (1, {0})


def test_another_source_takes_no_prompt_until_it_shows_and_objects_await_the_return(
    session, tmp_path
):
    session.open(str(write_video(tmp_path / "v.mp4")))
    while session.player.display.picture.size != (128, 64):
        assert session.player.tracking is None or session.player.tracking.editor.objects
        session.update()
    settle(session)
    assert session.player.tracking.editor.objects == ()
    session.open("demo")
    settle(session)
    assert red_id(session) == 1


def test_objects_outlast_a_change_of_size_and_of_model(session, balloons):
    for step, change in enumerate(
        (lambda: session.runtime.use_sam(size=128), session.runtime.use_sam), 1
    ):
        session.open(str(balloons))
        change()
        finish_jobs(session)
        play_to(session, 4 * step)
        assert (session.runtime.model.size, red_id(session)) == (128, 1)


def test_objects_outlast_a_change_of_backend_and_route(context, gpu, tiny):
    with running(context, model=SamSpec(tiny, 256)) as session:
        for step, (backend, route) in enumerate((("cpu", "zero-copy"), ("cuda", "copy")), 1):
            session.runtime.choose_backend(backend)
            session.player.switch_route(route)
            finish_jobs(session)
            play_to(session, 6 * step)
            assert (session.runtime.backend, red_id(session), len(session.messages)) == (
                backend,
                1,
                0,
            )


def test_a_camera_is_prompted_on_the_frame_that_is_shown(session):
    class Camera(DemoSource):
        live, length, count = True, None, 0

        def picture(self, index):
            self.count += 1
            return replace(super().picture(0), index=self.count)

    camera, editor = Camera(), session.player.tracking.editor
    session.player.tracking.edit(lambda editor: editor.remove(editor.objects[0]))
    session.player.pipeline.set_source(camera, camera.picture(0), annotations=editor.annotations)
    eventually(lambda: session.update() and session.player.display.picture.index > 5)
    clicked = session.player.display.picture
    session.player.tracking.add(clicked, YELLOW)
    eventually(
        lambda: session.update() and session.player.display.picture.index > clicked.index + 8
    )
    assert editor.selected.anchors == (clicked.index,)
    assert id_at(session, YELLOW.x, YELLOW.y) == 1


def test_objects_are_kept_while_a_stream_restarts(session, tmp_path):
    def balloons(_):
        return scene

    def plays_on():
        start = session.player.display.picture.index
        eventually(lambda: session.update() and session.player.display.picture.index > start + 20)

    scene = DemoSource().picture(0).planes[0][..., :3]
    with web_server(tmp_path, draw=balloons) as web:
        session.open(f"{web.url}/camera")
        finish_jobs(session)
        eventually(lambda: session.update() and session.player.tracking)
        session.player.tracking.add(session.player.display.picture, YELLOW)
        plays_on()
    eventually(lambda: (session.update(), session.messages)[1])
    assert "has stopped sending" in session.messages[0].text
    with web_server(tmp_path, web.server_port, balloons):
        plays_on()
        assert (id_at(session, YELLOW.x, YELLOW.y), id_at(session, 5, 5)) == (1, 0)


@pytest.fixture
def staged(context):
    """With made-up masks in the history, since SAM's own differ by a pixel between processors."""
    with running(context, model=SamSpec(size=256), backend="cpu") as session:
        editor, picture = session.player.tracking.editor, session.player.display.picture
        editor.add(picture, YELLOW)
        editor.add(picture, Point(1010, 440, include=False))
        editor.rename(editor.selected, "yellow balloon")
        y, x = np.ogrid[:64, :64]
        logits = np.float16(6 - np.hypot(x - 25, (y - 30) / 2)), np.full((64, 64), -16, np.float16)
        for tracked, own in zip(editor.objects, logits, strict=True):
            mask = Mask.of(own, np.float32([5, 0.9, 1]), Origin(editor.annotations.scene.serial, 1))
            for frame in range(300):
                editor.annotations.history.put(tracked.key, frame, mask, frame // 20 in (5, 12))
        session.meter.reset()
        session.player.pipeline.refresh()
        settle(session)
        yield session


def test_the_window_with_objects_matches_its_reference(match_reference, staged):
    match_reference("window-tracking", draw_window(staged))


def test_the_window_during_track_all_matches_its_reference(match_reference, staged):
    progress = Progress("Tracking", now=iter([0, 2]).__next__)
    for done in (0, 300):
        progress.advance("Tracking", done, 480)
    staged.player.track_all.progress = progress
    match_reference("window-track-all", draw_window(staged))


def test_the_window_with_128_objects_matches_its_reference(match_reference, context):
    with running(context, model=SamSpec(size=256), backend="cpu") as session:
        editor = session.player.tracking.editor
        editor.remove(editor.objects[0])
        crowd.add_objects(editor, session.player.display.picture, doubtful=[74, 75])
        editor.select(editor.objects[76])
        session.player.pipeline.seek(1)
        settle(session)
        session.meter.reset()
        match_reference("window-128-objects", draw_window(session))


def test_the_window_at_720p_with_categories_and_a_zoomed_timeline_matches_its_reference(
    match_reference, staged, monkeypatch
):
    player, plain = staged.player, Screen.__init__
    for name in ("sun", "mountain", "a rather long category", "balloon"):
        player.categories.choose(name)
    player.tracking.editor.select(player.tracking.editor.objects[0])
    player.categories.choose("balloon")
    player.set_bounds(60, 250)
    player.pipeline.seek(105)
    settle(staged)
    staged.meter.reset()

    def zoomed(self, session):
        plain(self, session)
        self.timeline.zoom_by(1.8)

    monkeypatch.setattr(Screen, "__init__", zoomed)
    monkeypatch.setattr(screen_module, "SIZE", (1280, 720))
    match_reference("window-720p", draw_window(staged))


@pytest.mark.parametrize("route", ["copy", pytest.param("zero-copy", marks=pytest.mark.gpu)])
def test_names_find_the_top_of_each_object_in_view(request, context, tiny, route, tmp_path):
    if route == "zero-copy":
        request.getfixturevalue("gpu")
    project = crowd.write_project(tmp_path, tiny, numbers=(1, 20, 128), frames=2)
    settings = Options(str(project), display=route).settings()
    with (
        running(context, settings=settings) as session,
        closing(ObjectPlaces(display := session.player.display)) as places,
    ):
        for region, ids in (((0, 0, *crowd.SIZE), [1, 2, 3]), ((100, 30, 200, 90), [2])):
            for _ in range(2):
                places.update(region)
                display.finish()
            assert list(places.by_id) == ids
            x, y = crowd.centre(20)
            assert places.by_id[2] == pytest.approx((x, y - 14), abs=4)


def test_a_speck_does_not_draw_a_name_away():
    labels = np.zeros((60, 80), np.uint8)
    labels[30:50, 40:61], labels[2, 3], labels[0:4, 70:73] = 1, 1, 7
    assert tops(labels) == {1: (50, 30), 7: (71, 0)}
    assert tops(labels * 0) == {}


def test_a_redraw_with_the_last_widgets_shows_the_new_picture(context, session):
    with closing(Screen(session)) as screen, closing(Target(context)) as target:
        imgui.get_io().display_size = ImVec2(*SIZE)
        for _ in range(3):
            screen.draw(target=target)
        before = target.read().copy()
        screen.draw_with_last_widgets(target)
        assert np.array_equal(target.read(), before)
        session.player.pipeline.seek(200)
        settle(session)
        screen.draw_with_last_widgets(target)
        rows, columns = np.nonzero((target.read() != before).any(axis=-1))
        left, top, right, bottom = screen.viewport.rect
    assert len(rows) > 10_000
    assert left <= columns.min() <= columns.max() < right
    assert top - 1 <= SIZE[1] - rows.max() <= SIZE[1] - rows.min() <= bottom + 1


def test_the_window_draws_and_previews_without_reading_the_project(session, monkeypatch):
    editor, picture = session.player.tracking.editor, session.player.display.picture
    history, readers = editor.annotations.history, []
    session.documents.current.save()
    history.clear_cache()
    monkeypatch.setattr(history, "archive", lambda *_: readers.append(threading.current_thread()))
    editor.select(editor.objects[0])
    session.player.tracking.hover(picture, Point(480, 310))
    draw_window(session)
    assert threading.current_thread() not in readers


def test_a_refused_shift_drag_keeps_the_selection(session):
    tracking = session.player.tracking
    tracking.editor.select(red := tracking.editor.objects[0])
    tracking.add(session.player.display.picture, (5, 5, 5, 90), as_new_object=True)
    assert (tracking.editor.selected, session.messages[-1].is_error) == (red, True)


def test_scoring_tracks_back_from_the_anchor_and_a_new_name_keeps_the_tally(session, tmp_path):
    player, (width, height) = session.player, session.player.display.picture.size
    for frame in range(3):
        Image.new("L", (width, height)).save(tmp_path / f"{frame}.png")
    play_to(session, 2)
    player.tracking.add(player.display.picture, YELLOW, as_new_object=True)
    player.scoring.load(TruthRequest(tmp_path))
    settle(session)
    player.scoring.start_run()
    settle(session)
    editor, summary = player.tracking.editor, player.scoring.evaluation.tally.summary()
    assert (summary.frames, editor.mask(editor.selected, 0).origin.direction) == (3, -1)
    editor.rename(editor.selected, "yellow")
    editor.recolour(editor.selected, (9, 9, 9))
    player.pipeline.refresh()
    settle(session)
    assert player.scoring.evaluation.tally.summary() == summary
    player.tracking.add(player.display.picture, Point(520, 330))
    settle(session)
    assert player.scoring.evaluation.tally.summary().frames == 1


def test_a_recording_gives_a_new_object_a_track_of_its_own(session, tmp_path):
    def record_more():
        progress, start = session.exports.progress, session.exports.progress.done
        eventually(lambda: (session.update(), progress.done > start + 1)[1], "frames")

    scene = DemoSource().picture(0).planes[0][..., :3]
    with web_server(tmp_path, draw=lambda _: scene) as web:
        session.open(f"{web.url}/camera")
        finish_jobs(session)
        tracking = eventually(lambda: session.update() and session.player.tracking)
        tracking.add(session.player.display.picture, YELLOW)
        session.export(Outputs({"coco": tmp_path / "c.json"}))
        record_more()
        tracking.edit(lambda editor: editor.remove(editor.selected))
        tracking.add(session.player.display.picture, Point(480, 310))
        record_more()
        session.exports.stop()
        eventually(lambda: (session.update(), not session.exports.progress)[1], "its end")
    tracks = [a["track_id"] for a in json.loads((tmp_path / "c.json").read_text())["annotations"]]
    assert (tracks == sorted(tracks), set(tracks), tracking.editor.next_id) == (True, {1, 2}, 1)
