"""Whatever is typed or stored, each parser of ours gives a value or an `InputError`."""

import json
import random
from contextlib import suppress
from fractions import Fraction

import pytest

from maskscope.app.media.cameras.modes import Camera, Mode, matching
from maskscope.app.options.common import Options
from maskscope.app.scoring import map_options
from maskscope.app.scoring.class_table import parse_table
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.urls import public_name, without_secrets
from maskscope.models.onnx import hints, sidecar
from maskscope.models.onnx.choices import Choices, parse
from maskscope.models.onnx.labels import read_labels
from maskscope.models.onnx.plan import Plan
from maskscope.models.onnx.spec import OnnxSpec
from support import models

PIECES = (
    *",.-+/:=@x×#[]{}\"' \n\t\0é٣²", *"0129",
    *("nan", "inf", "1e999", "1e-999", "1/0", "9" * 5000, "none", "auto", "true", "null", "\ud800"),
)  # fmt: skip
TYPED = {
    **{"scale": "1/255", "mean": "0.5,0.4,0.3", "std": "2", "size": "640x360", "crop": "0,1,20,30"},
    **{"pad": "114", "range": "-1,1", "values": "1,2", "fit": "letterbox", "bgr": "true"},
}


def mutations(text, count=300):
    generator = random.Random(text)
    for _ in range(count):
        changed = text
        for _ in range(generator.randint(1, 3)):
            at, cut = generator.randint(0, len(changed)), generator.choice((0, 0, 1, 3))
            changed = changed[:at] + generator.choice(("", *PIECES)) + changed[at + cut :]
        yield changed


def accepted(read, text, count=300):
    """Some must pass and some fail, or the mutations prove nothing."""
    found = []
    for changed in mutations(text, count):
        with suppress(InputError):
            found.append(read(changed))
    assert 0 < len(found) < count
    return found


def stored_in(path, read):
    return lambda text: (path.write_bytes(text.encode(errors="surrogatepass")), read())[1]


@pytest.mark.parametrize(("key", "text"), TYPED.items())
def test_a_model_option_survives_being_stored(key, text, tmp_path):
    for value in accepted(lambda typed: parse(key, typed), text):
        choices = Choices(**{key: {"z": value} if key == "values" else value})
        table = json.loads(json.dumps(sidecar.as_table(choices), allow_nan=False))
        assert sidecar.from_table(table, "it", tmp_path) == choices


@pytest.mark.parametrize(
    ("option", "text"), [("point", "10,20,3"), ("box", "1,2,30,40"), ("category", ",2")]
)
def test_prompts(option, text):
    for settings in accepted(lambda typed: Options(**{option: [typed]}).settings(), text):
        assert len(settings.prompts + settings.categories) == 1


def test_camera_modes():
    mode = Mode((640, 480), Fraction(30), "mjpeg")
    camera = Camera(0, "Cam", "", (mode,))
    assert set(accepted(lambda typed: matching(camera, typed), "640x480@30:mjpeg", 1000)) == {mode}


def test_the_mapping_and_the_ignored_values_of_a_truth():
    for mapping in accepted(map_options.parse_mapping, "7=1,11-13=2,#ff0000=car"):
        assert all(is_id_or_name(side) for pair in mapping.items() for side in pair)
    for ignored in accepted(map_options.parse_ignored, "0,250-255"):
        assert all(map(is_id_or_name, ignored))


def is_id_or_name(key):
    return bool(key) if isinstance(key, str) else 0 <= key < 1 << 16


def test_a_class_table():
    text = "id,name,r,g,b\n0,sky,1,2,3\n1,road,4,5,6"
    for table in accepted(lambda typed: parse_table(typed, "it"), text):
        assert table.names
        assert all(map(is_id_or_name, table.names))


def test_a_settings_file(tmp_path):
    text = 'version = 1\nmean = [1, 2, 3]\nsize = "64x32"\nlabels = ["a"]\n[set]\nz = 1\n'
    read = stored_in(
        tmp_path / "m.maskscope.toml", lambda: sidecar.read_sidecar(tmp_path / "m.onnx")
    )
    assert all(isinstance(choices, Choices) for choices in accepted(read, text, 600))


@pytest.mark.parametrize(
    ("name", "text"), [("l.txt", "sky\nroad"), ("l.json", '{"0":"a","2":"b"}')]
)
def test_a_labels_file(tmp_path, name, text):
    for names in accepted(stored_in(tmp_path / name, lambda: read_labels(tmp_path / name)), text):
        assert "\0" not in "".join(names).encode().decode()


def test_what_comes_with_a_model_gives_at_worst_a_doubt(tmp_path):
    config = (
        '{"image_mean":[0.5,0.5,0.5],"image_std":0.2,"size":{"height":8,"width":8},"resample":2}'
    )
    read = stored_in(
        tmp_path / hints.PREPROCESSOR, lambda: hints.read_hints(tmp_path / "m.onnx", {})
    )
    found = [read(text) for text in mutations(config)]
    for key, text in (("names", "{0: 'a', 1: 'b'}"), ("mean", "[1, 2, 3]")):
        found += [hints.read_hints(tmp_path / "x" / "m.onnx", {key: t}) for t in mutations(text)]
    assert {bool(doubts) for _, doubts in found} == {False, True}


def test_a_model_with_a_changed_byte(tmp_path):
    sound, generator, refused = (
        models.write_linear(tmp_path / "m.onnx").read_bytes(),
        random.Random(0),
        0,
    )
    for n in range(400):
        at, path = generator.randrange(len(sound)), tmp_path / f"{n}.onnx"
        path.write_bytes(sound[:at] + generator.randbytes(1) + sound[at + 1 :])
        try:
            Plan.read(OnnxSpec(path))
        except InputError:
            refused += 1
    assert 0 < refused < 400


def test_no_password_shows_whatever_it_holds():
    for noise in mutations("aa", 600):
        url = f"rtsp://ann:SEC{noise}RET@host:554/live"
        for shown in (public_name(url), without_secrets(f"Cannot open {url} now", [url])):
            assert not {"SEC", "RET"} & {shown[n : n + 3] for n in range(len(shown))}, url
