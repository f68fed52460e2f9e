from pathlib import Path

import pytest

from maskscope.interop.system.files import write_atomically


def test_a_write_that_fails_halfway_leaves_the_old_file_alone(tmp_path, monkeypatch):
    path, write = tmp_path / "mask.png", Path.write_bytes
    write_atomically(path, b"old")

    def fill_the_disk(file, data):
        write(file, data[:1])
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        write_atomically(path, b"new")
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("mask.png", b"old")]
