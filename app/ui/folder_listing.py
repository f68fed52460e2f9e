"""Lists a folder on a thread of its own, since a large or remote one can take seconds."""

import os
import threading
from collections.abc import Callable
from pathlib import Path

from maskscope.app.media.pictures import natural_key


class FolderListing:
    """A listing that starts at once. Nobody waits for it, so a hung share blocks nothing."""

    def __init__(self, folder: Path, wake: Callable[[], None]) -> None:
        self.folder = Path(os.path.normpath(folder))  # resolved, once it is listed
        self.entries: list[tuple[str, bool]] | None = None  # each name, and whether it is a folder
        self.problem = ""
        self._wake, self._filtered = wake, dict[tuple[str, ...], list[tuple[str, bool]]]()
        threading.Thread(target=self._list, args=[folder], name="listing", daemon=True).start()

    def _list(self, folder: Path) -> None:
        try:
            with os.scandir(folder) as found:
                entries = [(e.name, e.is_dir()) for e in found if not e.name.startswith(".")]
            self.folder = folder.resolve()
        except OSError as error:
            self.problem, entries = f"{folder} cannot be listed: {error.strerror}.", []
        entries.sort(key=lambda entry: (not entry[1], natural_key(entry[0])))
        self.entries = [("..", True)] * (self.folder.parent != self.folder) + entries
        self._wake()

    def ending_in(self, suffixes: tuple[str, ...]) -> list[tuple[str, bool]] | None:
        """Returns the folders and the files with those suffixes, or with none given all."""
        if self.entries is None or not suffixes:
            return self.entries
        if suffixes not in self._filtered:
            kept = [each for each in self.entries if each[1] or each[0].lower().endswith(suffixes)]
            self._filtered[suffixes] = kept
        return self._filtered[suffixes]

    def close(self) -> None:
        """Stops it from waking a window that may be gone."""
        self._wake = lambda: None
