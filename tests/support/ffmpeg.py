"""The system's FFmpeg programs, as a reader that is not ours."""

import json
import shutil
import subprocess

import numpy as np
import pytest

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="FFmpeg is not installed.")


def _output(*command, **options):
    return subprocess.run([*map(str, command)], capture_output=True, check=True, **options).stdout


def streams_of(path):
    return json.loads(_output("ffprobe", "-show_streams", "-of", "json", path))["streams"]


def times_of(path):
    entries = "-select_streams", "v", "-show_entries", "packet=pts_time"
    packets = json.loads(_output("ffprobe", *entries, "-of", "json", path))["packets"]
    return sorted(float(packet["pts_time"]) for packet in packets)


def decoded(path, size, **options):
    """RGBA frames. FFmpeg's own VP9 decoder would drop the alpha."""
    decoder = ("-c:v", "libvpx-vp9") * str(path).endswith(".webm")
    raw = "-fps_mode", "passthrough", "-f", "rawvideo", "-pix_fmt", "rgba", "-"
    data = _output("ffmpeg", *decoder, "-i", path, *raw, **options)
    return np.frombuffer(data, np.uint8).reshape(-1, *size[::-1], 4).astype(int)


def sound_of(path, rate=8000):
    timed = "-af", "aresample=async=1:first_pts=0"
    data = _output("ffmpeg", "-i", path, *timed, "-ac", 1, "-ar", rate, "-f", "f32le", "-")
    return np.frombuffer(data, np.float32)
