"""Map files and class tables, as people and spreadsheets save them."""

import os

import pytest

from maskscope.app.scoring.map_options import IGNORED, read_given
from maskscope.interop.system.errors import InputError


def read(folder, text, encoding="utf-8"):
    (folder / "map.txt").write_bytes(text.encode(encoding))
    return read_given(str(folder / "map.txt"), "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "7=1\r8=2\r0=ignore",
        "7 = 1, 8 = 2; 0 = Ignore",
        "#facade\n7=1 #facade\n8=2#car\n0=ignore#void",
        "My classes\n\n7 -> 1\n8 -> 2\n0 -> ignore\n",
        "7 1\n8\t2\n0 ignore",
        'sep=;\r\nReport;\r\n;\r\n"From";"To"\r\n-;-\r\n"7";"1"\r\n8.0;2.0;\r\n0;ignore\r\n',
        "to,from\n1,7\n2,8\nignore,0",
        "id,name,trainId\n7,road,1\n8,sidewalk,2\n0,void,ignore",
        "7.0e+00 1.0e+00\n8.0e+00 2.0e+00\n0 ignore",
        '{"7": 1, "8": 2.0, "0": "ignore"}',
    ],
)
def test_a_map_file_gives_the_same_entries_in_any_usual_form(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding).mapping == {7: 1, 8: 2, 0: IGNORED}


@pytest.mark.parametrize(
    "text",
    [
        "# label:color_rgb:parts:actions\r\nsky:0,0,0::\r\n\r\ncafé sign:250,50,83::\r\n",
        '"sky:0";"0";"0::"\n"café sign:250";"50";"83::"',
        "Classes 2024\nname;r;g;b\nsky;0;0;0\n;;;\ncafé sign;250;50;83;",
        "B,G,R,Name\n0,0,0,sky\n83,50,250,café sign",
        "0 0 0 sky\n250 50 83 café sign",
        "sky,#000000\ncafé sign,#FA3253  # red",
    ],
)
def test_a_class_table_gives_the_same_names_in_any_usual_form(tmp_path, text):
    assert read(tmp_path, text).table.names == {"#000000": "sky", "#fa3253": "café sign"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("from,to\nn/a,1\n8,2\n9,3", "Line 2 .*'n/a,1'"),
        ("#REF!,1\n8,2\n9,3", "Line 1 .*'#REF!,1'"),
        ("7 1\n8=2\n9", "Line 3 "),
        ("value,class\nNaN,sky\n1,car", "Line 2 "),
        ("sky:0,,0::\ncar:1,2,3::", "Line 1 "),
        ("sky:0,0,0::\ncar:0,0,0::", "calls #000000 both 'sky' and 'car'"),
        ("from,to", "nothing below its header"),
        ("sky\ncar", "no class name with a value or colour"),
        ('{"7": 1,}', "not valid JSON"),
    ],
)
def test_a_bad_row_is_named_and_never_skipped(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_a_piped_map_is_read_whole_and_serves_again():
    reader, writer = os.pipe()
    with open(reader), open(writer, "w") as pipe:  # noqa: PTH123
        pipe.write("".join(f"{n}={n % 7}\n" for n in range(2000)))
        pipe.close()
        for ignore in ("", "5"):
            mapping = read_given(f"/dev/fd/{reader}", ignore).mapping
            assert mapping == {n: n % 7 for n in range(2000)}
