import pytest
from PIL import Image

from support.annotations import SIZE
from support.videos import write_video


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("imports") / "clip.mp4", 40, SIZE)


@pytest.fixture
def pictures(tmp_path):
    (folder := tmp_path / "bear").mkdir()
    for name in ("img1", "img2", "img10"):
        Image.new("RGB", SIZE).save(folder / f"{name}.png")
    return folder
