"""The commands, arguments, flags and exit codes of ce30957. A later release may add to them."""

import re

import numpy as np
import pytest
from PIL import Image

from release import NO_CUDA, drive, printed, recorded, run_all
from support import models
from support.running import maskscope
from support.videos import write_video

COMMANDS = recorded("commands.toml")
LAYOUTS = {
    "NCHW": "1,3,8,8",
    "NHWC": "1,8,8,3",
    "CHW": "3,8,8",
    "HWC": "8,8,3",
    "NHW": "1,8,8",
    "HW": "8,8",
}
KINDS = "scores", "mask", "matte", "labels", "scalar", "picture", "features"
# The parser takes any text for these flags, so each word is tried on a model.
WORDS = [
    *(f"NCHW.onnx --fit {word}" for word in ("stretch", "letterbox")),
    *(f"NCHW.onnx --resize {word}" for word in ("pillow", "pillow-bicubic", "opencv")),
    *(f"NCHW.onnx --kind scores --scores {word}" for word in ("logits", "probabilities")),
    *(f"{word}.onnx --layout {word} --output-layout {word}" for word in LAYOUTS),
    *(f"{'NCHW' if word == 'scores' else 'NHW'}.onnx --kind {word}" for word in KINDS),
    "NCHW.onnx --crop none --range auto --scale 1/255 --size 8x8 --rgb",
    "NCHW.onnx --input none",
]
CLIP = "v.mp4 --model m.onnx"
EXIT_CODES = {
    "--version": 0,
    f"shot {CLIP} --out a.png": 0,
    f"--verbose shot {CLIP} --out b.png --backend auto": 0,
    f"export {CLIP} --masks masks --backend cpu": 0,
    "bench demo --model none --frames 1": 0,
    "inspect m.onnx": 0,
    f"score {CLIP} --truth truth --ignore none --map 0=0": 0,
    # A wrong call.
    **{f"{name} --no-such-flag".removeprefix("window "): 2 for name in COMMANDS},
    f"shot {CLIP}": 2,
    f"export {CLIP}": 2,
    f"bench {CLIP} --view nonsense": 2,
    f"bench {CLIP} --backend nonsense": 2,
    "inspect": 2,
    "inspect m.onnx --fit nonsense": 2,
    f"compare {CLIP} --backends cpu": 2,
    f"score {CLIP}": 2,
    # Bad input.
    "missing.mp4 --model none": 2,
    "shot missing.mp4 --model none --out c.png": 2,
    "export missing.maskscope --masks other": 2,
    "bench v.mp4 --model missing.onnx": 2,
    "inspect v.mp4": 2,
    f"score {CLIP} --truth missing": 2,
    # The machine lacks something: a display, a GPU, or the hub.
    CLIP: 1,
    f"shot {CLIP} --out d.png --backend cuda": 1,
    f"export {CLIP} --masks more --backend cuda": 1,
    f"bench {CLIP} --display zero-copy": 1,
    "inspect m.onnx --backend cuda": 1,
    f"compare {CLIP} --backends cuda,cpu": 1,
    f"score {CLIP} --truth truth --backend cuda": 1,
    **{
        f"bench demo --model {name}": 1
        for name in ("sam2", "sam2-small", "sam2-base", "sam2-large", "person", "scene", "hf:a/b")
    },
}


@pytest.fixture(scope="module")
def described():
    return drive("describe", *COMMANDS)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    write_video(folder / "v.mp4", 2)
    models.write_linear(folder / "m.onnx")
    (folder / "truth").mkdir()
    Image.fromarray(np.zeros((64, 128), np.uint8)).save(folder / "truth" / "0.png")
    for layout, shape in LAYOUTS.items():
        graph = f"(float[{shape}] x) => (float[{shape}] y) {{ y = Ceil(x) }}"
        models.write(folder / f"{layout}.onnx", graph)
    helps = [f"{n} {flag}".removeprefix("window ") for n in COMMANDS for flag in ("-h", "--help")]
    lines = [*EXIT_CODES, *helps, *(f"inspect {words} --json" for words in WORDS)]
    no_hub = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(folder / "hub")}
    return run_all(lines, folder, **no_hub)


def broken_promises(before, now):
    """Names each way in which a call that worked with `before` may fail with `now`."""
    if now is None:
        return ["gone"]
    kept = {
        "takes_value": now["takes_value"] == before["takes_value"],
        "repeatable": now["repeatable"] or not before.get("repeatable"),
        "required": before.get("required") or not now["required"],
        "choices": not now["choices"] or set(before.get("choices", [None])) <= set(now["choices"]),
        "min": now["min"] is None or now["min"] <= before.get("min", -np.inf),
        "max": now["max"] is None or now["max"] >= before.get("max", np.inf),
        "default": now["default"] == before.get("default", now["default"]),
    }
    return [name for name, is_kept in kept.items() if not is_kept]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_keeps_its_flags(described, command):
    assert described[command], "the command is gone"
    before, now = COMMANDS[command]["flags"], described[command]["flags"]
    broken = {flag: broken_promises(facts, now.get(flag)) for flag, facts in before.items()}
    assert {flag: ways for flag, ways in broken.items() if ways} == {}
    assert [flag for flag in now if flag not in before and now[flag]["required"]] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_keeps_its_positional_arguments(described, command):
    assert described[command], "the command is gone"
    before, now = COMMANDS[command]["arguments"], described[command]["arguments"]
    assert list(map(broken_promises, before, now)) == [[]] * len(before)
    assert not any(added["required"] for added in now[len(before) :])


@pytest.mark.parametrize("flag", ["-h", "--help"])
@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_prints_its_own_help(outcomes, command, flag):
    name = "" if command == "window" else command
    outcome = outcomes[f"{name} {flag}".strip()]
    assert outcome["code"] == 0
    assert f"maskscope {name}" in re.sub(r"\x1b\[[\d;]*m", "", outcome["stdout"])


@pytest.mark.parametrize("words", WORDS)
def test_a_model_option_keeps_its_words(outcomes, words):
    assert printed(outcomes[f"inspect {words} --json"])["shown"] == "y"


@pytest.mark.parametrize(("line", "code"), EXIT_CODES.items())
def test_a_call_keeps_its_exit_code(outcomes, line, code):
    outcome = outcomes[line]
    assert outcome["code"] == code, outcome["stderr"]
    if code:
        assert (outcome["stdout"], bool(outcome["stderr"])) == ("", True)


@pytest.mark.parametrize("line", ["--version", "inspect", "inspect m.onnx --backend cuda"])
def test_the_process_ends_with_the_exit_code(tmp_path, line):
    models.write_linear(tmp_path / "m.onnx")
    assert maskscope(*line.split(), cwd=tmp_path, **NO_CUDA).returncode == EXIT_CODES[line]
