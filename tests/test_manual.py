"""The commands of the manual and of the help are run, on small files that have their names."""

import re
import shlex
import shutil
from glob import glob

import numpy as np
import pytest
from PIL import Image

from maskscope.app import cli
from maskscope.app.commands import shot, window
from maskscope.app.options.help import COMMANDS, PAGES
from maskscope.interop.system.errors import InputError
from maskscope.models.lookup import find_model
from support import ROOT, models
from support.annotations import ids_with, write_coco, write_ids, yolo_row
from support.detectors import write_colour_detector
from support.projects import write_project
from support.videos import write_video

PAGE_FILES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = [b for page in PAGE_FILES for b in re.findall(r"(?s)```sh\n(.*?)```", page.read_text())]
LINES = {line for block in BLOCKS for line in re.findall(r"(?m)^maskscope ([^#|\n]*)", block)}
LINES = sorted(
    {*map(str.strip, LINES), *(each for page in PAGES.values() for each in page.examples)}
)
# These need a camera, a network or a GPU. Other tests run their like; here they are only parsed.
ELSEWHERE = re.compile(r"camera|://|cuda|webgpu")
SIZE = 640, 576


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    ids, detector = (
        ids_with((1, 8, 8, 200, 200), (2, 300, 8, 400, 99), size=SIZE),
        folder / "yolox.onnx",
    )
    write_video(folder / "cups.mp4", 202, SIZE)
    for name in ("dog", "street", "road"):
        shutil.copy(folder / "cups.mp4", folder / f"{name}.mp4")
    for name in ("road", "road-int8", "heavy"):
        models.write_linear(folder / f"{name}.onnx")
    write_colour_detector(detector, names=("car", "truck", "person"))
    for name in ("yolo11n", "yolo11n-seg"):
        shutil.copy(detector, folder / f"{name}.onnx")
    for name in ("first.png", "masks/00000.png", "labels/00000.png"):
        write_ids(folder / name, ids)
    for name in ("frames", "val2017"):
        (folder / name).mkdir()
        Image.new("RGB", SIZE).save(folder / name / "00000.jpg")
    annotation = {"segmentation": ids == 1, "bbox": [8, 8, 192, 192]}
    for name in ("cups.json", "instances_val2017.json"):
        write_coco(folder / name, {"00000.jpg": [annotation]}, SIZE, ["car"])
    (folder / "yolo-set").mkdir()
    (folder / "yolo-set" / "00000.txt").write_text(yolo_row(0, 8, 8, 99, 99, SIZE))
    (folder / "clips").mkdir()
    for name in ("cups", "dog", "clips/a", "clips/b"):
        write_project(folder / f"{name}.maskscope", folder / "cups.mp4")
    return folder


def parsed(words):
    app = cli._commands if words[0] in COMMANDS else cli._window
    return app(words, standalone_mode=False)


@pytest.mark.parametrize("line", LINES)
def test_a_command_runs(line, files, tiny, tmp_path, monkeypatch, capsys):
    """With one frame and a small SAM 2.1. The window is drawn without a display."""
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "copy"))
    words = [each for word in shlex.split(line) for each in sorted(glob(word)) or [word]]  # noqa: PTH207
    if ELSEWHERE.search(line):
        assert parsed([*words, "--help"]) == 0
        return
    drawn = []
    monkeypatch.setattr(window, "run", lambda settings, **_: drawn.append(shot._window(settings)))
    if words[0] not in ("inspect", "doctor"):
        is_sam = "--model" not in words and ".maskscope" not in " ".join(words[:2])
        words += ["--frames=1", "--backend=cpu", *[f"--model={tiny}", "--size=128"] * is_sam]
    assert not parsed([*words, *["--force"] * (words[0] == "export")])
    assert capsys.readouterr().out or np.ptp(drawn)


def test_the_manual_links_to_pages_and_headings_that_exist():
    for page in PAGE_FILES:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            headings = re.findall(r"(?m)^#+ (.*)", (page.parent / (name or page.name)).read_text())
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in ["", *anchors], f"{page.name} links to {name}#{anchor}"


def test_the_architecture_names_files_that_exist():
    folders = (ROOT / name for name in ("app", "interop", "models", "render", "tests"))
    paths = [path.as_posix() for folder in folders for path in (folder, *folder.rglob("*"))]
    pages = (ROOT / "docs" / name for name in ("architecture.md", "internals.md"))
    text = re.sub(r"(?s)```.*?```", "", "".join(page.read_text() for page in pages))
    for name in re.findall(r"`([\w/]+(?:/|\.py|\.cu))`", text):
        assert any(path.endswith(f"/{name.rstrip('/')}") for path in paths), name


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_the_help_is_short_and_the_full_one_has_every_option(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    texts = []
    for flag in ("--help", "--help-all"):
        parsed([command, flag] if command else [flag])
        texts.append(capsys.readouterr().out)
    short, full = texts
    assert "Examples:\n  maskscope " in short
    assert len(short.splitlines()) < 70
    assert "--verbose" in full
    assert "more options" not in full
    assert "<bool>" not in full


def test_a_misspelt_command_or_model_suggests_the_right_one():
    with pytest.raises(InputError, match="did you mean export"):
        cli._refuse_misspelt_command("exprot")
    for word in ("demo", "camera", "a.mp4", "--help"):
        cli._refuse_misspelt_command(word)
    for typed, meant in ("persn", "person"), ("SAM2-tiny", "sam2"), ("sam2_large", "sam2-large"):
        with pytest.raises(InputError, match=rf"did you mean {meant}\?"):
            find_model(typed, print)
