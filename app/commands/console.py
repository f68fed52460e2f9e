"""Standard error, where progress and warnings go."""

import sys

from maskscope.render.masks import Counts


def tell(*lines: str | None) -> None:
    for line in lines:
        if line:
            print(f"maskscope: {line}", file=sys.stderr)


def tell_non_finite(counts: Counts | None, index: int) -> bool:
    if not (counts and counts.non_finite):
        return False
    tell(
        f"{counts.non_finite:,} scores of frame {index} are NaN or infinite; "
        "check --scale, --mean and --std."
    )
    return True
