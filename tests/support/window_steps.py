"""Steps that the tests of the real window share, on a video whose frames show their numbers."""

from support.running import eventually
from support.videos import number_in

# In the video's pixels, and as a share of any picture's height.
FIRST_STRIPE, CLEAR_ROW = (7, 49), 0.76
ACCENT, TEXT, RAISED = (0x2F, 0x74, 0xC0), (0xE6, 0xE9, 0xEF), (0x28, 0x2D, 0x36)
ON_NVIDIA = {"__GLX_VENDOR_LIBRARY_NAME": "nvidia"}


def picture_row(window):
    return window.pixels(window.picture.row(CLEAR_ROW))


def shown(window):
    return number_in(picture_row(window))


def wait_for_frame(window, index):
    eventually(lambda: shown(window) == index, f"frame {index}")


def wait_until_playing(window):
    seen = set()
    eventually(lambda: seen.add(shown(window)) or len(seen) > 3, "playback")


def pause_on_frame_1(window):
    wait_until_playing(window)
    window.press("space", "Home")
    wait_for_frame(window, 0)
    window.press("Right")
    wait_for_frame(window, 1)


def open_dialog(window, key):
    assert not window.has("files")
    window.press(key)
    window.wait_for_colour("files/title", RAISED)
