from maskscope.app.media.released_listing import released_files_of


def test_the_released_listing_keeps_its_formats_and_its_order(tmp_path):
    played = ["7.1.png", "7.2.TIF", "7.05.png", "7.15.png", "a2.heic", "A10.jpg"]
    for name in (*played, "7.3.exr", "7.4.jp2", ".hidden.png", "notes.txt"):
        (tmp_path / name).touch()
    for text in (tmp_path, tmp_path / "*"):
        assert [path.name for path in released_files_of(str(text))] == played
    assert released_files_of(str(tmp_path / "7.3.exr")) == [tmp_path / "7.3.exr"]
