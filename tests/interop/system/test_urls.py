import pytest

from maskscope.interop.system.urls import public_name, without_secrets


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("rtsp://cam.example:554/live", "rtsp://cam.example:554/live"),
        ("rtsp://ann:sesame@cam.example/live", "rtsp://cam.example/live"),
        ("rtsp://ann:se@sa/me#1?@cam.example/live", "rtsp://…@cam.example/live"),
        ("http://cam.example/video@2x.mp4", "http://cam.example/video@2x.mp4"),
        ("http://cam.example/video.cgi?user=ann&pwd=sesame", "http://cam.example/video.cgi"),
        ("rtsp://cam.example/user=ann_password=sesame_channel=1", "rtsp://cam.example/user=ann_"),
        ("http://cam.example/video?password=open@sesame", "http://…"),
        ("udp://@:1234", "udp://:1234"),
    ],
)
def test_a_name_keeps_the_address_and_no_secret(url, name):
    assert public_name(url) == name
    assert without_secrets(f"Open {url} now") == f"Open {name} now"


def test_a_password_with_a_space_is_found_from_the_url_as_given():
    url = "rtsp://ann:open sesame@host/a"
    assert without_secrets(f"Extra ({url})", ["shot", url]) == "Extra (rtsp://host/a)"


def test_a_url_that_was_taken_for_a_path_loses_its_password_too():
    assert without_secrets("No model rtsp:/ann:sesame@host/a") == "No model rtsp:/host/a"


@pytest.mark.parametrize("text", ["C:/clips/a@b#1.mp4 is empty", "camera:0? key=1", "a: /b@c"])
def test_other_text_stays(text):
    assert without_secrets(text) == text
