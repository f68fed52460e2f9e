import os
import threading
from pathlib import Path

import pytest

from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import publish, read_text, require_file, write_atomically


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


@pytest.mark.parametrize("how", ["written", "published"])
def test_a_file_is_synced_before_it_gets_its_name_and_its_folder_after(tmp_path, monkeypatch, how):
    path, synced = tmp_path / "labels.json", []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file), path.exists())))
    if how == "written":
        write_atomically(path, b"whole")
    else:
        (tmp_path / "partial").write_bytes(b"whole")
        publish(tmp_path / "partial", path)
    assert [(status.st_ino, is_named) for status, is_named in synced] == [
        (path.stat().st_ino, False),
        (tmp_path.stat().st_ino, True),
    ]


def test_text_comes_whole_through_a_pipe(tmp_path):
    os.mkfifo(fifo := tmp_path / "map")
    text = "1=2\n" * 50_000
    threading.Thread(target=fifo.write_text, args=[text], daemon=True).start()
    assert read_text(fifo, "--map file") == text


def test_a_pipe_is_refused_unopened_where_a_file_is_read_twice(tmp_path):
    os.mkfifo(fifo := tmp_path / "model.onnx")
    with pytest.raises(InputError, match="is a pipe"):
        require_file(fifo, "model")
