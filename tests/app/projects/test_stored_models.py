"""A model's settings as a project stores them."""

from pathlib import Path

import pytest

from maskscope.app.projects.stored_models import StoredOnnx, StoredSam
from maskscope.models.onnx.choices import Choices


@pytest.mark.parametrize(
    ("choices", "is_new"),
    [
        (Choices(kind="scores", values={"z": (1,)}, labels=("a", "b")), False),
        (Choices(kind="multilabel"), True),
        (Choices(values={"bgr": Path("empty.png")}), True),
    ],
)
def test_only_a_setting_that_format_1_lacks_needs_version_2(choices, is_new):
    assert StoredOnnx("person", choices).needs_version_2 == is_new
    assert not StoredSam("sam2", 512).needs_version_2


def test_a_second_picture_moves_with_the_project(tmp_path):
    stored = StoredOnnx("person", Choices(values={"bgr": tmp_path / "old" / "empty.png"}))
    moved = StoredOnnx.from_json("person", stored.to_json(tmp_path / "old"), tmp_path / "new")
    assert moved.choices.pictures == [tmp_path / "new" / "empty.png"]
