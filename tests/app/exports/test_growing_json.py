import json
from contextlib import closing

import pytest

from maskscope.app.exports.growing_json import GrowingJson
from support.disk import file_size_limit


def test_the_file_is_valid_after_every_addition_and_on_a_full_disk(tmp_path):
    path, expected = tmp_path / "c.json", {"head": 1, "a": [], "b": [], "c": []}

    def grow():
        for n in range(1000):
            file.write({"a": ["é" * n, n], "b": range(n)}, anew={"b"})
            expected.update(a=[*expected["a"], "é" * n, n], b=list(range(n)))
            assert json.loads(path.read_bytes()) == expected

    with closing(GrowingJson(path, {"head": 1}, "abc")) as file:
        assert not path.exists()
        file.show()
        with pytest.raises(OSError, match="too large"), file_size_limit(50_000):
            grow()
        assert len(expected["b"]) > 50
        assert json.loads(path.read_bytes()) == expected
        file.finish()
    assert json.loads(path.read_bytes()) == expected
    assert " " not in path.read_text()
    assert list(tmp_path.iterdir()) == [path]
