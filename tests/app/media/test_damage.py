import re

import numpy as np
import pytest
from PIL import Image

from maskscope.interop.frames.rgba import to_rgba
from maskscope.interop.system.errors import InputError
from support import models
from support.running import maskscope
from support.videos import all_pictures, number_in, numbered, spoil, write_video


@pytest.mark.parametrize("filler", [None, b"\0"])
@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        ("mp4", "libx264"),
        ("mp4", "libx265"),
        ("mkv", "libx264"),
        ("ts", "libx264"),
        ("mov", "mjpeg"),
    ],
)
def test_a_damaged_video_plays_on_and_says_where_it_broke(opened, tmp_path, suffix, codec, filler):
    path = write_video(
        tmp_path / f"v.{suffix}",
        100,
        codec=codec,
        container_options={"cluster_time_limit": "300"} if suffix == "mkv" else {},
    )
    source, told = opened(spoil(path, 44, 52, filler)), []
    source.set_warning_listener(told.append)
    pictures = all_pictures(source)
    by_time = {round(picture.timestamp * 25): number_in(to_rgba(picture)) for picture in pictures}
    assert all(by_time[n] == n for n in (*range(40), *range(60, 100)))
    assert 40 <= int(re.search(rf"v\.{suffix} is damaged at frame (\d+) ", told[0])[1]) <= 53
    assert len(told) <= 2

    fresh = opened(path)
    assert list(fresh.timestamps(range(100))) == [picture.timestamp for picture in pictures]
    for played in (pictures[-1], pictures[-35], pictures[39], pictures[47]):
        assert fresh.picture(played.index).timestamp == played.timestamp


def test_after_a_hole_in_an_avi_seeks_find_what_playback_does(opened, tmp_path):
    path = spoil(write_video(tmp_path / "v.avi", 100, codec="mjpeg"), 44, 52, b"\0")
    source = opened(path)
    played = [number_in(to_rgba(picture)) for picture in all_pictures(source)]
    assert (played[-1], "damaged at frame 4" in source.damage[0]) == (99, True)
    fresh = opened(path)
    assert [number_in(to_rgba(fresh.picture(n))) for n in (80, 30, 60)] == [
        played[n] for n in (80, 30, 60)
    ]


def test_export_leaves_out_lost_frames_and_ends_with_an_error(tmp_path):
    spoil(write_video(tmp_path / "v.mov", 12, codec="mjpeg"), 4, 5, b"\0")
    models.write_linear(tmp_path / "m.onnx", [(4, 4, 4)], -6)
    run = maskscope("export", "v.mov", "--model", "m.onnx", "--masks", "out", cwd=tmp_path)
    assert (run.returncode, run.stdout) == (2, "10 frames in out\n")
    assert "v.mov is damaged at frame 4 (0.16 s)" in run.stderr
    masks = {int(path.stem): Image.open(path) for path in (tmp_path / "out").iterdir()}
    assert sorted(masks) == [0, 1, 2, 3, 6, 7, 8, 9, 10, 11]
    for index, mask in masks.items():
        with mask:
            assert number_in(np.dstack([np.asarray(mask) * 255] * 3)) == index


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_truncated_video_plays_up_to_the_break_and_can_still_seek(opened, tmp_path, suffix):
    options = {"movflags": "faststart"} if suffix == "mp4" else {}
    path = write_video(tmp_path / f"v.{suffix}", 200, container_options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    source = opened(path)
    with pytest.raises(InputError, match=r"truncated: decoding breaks off at frame 1\d\d;"):
        all_pictures(source)
    assert [number_in(to_rgba(source.picture(n))) for n in (15, 99)] == [15, 99]
    assert source.picture(source.length - 1)


def test_a_file_among_pictures_that_is_none_is_passed_over(opened, tmp_path):
    for index in (1, 3):
        Image.fromarray(numbered(index)).save(tmp_path / f"{index}.png")
    (tmp_path / "0.png").write_bytes(b"")
    (tmp_path / "2.png").write_text("not a picture")
    source = opened(tmp_path)
    seen = [(number_in(to_rgba(p)), p.is_substitute) for p in all_pictures(source)]
    assert seen == [(1, True), (1, False), (1, True), (3, False)]
    assert ["0.png is empty" in source.damage[0], "2.png is not a" in source.damage[1]] == [
        True
    ] * 2


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "avi"])
def test_random_damage_gives_pictures_or_a_clear_error(opened, tmp_path, suffix):
    whole, random = write_video(tmp_path / f"v.{suffix}").read_bytes(), np.random.default_rng(0)
    played = 0
    for attempt in range(25):
        data = bytearray(whole)
        for start in random.integers(0, len(data) - 60, 3):
            data[start : start + 60] = random.bytes(60)
        (path := tmp_path / f"{attempt}.{suffix}").write_bytes(data)
        try:
            source = opened(path)
            pictures = all_pictures(source)
            assert [picture.index for picture in pictures] == [*range(len(pictures))]
            for index in random.integers(0, len(pictures), 4).tolist():
                assert source.picture(index).index == index
            played += 1
        except InputError:
            pass
    assert played > 3
