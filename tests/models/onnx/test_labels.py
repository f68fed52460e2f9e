"""Class names, in the forms that users' files have."""

import os
import threading

import pytest

from maskscope.app.options.onnx import OnnxOptions
from maskscope.interop.system.errors import InputError
from maskscope.models.onnx.labels import read_labels
from maskscope.models.onnx.sidecar import read_sidecar

NAMES = "background", "red box", "no"
LINES = [
    *("{n}: {name}", "{n}:{name}", "{n} {name}", "{n}\t{name}", "{n},{name}", "{n};{name};;"),
    *("{n} = {name}", "{n}. {name}", "{n}) {name}", "{n} - {name}", "  {n}: '{name}',"),
    *("{name}: {n}", "{name},{n}", "{name} {n}", '"{name}"', "{name},", "- {name}"),
    *("{name}:{n},50,83::", "{name} {n} 0 128", "64 {n} 64\t{name}", "{n},{name},0,0,128"),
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
    ],
    ids=str,
)
def test_a_name_that_only_looks_numbered_stays_whole(read, names):
    assert read("\n".join(names)) == names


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
        ("a.yaml", "train: a\nval: b", "no names"),
    ],
    ids=lambda text: text[:20],
)
def test_a_file_that_cannot_be_told_names_the_cause(read, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text, name)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs FIFOs")
def test_piped_labels_are_read_whole_and_once_and_a_toml_file_refuses_them(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["\n".join(NAMES)], daemon=True).start()
    options = OnnxOptions(labels=pipe)
    assert [options.choices().labels for _ in range(2)] == [NAMES] * 2
    (tmp_path / "m.maskscope.toml").write_text('labels = "pipe"')
    with pytest.raises(InputError, match="is a pipe"):
        read_sidecar(tmp_path / "m.onnx")
