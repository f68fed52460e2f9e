"""How fast playback runs. Imports nothing heavy."""

from enum import StrEnum


class Pace(StrEnum):
    REALTIME = "realtime"  # keeps time, and drops what the model is too slow for
    EVERY_FRAME = "every-frame"  # keeps every frame, and slows down instead
