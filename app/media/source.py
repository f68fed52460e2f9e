"""What every source of pictures offers."""

from typing import Protocol

from maskscope.interop.picture import Picture


class Source(Protocol):
    """Used by one thread at a time; any thread may read the attributes."""

    name: str
    live: bool
    rate: float  # frames a second, on average

    @property
    def length(self) -> int | None:
        """In frames. It may be an estimate until `picture` has given None."""

    def picture(self, index: int) -> Picture | None:
        """None past the end. Asking in order is fastest. A live source gives its next picture."""

    def close(self) -> None:
        """May be called twice."""
