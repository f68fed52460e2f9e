"""Numbers categories and tracks, in the same way for every format."""

from collections.abc import Hashable, Iterable

from maskscope.app.exports.sink import Track

_REUSED_ID_STEP, _REUSED_WIDE_ID_STEP = 10_000, 100_000  # above every id


class Categories:
    """Numbers categories from 0, in the order in which they are met. One name is one category."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._listed: dict[int, str] = {}

    def add(self, names: Iterable[str], tracks: Iterable[Track]) -> None:
        """Takes the project's list, and then the categories of a clip's tracks."""
        for name in names:
            self.number(name)
        for track in tracks:
            self.number(track.category, lists=track.is_known)

    def number(self, name: str, lists: bool = True) -> int:
        """Returns the category's number, which does not depend on whether others are listed."""
        number = self._numbers.setdefault(name, len(self._numbers))
        if lists:
            self._listed[number] = name
        return number

    @property
    def listed(self) -> dict[int, str]:
        """The names of those that are known or have occurred, by number."""
        return dict(sorted(self._listed.items()))

    @property
    def names(self) -> list[str]:
        """All names up to the last that is listed, for a format whose numbers have no gaps."""
        return list(self._numbers)[: max(self._listed, default=-1) + 1]


class TrackNumbers:
    """Numbers one clip's tracks as `offset` plus their ids."""

    def __init__(self, offset: int = 0, has_wide_ids: bool = False) -> None:
        self._offset = offset
        self._step = _REUSED_WIDE_ID_STEP if has_wide_ids else _REUSED_ID_STEP
        self._identities: dict[int, list[Hashable]] = {}  # each id's objects

    def number(self, id: int, track: Track) -> int:
        """An id that a recording reuses for another object gets a new number."""
        identities = self._identities.setdefault(id, [])
        if track.identity not in identities:
            identities.append(track.identity)
        return self._offset + id + self._step * identities.index(track.identity)
