"""Lists the ways in which videos are encoded."""

from collections.abc import Mapping
from typing import NamedTuple

from maskscope.app.media.frame_converter import GREY


class Encoding(NamedTuple):
    codec: str
    pixel_format: str
    options: Mapping[str, str]
    live_options: Mapping[str, str]  # so that it holds back no frames, which a kill would lose


H264 = Encoding("libx264", "yuv420p", {"crf": "18", "preset": "veryfast"}, {"tune": "zerolatency"})
PRORES = Encoding("prores_ks", "yuva444p10le", {"profile": "4444", "vendor": "apl0"}, {})
VP9 = Encoding(
    "libvpx-vp9",
    "yuva420p",
    {"crf": "20", "b": "0", "cpu-used": "4", "row-mt": "1"},
    {"deadline": "realtime", "cpu-used": "8", "lag-in-frames": "0"},
)
GREY_PNG = Encoding("png", GREY, {"compression_level": "3"}, {})
