"""Warns of the ways in which an export may show what its effects are to hide."""

from collections.abc import Iterable

import numpy as np

from maskscope.app.exports.kinds import ExportKind
from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.tracking.mask_table import Mark


def revealing(kinds: Iterable[ExportKind]) -> list[ExportKind]:
    """Returns those that hold the source's own pictures."""
    return [kind for kind in kinds if kind.needs_picture]


def describe_revealing(names: list[str]) -> str:
    subject = " and ".join(names)
    return f"No effect applies to {subject}, whose frames show what was hidden." if names else ""


def describe_unsure(marks: HostArray, first: int) -> str:
    """Returns a sentence on the frames whose masks may miss an object. `first` has `marks[0]`."""
    flags = {
        "doubtful": marks & Mark.DOUBTFUL.value,
        "outdated": marks & Mark.OUTDATED.value,
        "untracked": ~marks & Mark.TRACKED.value,
    }
    found = {word: np.flatnonzero(each) for word, each in flags.items() if each.any()}
    clauses = [f"{len(at)} {word}, from frame {first + at[0]}" for word, at in found.items()]
    return f"Check that all is hidden on these frames: {'; '.join(clauses)}." if found else ""
