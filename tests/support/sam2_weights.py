"""SAM 2.1's published weights, from the hub or from MASKSCOPE_TEST_SAM2 for the tiny model."""

import os
from pathlib import Path

from maskscope.models.sam2.spec import DEFAULT, SamSpec


def folder(name):
    if name == DEFAULT and "MASKSCOPE_TEST_SAM2" in os.environ:
        return Path(os.environ["MASKSCOPE_TEST_SAM2"])
    return SamSpec(name).fetch().folder
