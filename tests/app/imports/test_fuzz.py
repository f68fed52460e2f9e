"""Damaged annotations are either read or refused with an `InputError`."""

import json
from contextlib import closing, suppress

import numpy as np
import pytest

from maskscope.app.imports.formats import read_annotations
from maskscope.app.imports.labels import Defaults
from maskscope.app.imports.target import Target
from maskscope.app.media.opening import open_source
from maskscope.interop.system.errors import InputError
from support.annotations import ids_with, write_coco, write_ids, yolo_row

ROUNDS, BOX = 300, (8, 8, 40, 30)
ODD = [None, True, -1, 0, 2**70, 1e308, float("nan"), "", "7", "\ud800", [], [[]], [0, 0], {}]
WORDS = [b"nan", b"inf", b"-1", b"1e999", b"9" * 30, b"\0", b"\xff", b"\n", b" ", b"[", b":", b"*a"]


@pytest.fixture
def attempt(clip):
    """Gives whether the annotations were read."""
    with closing(open_source(str(clip))[0]) as source:

        def read(path):
            with suppress(InputError):
                labels = read_annotations(path, Target(source, source.picture), Defaults(0))
                assert all(m.size == (128, 64) for t in labels.tracks for m in t.masks.values())
                return True
            return False

        yield read


def spoilt(data, random):
    at, word = random.integers(len(data)), WORDS[random.integers(len(WORDS))]
    changes = word, bytes([random.integers(256)]), b""
    return data[:at] + changes[random.integers(3)] + data[at + random.integers(4) :]


def with_odd_value(value, random):
    """Replaces or removes one value, at any depth."""
    if not (isinstance(value, dict | list) and value and random.random() < 0.9):
        return ODD[random.integers(len(ODD))]
    keys = list(value) if isinstance(value, dict) else range(len(value))
    copy, key = value.copy(), keys[random.integers(len(keys))]
    copy[key] = with_odd_value(value[key], random)
    if random.random() < 0.05:
        del copy[key]
    return copy


def test_coco(tmp_path, attempt):
    forms = (
        ids_with((1, *BOX)),
        [[8, 8, 40, 8, 40, 30]],
        {"size": [64, 128], "counts": [100, 50, 8042]},
    )
    own = [{"segmentation": form, "track_id": n, "bbox": BOX} for n, form in enumerate(forms)]
    path = write_coco(tmp_path / "c.json", {"00000.jpg": own, "00003.jpg": own[:1]})
    whole, random, outcomes = path.read_bytes(), np.random.default_rng(0), set()
    for n in range(3 * ROUNDS):
        odd = json.dumps(with_odd_value(json.loads(whole), random)).encode()
        path.write_bytes(odd if n % 3 else spoilt(whole, random))
        outcomes.add(attempt(path))
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    "name", ["masks/00000.png", "yolo/data.yaml", "yolo/labels/train/00000.txt"]
)
def test_masks_and_yolo(tmp_path, attempt, name):
    write_ids(tmp_path / "masks" / "00000.png", ids_with((1, *BOX)), [0, 0, 0, 9, 9, 9])
    (labels := tmp_path / "yolo" / "labels" / "train").mkdir(parents=True)
    (labels / "00000.txt").write_text(yolo_row(0, *BOX) + yolo_row(1, 50, 8, 90, 30))
    (tmp_path / "yolo" / "data.yaml").write_text(
        "train: images/train\nnames:\n  0: cup\n  1: dog\n"
    )
    path, folder = tmp_path / name, tmp_path / name.partition("/")[0]
    whole, random, outcomes = path.read_bytes(), np.random.default_rng(0), set()
    assert attempt(folder)
    for _ in range(ROUNDS):
        path.write_bytes(spoilt(whole, random))
        outcomes.add(attempt(folder))
    assert outcomes == {True, False}
