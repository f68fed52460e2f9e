"""Compares a picture with its reference."""

import numpy as np
from PIL import Image

from support import ROOT

REFERENCES, FAILURES = ROOT / "tests" / "references", ROOT / "tests" / "_failures"
TOLERANCE = 2


def compare(name, rgba, regenerate=False, references=REFERENCES, failures=FAILURES):
    path = references / f"{name}.png"
    if regenerate:
        Image.fromarray(rgba).save(path, optimize=True)
    problem, difference = None, None
    if not path.exists():
        problem = "has no reference; look at it, then run with --regenerate"
    else:
        with Image.open(path) as image:
            expected = np.asarray(image.convert("RGBA"), int)
        if expected.shape != rgba.shape:
            problem = f"is {rgba.shape}, not {expected.shape}"
        elif (difference := np.abs(expected - rgba).max(axis=-1)).max() > TOLERANCE:
            problem = f"differs in {(difference > TOLERANCE).sum()} pixels"
    if problem:
        failures.mkdir(exist_ok=True)
        Image.fromarray(rgba).save(failures / f"{name}.png")
        if difference is not None:
            bright = (difference * 32).clip(0, 255).astype(np.uint8)
            Image.fromarray(bright).save(failures / f"{name}-difference.png")
        raise AssertionError(f"{name} {problem}; see {failures}")
