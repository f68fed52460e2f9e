"""Tells from their names which classes are background. Imports nothing heavy."""

from collections.abc import Sequence


def background_ids(names: Sequence[str]) -> frozenset[int]:
    """Returns the classes that are named as a background. Class 0 may go by a vaguer name."""
    plain = ("background", "bg")
    first = (*plain, "unlabeled", "unlabelled", "void", "none", "other", "")
    words = (name.strip("_ ").lower() for name in names)
    return frozenset(n for n, word in enumerate(words) if word in (plain if n else first))
