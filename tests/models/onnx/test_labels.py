"""Class names, in the forms that users' files have."""

import os
import random
import threading
from contextlib import suppress

import pytest

from maskscope.app.options.onnx import OnnxOptions
from maskscope.interop.system.errors import InputError
from maskscope.models.onnx.labels import read_labels, without_surplus
from maskscope.models.onnx.sidecar import read_sidecar

NAMES = "background", "red box", "no"
LINES = [
    *("{n}: {name}", "{n}:{name}", "{n} {name}", "{n}\t{name}", "{n},{name}", "{n};{name};;"),
    *("{n} = {name}", "{n}. {name}", "{n}) {name}", "{n} - {name}", "  {n}: '{name}',"),
    *("{name}: {n}", "{name},{n}", "{name} {n}", '"{name}"', "{name},", "- {name}"),
    *("{name}:{n},50,83::", "{name} {n} 0 128", "64 {n} 64\t{name}", "{n},{name},0,0,128"),
    *("{n} -> {name}", "{n} => {name}", "[{n}] {name}", "({n}) {name}", "class {n}: {name}"),
    *("{n}-{name}", "{name} ({n})", "'{n}': '{name}',", "{n}\uff1a{name}", "{n}\xa0{name}"),
    *("{n}: {name}  # why", "{n} 255 0 0 {name}", '  {n}  255 0 0  0.5 1 1  "{name}"'),
    *("{name},#00ff0{n}", "item {{\n  id: {n}\n  name: '{name}'\n}}"),
]


@pytest.fixture
def read(tmp_path):
    def run(text, name="labels.txt"):
        (tmp_path / name).write_text(text)
        return read_labels(tmp_path / name)

    return run


def written(line):
    return "\n".join(line.format(n=n, name=name) for n, name in enumerate(NAMES))


@pytest.mark.parametrize("title", ["", "# my classes\n", "Classes:\n\n", "names:\n"])
@pytest.mark.parametrize("line", LINES)
def test_ids_colours_and_titles_are_no_part_of_a_name(read, line, title):
    assert read(title + written(line)) == NAMES


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "Road data set\n2: no\n0: background\n1: red box"),
        ("a.txt", "background\n1: red box\n2: no"),
        ("a.txt", "background, red box, no\n"),
        ("a.txt", "__ignore__\nbackground\nred box\nno"),
        ("a.txt", "```\nbackground\nred box\nno\n```"),
        ("a.json", '{"-1": "ignore", "0": "background", "1": "red box", "2": "no"}'),
        ("a.txt", "0: background, 1: red box, 2: no"),
        ("a.txt", "#roads\n// and boxes\nbackground\nred box\nno"),
        ("a.txt", "id name r g b\n" + written("{n} {name} 0 0 128")),
        ("a.py", "CLASSES = ('background',\n    'red box', 'no')"),
        ("a.md", "| id | name |\n|---|---|\n" + written("| {n} | {name} |")),
        ("a.csv", "id,name\n-1,ignore\n2.0,no\n0.0,background\n1.0,red box"),
        ("a.csv", "id,name,area\n-,-,px\n" + written("{n},{name},5") + "\nTotal,,15"),
        ("a.csv", 'id,name\n0,background\n1,"red\nbox"\n2,no'),
        ("a.csv", ",id,name\n" + written("7,{n},{name}")),
        ("a.csv", "label,meaning\n" + written("{n},{name}")),
        ("a.json", "{" + written('"{n}": {{"name": "{name}"}},')[:-1] + "}"),
        ("a.json", "[" + written('[{n}, "{name}"],')[:-1] + "]"),
        ("a.json", "{" + written('"{name}": [0, 0, {n}],')[:-1] + "}"),
        ("a.csv", "ID;Name\n" + written("{n};{name}")),
        ("a.csv", "My classes\nname,r,g,b\n" + written('"{name}",{n},0,0')),
        ("a.csv", "Pixel Value, Class\n" + written("{n}, {name}")),
        ("a.csv", "class,name,share\n" + written("{n},{name},0.5")),
        ("a.txt", "{0: 'background',\n 1: 'red box', 2: 'no'}"),
        ("stdin", '["background", "red box", "no"]'),
        ("stdin", "nc: 3\nnames: [background, red box, no]"),
        ("data.yaml", "path: x\nnames:\n" + written("  {n}: {name}")),
        ("a.json", '{"no": 2, "background": 0, "red box": 1}'),
        ("a.json", '{"classes": ["background", "red box", "no"]}'),
        ("a.json", '{"categories": [' + written('{{"id": {n}, "name": "{name}"}},')[:-1] + "]}"),
    ],
)
def test_tables_and_documents_give_their_names(read, name, text):
    assert read(text, name) == NAMES


@pytest.mark.parametrize(
    "names",
    [
        ("0", "1", "2"),
        ("1 euro", "2 euro"),
        ("background", "1 euro coin", "2 cent"),
        ("class 0", "class 1", "class 2"),
        ("background", "zone 1", "lane 2"),
        ("30 limit", "50 zone"),
        ("16:9", "4:3"),
        ("1.5 litre", "0.5 litre"),
        ("label", "bottle"),
        ("person, individual",),
        ("wall", "building, edifice", "#1"),
        ("[unknown]", "cat"),
        ("#red", "#green"),
        ("C# book", "id", "value"),
        ("1-way street", "2-way street"),
        ("0-5 cm", "5-10 cm"),
    ],
    ids=str,
)
def test_a_name_that_only_looks_numbered_stays_whole(read, names):
    assert read("\n".join(names)) == names


def test_a_colour_table_of_3d_slicer_gives_its_names(read):
    assert read("#No. Name R G B A\n0 air 0 0 0 0\n2 bone 241 214 145 255") == ("air", "", "bone")


@pytest.mark.parametrize("first", [0, 1])
def test_the_id_that_is_ignored_is_no_class_too_many(read, first):
    names = read(f"{first}: road\n{first + 1}: car\n255: void")
    assert without_surplus(names, 2) == ("road", "car")
    assert without_surplus(names, 256) == names


@pytest.mark.parametrize("title", ["category_id", "ClassId", "trainId", "class index", "No."])
def test_a_column_of_ids_counts_under_its_other_titles(read, title):
    assert read(f"{title},name\n3,car\n0,road") == ("road", "", "", "car")


@pytest.mark.parametrize(
    "line", ["{n}: {name}", "{n} {name}", "{n},{name}", "[{n}] {name}", "{name}={n}"]
)
def test_a_line_with_the_id_minus_one_is_skipped(read, line):
    assert read(written(line) + "\n" + line.format(n=-1, name="ignore")) == NAMES


def test_ids_that_are_left_out_have_no_name(read):
    assert read("1: cat\n3: dog") == ("", "cat", "", "dog")
    assert read("id,name\n0,\n1,cat") == read('{"0": null, "1": "cat"}') == ("", "cat")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "0: a\n1: b\n1: c", "gives the id 1 to both 'b' and 'c'"),
        ("a.txt", "0: a\n1: b\nc", "numbers its lines, but not 'c'"),
        ("a.txt", "a " * 9000 + "b", "a line of over 1000"),
        ("a.yaml", "names: [a", "not valid YAML"),
        ("a.csv", "id,name", "no names"),
        ("a.csv", "id,name,r,g,b", "no names"),
        ("a.csv", "id,r,g,b\n0,0,0,0", "no column of names among id, r, g, b"),
        ("a.csv", "id,name\n0,a\n1,b\n,c", "no id for 'c'"),
        ("a.yaml", "train: a\nval: b", "no names"),
    ],
    ids=lambda text: text[:20],
)
def test_a_file_that_cannot_be_told_names_the_cause(read, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text, name)


def test_any_text_gives_names_or_an_input_error(read):
    parts = [*"01 \t\n\n,;|:=#-\"'[]{}()²\\", "id", "name", "names:", "255", "a", "1 2 3", "item"]
    chance, taken = random.Random(0), 0
    for _ in range(1500):
        with suppress(InputError):
            names = read("".join(chance.choices(parts, k=chance.randint(1, 14))))
            assert all(isinstance(name, str) for name in names)
            taken += any(names)
    assert taken > 1000


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs FIFOs")
def test_piped_labels_are_read_whole_and_once_and_a_toml_file_refuses_them(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["\n".join(NAMES)], daemon=True).start()
    options = OnnxOptions(labels=pipe)
    assert [options.choices().labels for _ in range(2)] == [NAMES] * 2
    (tmp_path / "m.maskscope.toml").write_text('labels = "pipe"')
    with pytest.raises(InputError, match="is a pipe"):
        read_sidecar(tmp_path / "m.onnx")


def test_a_yaml_file_of_bare_names_is_read_line_by_line(tmp_path):
    (path := tmp_path / "names.yaml").write_text("road\ntraffic light\n")
    assert read_labels(path) == ("road", "traffic light")
