"""Writes each command's help: its everyday options and some examples, or else all options."""

from collections import defaultdict
from typing import Any, NamedTuple

FULL_HELP = "--help-all"
_PROMPTS = "point box"
_LOOK = "view refine effect background"


class _Page(NamedTuple):
    options: str  # the everyday ones, by their parameters' names
    examples: tuple[str, ...]  # without the program's name


PAGES = {
    "": _Page(
        f"model size detector beside {_PROMPTS} annotations {_LOOK} send bare backend version",
        (
            "cups.mp4",
            "street.mp4 --model road.onnx",
            "street.mp4 --detector yolox.onnx --classes car",
        ),
    ),
    "shot": _Page(
        f"out frame ui model size {_PROMPTS} {_LOOK} truth backend",
        ("shot dog.mp4 --point 600,420 --out dog.png",),
    ),
    "export": _Page(
        "masks images coco yolo mot video cutout matte send every force "
        f"model size detector {_PROMPTS} {_LOOK} start frames backend",
        (
            "export cups.maskscope --masks masks --coco cups.json",
            "export dog.mp4 --point 600,420 --refine --cutout dog.mov",
            "export street.mp4 --detector yolox.onnx --effect blur --video safe.mp4",
        ),
    ),
    "bench": _Page(
        f"model size {_PROMPTS} frames backend display decoder as_json trace",
        ("bench street.mp4 --model road.onnx --frames 300",),
    ),
    "inspect": _Page("as_json backend size kind tensor", ("inspect road.onnx",)),
    "compare": _Page(
        f"backends model size {_PROMPTS} start as_json",
        ("compare street.mp4 --model road.onnx --backends cuda,cpu",),
    ),
    "score": _Page(
        f"truth truth_files ignore mapping model beside {_PROMPTS} threshold backend as_json",
        ("score street.mp4 --model road.onnx --truth labels",),
    ),
    "doctor": _Page("as_json no_prime", ("doctor",)),
}
COMMANDS = {
    "shot": "Save one styled frame.",
    "export": "Write masks, data sets, videos or cut-outs.",
    "bench": "Measure the speed.",
    "inspect": "Say what a model takes and gives.",
    "compare": "Run a frame on two backends.",
    "score": "Score a model against ground truth.",
    "doctor": "Say what works on this machine.",
}


def _row(parameter: Any) -> tuple[str, str]:
    text = parameter.help or ""
    if parameter.param_type_name == "argument":
        return parameter.name.upper() + "..." * (parameter.nargs < 0), text
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    if parameter.is_flag:
        return names, text
    choices = "|".join(parameter.type_descriptor.choices or ())
    default = f" The default is {parameter.default}." * bool(parameter.default)
    return f"{names} {parameter.metavar or choices or 'VALUE'}", text + default


def write_help(command: Any, context: Any, formatter: Any, is_full: bool) -> None:
    name = context.info_name if context.parent else ""
    page, sections, left_out = PAGES[name], defaultdict(list), 0
    places = (
        {} if is_full else {name: n for n, name in enumerate([*page.options.split(), "verbose"])}
    )
    shown = (each for each in command.params if not each.hidden)
    for parameter in sorted(shown, key=lambda each: places.get(each.name, -1)):
        is_argument = parameter.param_type_name == "argument"
        if is_full or is_argument or parameter.name in places:
            title = parameter.rich_help_panel if is_full else None
            sections["Arguments" if is_argument else title or "Options"].append(_row(parameter))
        else:
            left_out += 1
    formatter.write_usage(context.command_path, " ".join(command.collect_usage_pieces(context)))
    formatter.write_paragraph()
    formatter.write_text(command.help)
    with formatter.section("Examples"):
        formatter.write("".join(f"  maskscope {example}\n" for example in page.examples))
    if not name:
        sections["Other commands, each with its own --help"] = list(COMMANDS.items())
    for title, rows in sections.items():
        with formatter.section(title):
            formatter.write_dl(rows, col_max=24)
    if left_out:
        formatter.write_paragraph()
        formatter.write_text(f"{FULL_HELP} lists {left_out} more options.")
