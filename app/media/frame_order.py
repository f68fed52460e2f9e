"""Puts picture files in the order in which they were taken, going by their names."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Literal

from maskscope.app.media.pictures import natural_key

Order = Literal["natural", "decimal"]  # whether 1.5 comes before 1.25, or after it

# A whole number or a decimal, but no part of a date such as 2024.1.5.
_NUMBER = re.compile(r"(?<!\d)(?<!\d\.)(\d+)(?:\.(\d+))?(?!\.?\d)")
_DIGITS = re.compile(r"\d+(?:\.\d+)*")
_EPOCH_DIGITS = 9
_DECIMALS = 24


def _place(number: re.Match[str]) -> str:
    """Returns what the same number has in common in all the names of a sequence."""
    return _DIGITS.sub("0", number.string[: number.start()])


def _certain_order(numbers: set[tuple[str, str]]) -> Order | None:
    """Tells decimals from pairs of counters by how they are spelled, if that settles it."""
    fractions = {fraction for _, fraction in numbers if fraction}
    padded = [len(digits) for digits in fractions if len(digits) > 1 and digits[0] == "0"]
    if padded and max(padded) > min(map(len, fractions)):
        return "decimal"  # no counter has both 05 and 1
    if len(set(map(len, fractions))) == 1 and not all(fraction for _, fraction in numbers):
        return "decimal"  # 1 comes before 1.5, whichever that is
    if any(len(digits) > 1 and digits[-1] == "0" for digits in fractions):
        return "natural"  # a decimal is not written as both .9 and .10
    if padded or all(len(whole) >= _EPOCH_DIGITS for whole, _ in numbers):
        return "decimal"
    return None


def _likely_order(numbers: set[tuple[str, str]]) -> Order:
    """Takes them for times if they begin in the first second, or are evenly spaced."""
    times = sorted(float(f"{whole}.{fraction}") for whole, fraction in numbers)
    steps = [later - earlier for earlier, later in pairwise(times)]
    is_even = len(steps) > 1 and max(steps) < 1.2 * min(steps)
    return "decimal" if is_even or times[0] < 1 else "natural"


def _sorted(paths: list[Path], decimal_places: set[str]) -> list[Path]:
    def padded(number: re.Match[str]) -> str:
        if _place(number) not in decimal_places:
            return number[0]
        return f"{number[1]}.{(number[2] or '').ljust(_DECIMALS, '0')}"

    if not decimal_places:
        return paths
    return sorted(paths, key=lambda path: natural_key(_NUMBER.sub(padded, str(path)))[0])


def in_order(paths: Iterable[Path], order: Order | None = None) -> tuple[list[Path], list[str]]:
    """Returns the sorted files, with a note if their names leave the order in doubt."""
    natural = sorted(paths, key=natural_key)
    if order == "natural" or not any(re.search(r"\d\.\d", str(path)) for path in natural):
        return natural, []
    places: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for path in natural:
        for number in _NUMBER.finditer(str(path)):
            places[_place(number)].add((number[1], number[2] or ""))
    orders = {
        place: order or _certain_order(numbers)
        for place, numbers in places.items()
        if len({len(fraction) for _, fraction in numbers}) > 1
    }
    certain = {place for place, found in orders.items() if found == "decimal"}
    doubtful = {place for place, found in orders.items() if found is None}
    likely = {place for place in doubtful if _likely_order(places[place]) == "decimal"}
    chosen = _sorted(natural, certain | likely)
    other = _sorted(natural, certain | doubtful - likely) if doubtful else chosen
    for first, second in zip(chosen, other, strict=True):
        if first != second:
            return chosen, [
                f"{first.name} plays before {second.name}; if it should not, "
                f"give --order {'natural' if likely else 'decimal'}."
            ]
    return chosen, []
