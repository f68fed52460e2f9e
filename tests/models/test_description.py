from pathlib import Path

import numpy as np
import pytest

from maskscope.interop.errors import InputError
from maskscope.models.description import ModelRequest, ScoreKind, judge_input, judge_output
from maskscope.models.labels import read_labels

REQUEST = ModelRequest(Path("m.onnx"))
FLOAT = "tensor(float)"


def output(fed_shape, sample, request=REQUEST):
    sample = np.full(sample, 7, np.float32) if isinstance(sample, tuple) else sample
    return judge_output(request, judge_input(request, "x", fed_shape, FLOAT), "y", sample)


@pytest.mark.parametrize(
    ("fed", "given", "shape_chw"),
    [
        ((1, 3, 360, 640), (1, 2, 360, 640), (2, 360, 640)),
        ((1, 3, 360, 640), (1, 360, 640, 2), (2, 360, 640)),
        ((1, 257, 257, 3), (1, 21, 257, 257), (21, 257, 257)),
        ((1, 3, 512, 512), (1, 150, 128, 128), (150, 128, 128)),
        ((1, 3, 512, 512), (1, 128, 128, 150), (150, 128, 128)),
        ((1, 256, 256, 3), (1, 256, 256, 1), (1, 256, 256)),
        ((1, 256, 256, 3), (1, 144, 144), (1, 144, 144)),
    ],
)
def test_the_outputs_layout_is_judged_apart_from_the_inputs(fed, given, shape_chw):
    assert output(fed, given).shape_chw == shape_chw


@pytest.mark.parametrize("shape", [(1, 1000), (1, 1000, 1, 1), (1, 84, 8400), (2, 3, 64, 64), ()])
def test_what_is_no_map_of_scores_is_refused(shape):
    with pytest.raises(InputError, match="not a map of scores"):
        output((1, 3, 64, 64), shape)


@pytest.mark.parametrize(
    ("scores", "probabilities"),
    [((0.2, 0.8), True), ((0.2, 0.3), False), ((-1, 2), False), ((0.9,), True), ((1.5,), False)],
)
def test_probabilities_are_told_from_logits_unless_the_user_says(scores, probabilities):
    sample = np.ones((1, 1, 8, 8), np.float32) * np.float32(scores)[:, None, None]
    assert output((1, 3, 8, 8), sample).probabilities == probabilities
    other = ScoreKind.LOGITS if probabilities else ScoreKind.PROBABILITIES
    told = ModelRequest(Path("m.onnx"), kind=other)
    assert output((1, 3, 8, 8), sample, told).probabilities != probabilities


def test_only_free_sizes_follow_the_request():
    request = ModelRequest(Path("m.onnx"), size=(64, 48))
    assert judge_input(request, "x", (None, 3, None, None), FLOAT).shape == (1, 3, 48, 64)
    assert judge_input(REQUEST, "x", (1, None, None, 3), FLOAT).shape == (1, 512, 512, 3)
    with pytest.raises(InputError, match="fixed size of 32×24"):
        judge_input(request, "x", (1, 3, 24, 32), FLOAT)


def test_labels_must_be_as_many_as_the_classes():
    with pytest.raises(InputError, match="3 classes but --labels names 2"):
        output((1, 3, 8, 8), (1, 3, 8, 8), ModelRequest(Path("m.onnx"), names=("a", "b")))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_labels_are_read_as_any_editor_saves_them(tmp_path, encoding, end):
    path = tmp_path / "labels.txt"
    path.write_bytes(f"Straße {end}traffic light{end}{end}".encode(encoding))
    assert read_labels(path) == ("Straße", "traffic light")


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (b" \n", "no names"), (b"Stra\xdfe", "not UTF-8")]
)
def test_a_bad_labels_file_is_refused(tmp_path, content, cause):
    (tmp_path / "labels.txt").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_labels(tmp_path / "labels.txt")
