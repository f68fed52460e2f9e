"""The arguments that the benchmarks share. Without options each measures what the docs report."""

import argparse
from pathlib import Path

_OPTIONS = {
    "frames": {"type": int, "help": "in place of every count of frames or runs"},
    "size": {"type": int, "help": "in place of every input size of SAM 2.1"},
    "height": {"type": int, "help": "in place of every height of the 16:9 pictures"},
    "backend": {"choices": ("cuda", "cpu"), "default": "cuda"},
    "actions": {"type": int, "default": 10_000},
    "seconds": {"type": float, "default": 10, "help": "to measure for"},
}


def parser_for(description, folders, options):
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=description, formatter_class=layout)
    for name in folders:
        parser.add_argument(name, type=Path)
    for name in options:
        parser.add_argument(f"--{name}", **_OPTIONS[name])
    return parser


def parse(description, parts, folders, options, usual=None):
    """Its `parts` are the functions that were named, else the `usual` ones, else all."""
    parser, by_name = parser_for(description, folders, options), {p.__name__: p for p in parts}
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(by_name))
    given = parser.parse_intermixed_args()
    if unknown := [name for name in given.parts if name not in by_name]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(by_name)}")
    given.parts = [by_name[name] for name in given.parts] or list(usual or parts)
    return given


def run(given):
    for part in given.parts:
        part(given)


def picture_size(given, usual_height=1080):
    height = given.height or usual_height
    return height * 8 // 9 * 2, height


def where(given):
    """All on the GPU, or all on the CPU."""
    if given.backend == "cpu":
        return {"backend": "cpu", "display": "copy", "decoder": "cpu"}
    return {"backend": "cuda", "display": "zero-copy", "decoder": "gpu"}
