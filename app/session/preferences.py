"""Stores the window's layout and the recent files in the user's config folder."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from maskscope.interop.system.files import write_atomically

_VERSION = 1
_MAX_RECENT = 10


class Preferences:
    """Holds window.json. Invalid values count as missing; without `config_dir` none is saved."""

    def __init__(self, config_dir: Path | None) -> None:
        self._path = config_dir and config_dir / "window.json"
        self._values = self._read()

    def _read(self) -> dict[str, Any]:
        with suppress(OSError, ValueError):
            if self._path and isinstance(values := json.loads(self._path.read_bytes()), dict):
                return values
        return {}

    def set(self, **values: Any) -> None:
        """Saves the values, merged with what other windows have written meanwhile."""
        self._values = (self._read() or self._values) | values
        if self._path and self._values.setdefault("version", _VERSION) == _VERSION:
            with suppress(OSError):  # failing loses only conveniences
                self._path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(
                    self._path, json.dumps(self._values, indent=2).encode(), sync=False
                )

    def flag(self, name: str, default: bool) -> bool:
        value = self._values.get(name)
        return value if isinstance(value, bool) else default

    def count(self, name: str, default: int) -> int:
        value = self._values.get(name)
        return value if type(value) is int and 0 <= value < 1 << 15 else default

    def pair(self, name: str) -> tuple[int, int] | None:
        match self._values.get(name):
            case [int(x), int(y)] if max(abs(x), abs(y)) < 1 << 15:
                return x, y
        return None

    @property
    def recent(self) -> list[str]:
        return _texts(self._values.get("recent"))

    def note_recent(self, address: str) -> None:
        before = _texts(self._read().get("recent")) or self.recent
        self.set(recent=list(dict.fromkeys([address, *before]))[:_MAX_RECENT])


class SavedFlag:
    """A switch of the window that the next start remembers."""

    def __init__(self, preferences: Preferences, name: str, default: bool) -> None:
        self._preferences, self._name = preferences, name
        self.is_on = preferences.flag(name, default)

    def toggle(self) -> None:
        self.is_on = not self.is_on
        self._preferences.set(**{self._name: self.is_on})


def _texts(value: object) -> list[str]:
    return [text for text in value if isinstance(text, str)] if isinstance(value, list) else []
