"""Defines how fast playback runs. Imports nothing heavy."""

from enum import StrEnum


class Pace(StrEnum):
    REALTIME = "realtime"  # keeps time, and drops what the model is too slow for
    EVERY_FRAME = "every-frame"  # shows every frame, and slows down instead
    MAX = "max"  # runs every frame as fast as it goes, and shows only the newest
