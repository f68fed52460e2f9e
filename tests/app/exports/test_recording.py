import json
import resource
import signal
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

import av
import numpy as np
import pytest
from pycocotools.coco import COCO

from maskscope.app.commands import export
from maskscope.app.exports.clip_writer import ClipWriter
from maskscope.app.exports.coco_writer import CocoWriter, LabelMap
from maskscope.app.exports.outputs import Outputs
from maskscope.app.exports.rle import Changes
from maskscope.app.exports.sink import Track
from maskscope.app.media import live_source
from maskscope.app.options.common import Options
from maskscope.interop.system.errors import MaskscopeError
from maskscope.render.style import View
from support import models
from support.desktop import viewer
from support.running import COMMAND, environment, eventually, pixels
from support.servers import Sender, free_port
from support.sessions import running
from support.videos import number_in, numbered

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # from pycocotools


def numbers_in(video):
    with av.open(video) as file:
        return [number_in(frame.to_ndarray(format="rgb24")) for frame in file.decode(video=0)]


def assert_unbroken(numbers):
    assert len(numbers) > 3
    assert set(np.diff(numbers) % 256) == {1}


def test_ctrl_c_ends_a_recording_and_finishes_its_files(web, tmp_path):
    outputs = "--video=o.mp4", "--images=i"
    command = [*COMMAND, "export", f"{web.url}/camera", "--model=none", *outputs]
    with subprocess.Popen(command, cwd=tmp_path, env=environment()) as process:
        eventually(lambda: (tmp_path / "i" / "00009.jpg").exists(), "some frames")
        process.send_signal(signal.SIGINT)
    numbers = numbers_in(tmp_path / "o.mp4")
    assert process.returncode == 0
    assert_unbroken(numbers)
    assert [number_in(pixels(path)) for path in sorted((tmp_path / "i").iterdir())] == numbers


@contextmanager
def recording(url, folder, video, *more, command=COMMAND, **options):
    """Yields the process, once it has recorded about a second. White stripes are class 1."""
    models.write_linear(folder / "m.onnx", [(4, 4, 4)], -6, (128, 64))
    outputs = f"--video={video}", "--masks=m", "--coco=c.json", "--opacity=0.1"
    variables = environment(PYTHONDONTWRITEBYTECODE="1")
    with subprocess.Popen(
        [*command, "export", f"{url}/camera", "--model=m.onnx", *outputs, *more],
        **{"cwd": folder, "env": variables, "stderr": subprocess.PIPE, "text": True} | options,
    ) as process:
        try:
            eventually(lambda: (folder / video).exists() or process.poll(), "the video")
            yield process
        finally:
            process.kill()


def assert_kept(folder, video):
    """The masks are written first, so they tell how far the recording got, at 50 FPS at most."""
    masks = [pixels(path) for path in sorted((folder / "m").glob("*.png"))]
    numbers, coco = numbers_in(folder / video), COCO(folder / "c.json")
    assert_unbroken(numbers)
    assert numbers == [number_in(np.dstack([255 * mask] * 2)) for mask in masks[: len(numbers)]]
    assert len(masks) - len(numbers) < 50
    assert len(masks) - len(coco.imgs) < 15
    assert len(coco.anns) >= len(coco.imgs) - 3
    for annotation in coco.anns.values():
        frame = coco.imgs[annotation["image_id"]]["frame_id"]
        assert np.array_equal(coco.annToMask(annotation), masks[frame])
    return len(masks) - len(numbers)


def test_a_recording_survives_a_kill(web, tmp_path):
    with recording(web.url, tmp_path, "o.mp4") as process:
        eventually((tmp_path / "m" / "00070.png").exists, "more frames")
    assert process.returncode == -signal.SIGKILL
    assert_kept(tmp_path, "o.mp4")


SLOWED = """
import time
from maskscope.app import cli
from maskscope.app.exports.clip_writer import ClipWriter
add = ClipWriter.add
ClipWriter.add = lambda self, *a: (time.sleep(0.3 * (self.written > 30)), add(self, *a))
cli.main()
"""


def test_a_recording_survives_a_second_ctrl_c(web, tmp_path):
    with recording(web.url, tmp_path, "o.mov", command=[sys.executable, "-c", SLOWED]) as process:
        eventually((tmp_path / "m" / "00040.png").exists, "a backlog")
        process.send_signal(signal.SIGINT)
        assert any("Ctrl-C again drops them" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "is in c.json and o.mov" in process.stderr.read()
        assert process.wait() == 1
    assert assert_kept(tmp_path, "o.mov") == 0
    assert not list(tmp_path.rglob(".*"))


def test_a_recording_survives_a_full_disk(web, tmp_path):
    with recording(web.url, tmp_path, "o.mkv") as process:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (20_000, 20_000))
        told = process.stderr.read()
        assert process.wait() == 1
    assert "cannot be written" in told
    assert "is in c.json and o.mkv" in told
    assert_kept(tmp_path, "o.mkv")
    assert not list(tmp_path.rglob(".*"))


def test_a_recording_survives_a_size_that_its_crop_misses(web, tmp_path):
    web.draw = lambda n: numbered(n, (32, 16) if (tmp_path / "o.mp4").exists() else (128, 64))
    with recording(web.url, tmp_path, "o.mp4", "--crop=0,32,128,64") as process:
        told = process.stderr.read()
        assert process.wait() == 2
    assert "crop" in told
    frames = len(numbers_in(tmp_path / "o.mp4"))
    assert frames == len(COCO(tmp_path / "c.json").imgs) == len(list((tmp_path / "m").iterdir()))


def test_the_windows_recording_plays_while_it_runs_and_after_a_failure(context, web, tmp_path):
    model = models.write_linear(tmp_path / "m.onnx", [(4, 4, 4)], -6, (128, 64))
    settings = Options(f"{web.url}/camera", str(model), view=View.CUTOUT).settings()
    paths = {"masks": tmp_path / "m", "video": tmp_path / "o.mp4", "coco": tmp_path / "c.json"}
    with running(context, playing=True, settings=settings) as session:
        session.export(Outputs(paths))
        progress = session.exports.progress
        eventually(lambda: (session.update(), paths["video"].exists())[1], "the video")
        assert numbers_in(paths["video"])
        paths["masks"].rename(tmp_path / "unplugged")
        eventually(lambda: (session.update(), not session.exports.progress)[1], "its end")
    assert "what could be written is in" in progress.outcome[0]
    assert "alpha is dropped" in progress.warnings[0]
    masks = len(list((tmp_path / "unplugged").glob("*.png")))
    assert len(numbers_in(paths["video"])) == len(COCO(paths["coco"]).imgs) == masks


def test_a_recording_that_falls_behind_ends_rather_than_drops(web, tmp_path, monkeypatch):
    add = ClipWriter.add

    def slowly(writer, *arguments):
        eventually(lambda: writer.clip.source.has_overflowed, "the backlog to fill")
        add(writer, *arguments)

    monkeypatch.setattr(live_source, "_BACKLOG_PIXELS", 100_000)
    monkeypatch.setattr(ClipWriter, "add", slowly)
    settings = Options(f"{web.url}/camera", "none", backend="cpu").settings()
    with pytest.raises(MaskscopeError, match=r"cannot keep up .* --pace realtime"):
        export.run([settings], Outputs({"images": tmp_path / "i"}), is_watched=False)
    assert_unbroken([number_in(pixels(path)) for path in sorted((tmp_path / "i").iterdir())])


def test_a_stream_keeps_its_own_times_however_it_arrives(opened):
    url = f"udp://127.0.0.1:{free_port(socket.SOCK_DGRAM)}"
    with closing(Sender(url, "mpegts", {"pkt_size": "1316", "flush_packets": "1"})) as sender:
        eventually(lambda: sender.sent > 3)
        source = opened(f"{url}?localaddr=127.0.0.1")
        source.record(drops=False)
        steps = np.diff([source.picture(0).timestamp for _ in range(8)])
    assert steps.tolist() == pytest.approx([steps[0]] * 7, abs=1e-6)


def test_the_window_records_what_it_shows(context, web, tmp_path, backend):
    model = models.write_linear(tmp_path / "m.onnx", [(4, 4, 4)], -6, (128, 64))
    settings = Options(f"{web.url}/camera", str(model), backend=backend, opacity=0.1).settings()
    with running(context, playing=True, settings=settings) as session:
        eventually(lambda: (session.update(), web.sent > 70)[1], "its rate to be measured")
        session.export(Outputs({"masks": tmp_path / "m", "video": tmp_path / "o.mp4"}))
        progress = session.exports.progress
        eventually(lambda: (session.update(), progress.done > 5 or progress.outcome)[1], "frames")
        assert progress.outcome is None
        session.open("demo")
        eventually(lambda: (session.update(), not session.exports.progress)[1], "its end")
        told = session.messages[-1].text
    masks = [np.dstack([255 * pixels(path)] * 2) for path in sorted((tmp_path / "m").iterdir())]
    assert list(map(number_in, masks)) == numbers_in(tmp_path / "o.mp4")
    assert told.startswith(f"{len(masks)} frames in ")


def test_an_id_that_passes_to_another_object_starts_a_new_track(tmp_path):
    ids = Changes.of(np.ones((2, 2), np.uint8))
    with closing(CocoWriter(tmp_path / "c.json")) as coco:
        coco.begin_clip("camera", [Track("cup", 7)])
        for frame, key in enumerate((7, 7, 8, 7)):
            coco.add(f"{frame}.jpg", frame, [LabelMap(ids, {1: Track("cup", key)})])
        coco.finish()
    annotations = json.loads((tmp_path / "c.json").read_text())["annotations"]
    assert [each["track_id"] for each in annotations] == [1, 1, 10_001, 1]


def test_the_windows_recording_survives_a_size_that_its_crop_misses_and_a_kill(
    display, web, tmp_path, capfd
):
    models.write_linear(tmp_path / "m.onnx", [(4, 4, 4)], -6, (128, 64))
    small, out = threading.Event(), tmp_path / "out"
    web.draw = lambda n: numbered(n, (32, 16) if small.is_set() else (128, 64))
    options = "--model=m.onnx", "--crop=0,32,128,64", "--opacity=0.1"
    with viewer(display, f"{web.url}/camera", *options, cwd=tmp_path) as window:
        window.click("Record")
        window.click("export/Masks")
        window.click("export/COCO")
        window.retype("export/folder", str(out))
        window.press("Return")
        eventually((out / "video.mp4").exists, "the video")
        small.set()
        eventually(lambda: "does not fit" in capfd.readouterr().err, "the crop's error")
        window.kill()
    masks = len(list((out / "masks").glob("*.png")))
    with av.open(out / "video.mp4") as file:
        assert 0 < sum(1 for _ in file.decode(video=0)) > masks - 50
    assert 0 < len(COCO(out / "coco.json").imgs) > masks - 15
