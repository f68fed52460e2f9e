"""A window.json of ce30957 opens whole, in the real window.

That release's window wrote `restored`, on top of made-up recent files from its own class. The same
class then set the two switches of `maximised`, since Xvfb cannot maximise a window.
"""

import json
import re
import shutil
import subprocess

from release import FIXTURES, NO_CUDA, drive
from support.desktop import viewer
from support.running import COMMAND, environment, eventually
from support.videos import write_video

STORED = FIXTURES / "window-json-v1"
RECENT = [
    "/data/clips/a.mp4",
    "/data/clips/Straße 2.mp4",
    "/data/projects/cups.maskscope",
    "/data/pictures",
]


def saved(home):
    return json.loads((home / "window.json").read_bytes())


def test_the_window_opens_at_the_stored_size_and_place(display, home):
    """It does without `viewer`, which moves the window."""
    shutil.copy(STORED / "restored" / "window.json", home)
    environ = environment(DISPLAY=display, **NO_CUDA)
    ask = ["xdotool", "search", "--onlyvisible", "--name", "] - maskscope"]
    ask += ["getwindowgeometry", "--shell"]

    def geometry():
        assert process.poll() is None, "the viewer has ended"
        told = subprocess.run(ask, env=environ, capture_output=True, text=True).stdout
        return dict(re.findall(r"(\w+)=(-?\d+)", told))

    with subprocess.Popen([*COMMAND, "--model=none"], env=environ) as process:
        try:
            found = eventually(geometry, "the window")
        finally:
            process.terminate()
    assert [int(found[key]) for key in ("X", "Y", "WIDTH", "HEIGHT")] == [120, 70, 900, 620]


def test_the_profilers_switch_and_the_recent_files_are_read(display, home, tmp_path):
    """The profiler is off by default, so P turns it off only if the stored value was read."""
    shutil.copy(STORED / "maximised" / "window.json", home)
    clip = write_video(tmp_path / "v.mp4", 3)
    with viewer(display, clip, "--model=none", **NO_CUDA) as window:
        eventually(lambda: saved(home)["recent"] != RECENT, "the clip to become a recent file")
        window.press("p")
        eventually(lambda: not saved(home)["profiler"], "the profiler to be turned off")
        assert window.close() == 0
    assert saved(home)["recent"] == [str(clip), *RECENT]


def test_a_window_that_was_maximised_is_maximised_again(display, home):
    shutil.copy(STORED / "maximised" / "window.json", home)
    outcome = drive("maximises", "--model=none", "--frames=1", DISPLAY=display)
    assert (outcome["code"], outcome["maximised"]) == (0, True), outcome["stderr"]
