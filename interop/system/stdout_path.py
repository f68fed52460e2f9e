"""Defines the path that stands for standard output."""

from pathlib import Path

STDOUT = Path("-")


def normalise_stdout(path: Path) -> Path:
    """Returns `STDOUT` for `/dev/stdout`, and any other path as it is."""
    return STDOUT if path == Path("/dev/stdout") else path
