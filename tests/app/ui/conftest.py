"""The window that most tests of the real window begin with."""

import pytest

from support import models
from support.desktop import viewer
from support.videos import write_video


@pytest.fixture
def command(tmp_path):
    """White stripes are class 1."""
    model = models.write_linear(tmp_path / "m.onnx", [(4, 4, 4)], -6)
    return write_video(tmp_path / "v.mp4"), "--model", model, "--opacity", 0.1


@pytest.fixture
def window(display, command, tmp_path):
    with viewer(display, *command, cwd=tmp_path, CUDA_VISIBLE_DEVICES="") as opened:
        yield opened
