"""Tells which parts of a file's name may differ between a frame and its label picture."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

_MAX_WORDS = 3
_LABEL = re.compile(
    r"mask|label|seg|truth|annot|manual|target|(?<![a-z])(gt[a-z]*|l|lbl|anno?)(?![a-z])"
)
_JOINED_LABEL = re.compile(r"(?<=[^\W_])(mask|label|seg|gt)s?$", re.IGNORECASE)
_PICTURE = re.compile(r"im(g|age)|frame|photo|(?<![a-z])(im|rgb|sat|pic(ture)?s?)(?![a-z])")
_BY_PRODUCT = re.compile(
    r"colou?r|inst|object|panoptic|parts|visual|overlay|preview"
    r"|(?<![a-z])(edge|boundar|contour|scribble|skeleton|trimap)"
)
_FIRST_CHANNEL = re.compile(r"(?<=\d)_0000$")  # as nnU-Net names its pictures


class Affixes(NamedTuple):
    """What a stem has before and after the part that names its frame."""

    prefix: str = ""
    suffix: str = ""

    def __str__(self) -> str:
        return f"{self.prefix}*{self.suffix}"


def means_labels(text: str) -> bool:
    return bool(_LABEL.search(text.lower()))


def only_means_labels(text: str) -> bool:
    words = re.findall(r"[^\W_]+", text)
    return bool(words) and all(means_labels(word) and not means_by_product(word) for word in words)


def means_pictures(text: str) -> bool:
    return bool(_PICTURE.search(text.lower()))


def only_means_pictures(text: str) -> bool:
    return bool(_PICTURE.fullmatch(text.lower()))


def means_by_product(text: str) -> bool:
    """Returns whether it names what data sets ship beside their class ids."""
    return bool(_BY_PRODUCT.search(text.lower()))


def key_of(core: str) -> str:
    """Drops letter case and the last number's leading zeros, so that 7 matches 00007."""
    return re.sub(r"(?<![\d.,])0+(?=\d+$)", "", core.casefold())


def splits(stem: str) -> Iterator[tuple[Affixes, str]]:
    """Yields each way to take whole words off the stem's ends, with the key of what is left.

    A number is never cut, nor taken off unless it is nnU-Net's channel, so img1 is no part of
    img10 or of img1_2.
    """
    ends = [len(stem)]
    for word in list(re.finditer(r"[\W_]+[^\W_]+\)?", stem))[: -_MAX_WORDS - 1 : -1]:
        if not any(map(str.isalpha, word[0])):
            break
        ends.append(word.start() + word[0].startswith(")"))
    if ending := _JOINED_LABEL.search(stem) or _FIRST_CHANNEL.search(stem):
        ends.append(ending.start())
    leading = re.match(r"\D*", stem)
    assert leading is not None
    starts = [gap.end() for gap in re.finditer(r"[\W_]+", leading[0])][:_MAX_WORDS]
    for start in dict.fromkeys((0, *starts, leading.end())):
        for end in ends:
            if start < end:
                yield Affixes(stem[:start].lower(), stem[end:].lower()), key_of(stem[start:end])


def split_at_number(stem: str) -> Iterator[tuple[Affixes, str]]:
    """Yields the stem's last number as a key, whatever comes before it."""
    if found := re.search(r"(?<!\d)(\d+)(\D*)$", stem):
        yield Affixes("", found[2].lower()), key_of(found[1])


def _only_last_word_means_labels(ours: str, theirs: str) -> bool:
    """Returns whether they differ as train-volume and train-labels do."""
    own, other = (re.findall(r"[^\W_]+", text) for text in (ours, theirs))
    return own[:-1] == other[:-1] and only_means_labels("".join(other[-1:]))


@lru_cache(maxsize=1024)
def go_together(frame: Affixes, label: Affixes) -> bool:
    """Returns whether stems that differ by just these name one frame, as cat_1 and dog_1 do not."""
    if label.suffix == "_0000":  # the first of several objects, and no channel
        return False
    for ours, theirs in zip(frame, label, strict=True):
        if ours and (ours == theirs or means_labels(ours)):
            return False
        is_time = ours == "t" and means_labels(theirs)  # t000 and man_seg000
        is_replaced = is_time or means_pictures(ours) or only_means_labels(theirs)
        is_replaced |= not label.suffix and _only_last_word_means_labels(ours, theirs)
        if ours and theirs and not (is_replaced or ours in theirs):
            return False
    return True
