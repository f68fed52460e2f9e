"""Which pictures a folder or a pattern gives, and in what order."""

from pathlib import Path

import pytest
from PIL import Image

from maskscope.app.media.frame_order import in_order
from maskscope.app.media.opening import files_of
from maskscope.interop.system.errors import InputError


def ordered(stems, order=None):
    paths, notes = in_order([Path(f"{stem}.png") for stem in sorted(stems.split())[::-1]], order)
    return " ".join(path.stem for path in paths), notes


def make(folder, names):
    for name in names.split():
        (folder / name).parent.mkdir(exist_ok=True)
        Image.new("L", (4, 4)).save(folder / name, "TGA" if name.endswith("tga") else "PNG")


@pytest.mark.parametrize(
    "stems",
    [
        "1700000000.05 1700000000.1 1700000000.15 1700000000.2 1700000000.25",
        "1700000000.9 1700000000.933333 1700000001 1700000001.5",
        "1305031102.175304 1305031102.211214 1305031103.011215",
        "t_0.0s t_0.04s t_0.08s t_0.12s t_0.2s t_1.0s t_10.0s",
        "cam1_0.05 cam1_0.1 cam2_0.05 cam2_0.1",
        "z1 z1.5 z2 z2.5 z10",
        "shot.8 shot.9 shot.10 shot.11",
        "shot1.8 shot1.9 shot1.10 shot1.11 shot2.1",
        "shot_010.0999 shot_010.1000 shot_020.0001",
        "2024.1.5 2024.1.12 2024.2.1",
        "1.2.840.9 1.2.840.10 1.2.840.100",
        "12.30.05.05 12.30.05.10 12.30.06.00",
    ],
)
def test_names_play_in_the_order_of_their_numbers(stems):
    assert ordered(stems) == (stems, [])


@pytest.mark.parametrize(
    ("stems", "option", "otherwise"),
    [
        ("0.25 0.5 0.75", "natural", "0.5 0.25 0.75"),
        ("1.25 1.5 1.75 2.0", "natural", "1.5 1.25 1.75 2.0"),
        ("v3.2 v3.9 v3.14", "decimal", "v3.14 v3.2 v3.9"),
    ],
)
def test_names_that_can_be_read_both_ways_get_a_note_with_the_option(stems, option, otherwise):
    found, [note] = ordered(stems)
    assert (found, f"--order {option}" in note) == (stems, True)
    assert ordered(otherwise, option) == (otherwise, [])


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("a.%04d.png", "a.0009.png a.0010.png a.0011.PNG"),
        ("a.####.png", "a.0009.png a.0010.png a.0011.PNG"),
        ("a.%d.png", "a.7.png a.0009.png a.0010.png a.0011.PNG"),
        ("a.00[0-1][09].png", "a.0009.png a.0010.png"),
        ("b*.{jpg,png}", "b1.jpg b2.png"),
        ("a.{7,0010}.png", "a.7.png a.0010.png"),
        ("take[1]/*.png", "c.png"),
        ("**/c.png", "c.png"),
    ],
)
def test_patterns_as_shells_and_film_tools_write_them(tmp_path, pattern, names):
    make(tmp_path, "a.7.png a.0009.png a.0010.png a.0011.PNG a.x.png b1.jpg b2.png take[1]/c.png")
    assert [path.name for path in files_of(str(tmp_path / pattern))] == names.split()


def test_a_file_whose_name_looks_like_a_pattern_is_that_file(tmp_path):
    make(tmp_path, "a#.png a1.png")
    assert files_of(str(tmp_path / "a#.png")) == [tmp_path / "a#.png"]


def test_other_formats_beside_the_same_frames_are_left_out_with_a_note(opened, tmp_path):
    make(tmp_path, "1.png 2.png 1.tga 2.tga 1_depth.tga 2_depth.tga")
    source, notes = opened(tmp_path), []
    source.set_warning_listener(notes.append)
    assert [path.name for path in source.paths] == ["1.png", "2.png"]
    assert f"'{tmp_path}/*.tga' plays them" in notes[0]
    assert opened(tmp_path / "*.tga").length == 4


def test_a_preview_does_not_hide_a_sequence(opened, tmp_path):
    make(tmp_path, "1.tga 2.tga 3.tga preview.png")
    assert opened(tmp_path).length == 4


@pytest.mark.parametrize(("name", "kind"), [("1.dcm", "DICOM"), ("a.nii.gz", "a volume format")])
def test_a_format_that_is_not_read_is_named(opened, tmp_path, name, kind):
    (tmp_path / name).write_bytes(bytes(128) + b"DICM")
    for source in (tmp_path, tmp_path / name, tmp_path / "*"):
        with pytest.raises(InputError, match=f"{name} is in {kind}, which is not read"):
            opened(source)
