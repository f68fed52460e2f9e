"""Bad folders, the cache of graphs, and downloads from a hub that runs in the test."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

from maskscope.interop.system.errors import InputError
from maskscope.models.catalogue.sam2_weights import CONFIG, WEIGHTS
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.graphs import stages
from support.hub import serving
from support.running import environment

FETCH = """
from maskscope.models.sam2 import spec
try:
    print(len(spec.SamSpec().fetch(print).blocks), "blocks")
except Exception as error:
    print(repr(error))
"""


@pytest.fixture
def folder(tiny, tmp_path):
    shutil.copy(tiny / CONFIG, tmp_path)
    (tmp_path / WEIGHTS).symlink_to(tiny / WEIGHTS)
    return tmp_path


def edit_config(folder, change):
    config = json.loads((folder / CONFIG).read_text())
    change(config)
    (folder / CONFIG).write_text(json.dumps(config))


def test_truncated_weights_are_refused(folder):
    with (folder / WEIGHTS).open("rb") as file:
        start = file.read(1 << 20)
    (folder / WEIGHTS).unlink()
    (folder / WEIGHTS).write_bytes(start)
    with pytest.raises(InputError, match="is truncated"):
        Checkpoint(folder)


def test_the_weights_of_another_model_are_refused(folder):
    (folder / WEIGHTS).unlink()
    save_file({"bert.embeddings": np.zeros(3, np.float32)}, folder / WEIGHTS)
    with pytest.raises(InputError, match=r"does not fit its config\.json: it lacks vision_encoder"):
        Checkpoint(folder)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"blocks_per_stage": [1, 2, 11, 2]}, "block 10 has another width"),
        ({"blocks_per_stage": [1, 2, 7, 1]}, "more blocks"),
        ({"blocks_per_stage": None}, "does not describe a SAM 2.1 video model"),
    ],
)
def test_the_config_of_another_model_is_refused(folder, change, cause):
    edit_config(folder, lambda config: config["vision_config"]["backbone_config"].update(change))
    with pytest.raises(InputError, match=cause):
        Checkpoint(folder)


def test_a_graph_is_built_again_only_when_damaged_or_outdated(folder, monkeypatch):
    monkeypatch.setenv("MASKSCOPE_CACHE", str(folder / "cache"))
    builds, build = [], stages.STAGES["memory"]
    monkeypatch.setitem(stages.STAGES, "memory", lambda g: builds.append(1) or build(g))

    def load():
        return stages.load_graph(Checkpoint(folder), "memory", 128, "cpu")

    first = load()
    assert (load(), len(builds)) == (first, 1)
    (stored,) = (folder / "cache" / "sam2").iterdir()
    stored.write_bytes(stored.read_bytes()[:-4] + b"oops")
    assert (load(), len(builds)) == (first, 2)
    edit_config(folder, lambda config: config.update(sigmoid_bias_for_mem_enc=-9.0))
    assert load() != first
    assert list(stored.parent.iterdir()) == [stored]


@pytest.fixture
def hub(tiny):
    with serving({"facebook/sam2.1-hiera-tiny": tiny}) as server:
        yield server


def test_a_download_that_breaks_off_is_explained_and_the_next_try_succeeds(hub, tmp_path):
    def fetch():
        environ = environment(**hub.variables(tmp_path))
        return subprocess.check_output([sys.executable, "-c", FETCH], env=environ, text=True)

    hub.breaks = WEIGHTS
    said = fetch()
    assert "Downloading facebook/sam2.1-hiera-tiny: 0 of " in said
    assert "UnavailableError('SAM 2.1 tiny could not be downloaded (it broke off" in said
    hub.breaks = None
    assert fetch().endswith("12 blocks\n")
    hub.requests = 0
    assert (fetch(), hub.requests) == ("12 blocks\n", 0)
    next(tmp_path.rglob(WEIGHTS)).resolve().write_bytes(b"damaged")
    assert fetch().endswith("12 blocks\n")
