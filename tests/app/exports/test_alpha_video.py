"""Cut-outs and mattes as videos and for each object, read back by another program."""

from pathlib import Path

import numpy as np
import pytest

from maskscope.app.exports.output_checks import require_no_overwrite, require_sources_safe
from maskscope.app.exports.outputs import Outputs
from maskscope.interop.system.errors import InputError
from support import ffmpeg, models
from support.detectors import write_traffic
from support.running import pixels, succeed
from support.videos import write_with_sound

pytestmark = ffmpeg.needs_ffmpeg


def frames_in(folder):
    return np.array([pixels(path) for path in sorted(folder.glob("*.png"))], int)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A clip with sound and uneven times, whose cut-outs and mattes are there in every form."""
    folder, shown = tmp_path_factory.mktemp("alpha"), [*range(1, 20), *range(23, 70, 2)]
    write_with_sound(folder / "v.mp4", "aac", 0, shown)
    models.write_linear(folder / "m.onnx", [(4, 4, 4)], -6, (128, 64))
    for names in ("c", "a"), ("c.mov", "a.mov"), ("c.webm",):
        outputs = map("--{}={}".format, ("cutout", "matte"), names)
        succeed("export", "v.mp4", "--model=m.onnx", "--feather=3", *outputs, cwd=folder)
    return folder


@pytest.mark.parametrize(
    ("name", "codec", "sound", "error"),
    [("c.mov", "prores", "aac", 1), ("c.webm", "vp9", "opus", 16)],
)
def test_a_video_has_the_pictures_alpha_and_the_sources_times_and_sound(
    exported, name, codec, sound, error
):
    path, source, expected = exported / name, exported / "v.mp4", frames_in(exported / "c")
    video, audio = ffmpeg.streams_of(path)
    assert (video["codec_name"], audio["codec_name"]) == (codec, sound)
    assert {video[f"color_{tag}"] for tag in ("space", "primaries", "transfer")} == {"bt709"}
    frames = ffmpeg.decoded(path, (128, 64))
    assert np.abs(frames - expected)[..., 3].max() <= error
    is_soft = (expected[..., 3] > 60) & (expected[..., 3] < 200)  # dark if it were premultiplied
    assert np.abs(frames - expected)[is_soft].mean() < 2
    (first, *times), (start, *wanted) = ffmpeg.times_of(path), ffmpeg.times_of(source)
    assert np.subtract(times, first) == pytest.approx(np.subtract(wanted, start), abs=0.002)
    beep, due = (np.argmax(np.abs(ffmpeg.sound_of(each)) > 0.2) / 8000 for each in (path, source))
    assert beep - first == pytest.approx(due - start, abs=0.02)


def test_the_matte_is_the_cut_outs_alpha_exactly(exported):
    alpha = frames_in(exported / "c")[..., 3]
    assert len(np.unique(alpha)) > 5
    assert np.array_equal(frames_in(exported / "a"), alpha)
    assert np.array_equal(ffmpeg.decoded(exported / "a.mov", (128, 64))[..., 0], alpha)
    assert [stream["pix_fmt"] for stream in ffmpeg.streams_of(exported / "a.mov")] == ["gray"]


def test_each_class_can_have_its_own_files(tmp_path):
    write_traffic(tmp_path / "clip", 5)
    models.write_linear(tmp_path / "m.onnx", [(1, 1, 1), (4, 0, -4), (-4, 4, 0)], 0, (192, 128))
    outputs = "--cutout=c.mov", "--matte=a", "--per-object"
    run = succeed("export", "clip", "--model=m.onnx", *outputs, cwd=tmp_path)
    assert run.stdout == "5 frames in a, c-*.mov\n"
    for number, colour, place in (1, (230, 0, 0), (30, 180)), (2, (0, 230, 0), (90, 52)):
        cut = ffmpeg.decoded(tmp_path / f"c-{number}.mov", (192, 128))
        assert np.abs(cut[..., 3] - frames_in(tmp_path / "a" / f"object-{number}")).max() <= 1
        assert np.abs(cut[4][place] - (*colour, 255)).max() <= 2
        assert cut[4, ..., 3].sum() / 255 < 850  # one disc


@pytest.mark.parametrize(
    ("paths", "more", "message"),
    [
        ({"cutout": "c.mp4"}, {}, r"takes a name in .mov, .webm, or a folder, not c.mp4"),
        ({"cutout": "c.AVI"}, {}, "or a folder"),
        ({"matte": "a.webm"}, {}, r"--matte takes a name in .mov, or a folder"),
        ({"masks": "m"}, {"per_object": True}, "is for --cutout and --matte"),
        ({"coco": "-", "send": "-"}, {}, "Only one output"),
    ],
)
def test_outputs_that_cannot_be_written_are_refused(paths, more, message):
    with pytest.raises(InputError, match=message):
        Outputs({name: Path(path) for name, path in paths.items()}, **more).check(1)


def test_an_objects_file_replaces_nothing_unasked_and_never_an_input(tmp_path):
    def outputs(force=False, **names):
        return Outputs({k: tmp_path / v for k, v in names.items()}, force=force, per_object=True)

    (tmp_path / "a" / "object-3").mkdir(parents=True)
    for name in ("c.mov", "c-old.mov", "take-2.mov", "a/00000.png", "a/object-3/00000.png"):
        (tmp_path / name).touch()
    require_no_overwrite(outputs(cutout="c.mov"))
    for names in {"cutout": "take.mov"}, {"matte": "a"}:
        with pytest.raises(InputError, match="exists already"):
            require_no_overwrite(outputs(**names))
    with pytest.raises(InputError, match="overwrite each other"):
        require_no_overwrite(outputs(cutout="c.mov", video="c-1.mov"))
    with pytest.raises(InputError, match=r"take-2\.mov"):
        require_sources_safe(outputs(True, cutout="take.mov"), {"": str(tmp_path / "take-2.mov")})
