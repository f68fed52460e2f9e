"""Compares the names of classes, and tells which are background. Imports nothing heavy."""

from collections.abc import Sequence


def plain_name(name: str) -> str:
    """Returns a form in which `Traffic_light` and `traffic light` are equal."""
    return " ".join(name.casefold().replace("_", " ").split())


def background_ids(names: Sequence[str]) -> frozenset[int]:
    """Returns the classes that are named as a background. Class 0 may go by a vaguer name."""
    plain = ("background", "bg")
    first = (*plain, "unlabeled", "unlabelled", "void", "none", "other", "")
    words = (name.strip("_ ").lower() for name in names)
    return frozenset(n for n, word in enumerate(words) if word in (plain if n else first))
