"""Defines the command line. Each command is imported when it runs, so --help answers at once."""

import io
import json
import sys
import traceback
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from maskscope.app.exports.kinds import KINDS
from maskscope.app.options.common import (
    Options,
    TruthOptions,
    Verbose,
)
from maskscope.app.options.export import ExportOptions
from maskscope.app.options.flattening import with_shared_options
from maskscope.app.options.help import COMMANDS, FULL_HELP, write_help
from maskscope.app.options.onnx import OnnxOptions
from maskscope.app.playback.pacing import Pace
from maskscope.interop.cuda.driver import fatal_error
from maskscope.interop.system.errors import InputError, MaskscopeError, exit_code, explain
from maskscope.interop.system.urls import without_secrets

_HELP = {"help_option_names": ["-h", "--help"]}

_window = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
_commands = typer.Typer(
    add_completion=False, pretty_exceptions_enable=False, context_settings=_HELP
)

_Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
_NoPrime = Annotated[
    bool, typer.Option("--no-prime", help="On a hybrid laptop, leave OpenGL on the integrated GPU.")
]
_Trace = Annotated[
    Path | None,
    typer.Option(
        metavar="F.json", help="Write the stages of the last 20,000 frames shown, for Perfetto."
    ),
]


class _Command(TyperCommand):
    """Has our help. Its usage errors hide passwords, since they quote arguments such as URLs."""

    _has_full_help = False

    def format_help(self, ctx: Any, formatter: Any) -> None:
        write_help(self, ctx, formatter, self._has_full_help)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given, self._has_full_help = list(args), FULL_HELP in args
        args = ["--help" if word == FULL_HELP else word for word in args]
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            if message := getattr(error, "message", None):
                error.message = without_secrets(message, given)  # type: ignore[attr-defined]
            raise


@_window.command(cls=_Command, context_settings=_HELP)
@with_shared_options
def _view(
    options: Options,
    truth: TruthOptions,
    pace: Annotated[
        Pace | None,
        typer.Option(
            help="realtime drops frames to keep time: the default, unless objects are tracked. "
            "every-frame slows down instead. max runs every frame as fast as it goes, and shows "
            "the newest."
        ),
    ] = None,
    send: Annotated[
        Path | None,
        typer.Option(metavar=KINDS["send"].metavar, help=KINDS["send"].help, readable=False),
    ] = None,
    bare: Annotated[
        bool, typer.Option("--bare", help="Show the picture alone; F11 ends it.")
    ] = False,
    trace: _Trace = None,
    no_prime: _NoPrime = False,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Track objects with SAM 2.1, or run a segmentation model, on a video or camera, live."""
    if version:
        print(f"maskscope {_version()}")
        return
    from maskscope.app.commands import window

    settings = options.settings(truth, resumes=True)
    settings = replace(settings, pace=pace, trace=trace, send=send, is_bare=bare)
    is_chosen = options.onnx.size or settings.project or settings.frames
    settings = replace(settings, may_choose_size=settings.takes_prompts and not is_chosen)
    window.run(settings, use_prime=not no_prime)


@_commands.command("shot", cls=_Command)
@with_shared_options
def _shot(
    options: Options,
    truth: TruthOptions,
    out: Annotated[Path, typer.Option(metavar="F.png", help="The file to write.")],
    frame: Annotated[int | None, typer.Option(min=0, metavar="N", help="Else --start.")] = None,
    ui: Annotated[bool, typer.Option("--ui", help="The whole window.")] = False,
) -> None:
    """Save one styled frame, at the source's size. With --truth it shows the wrong pixels."""
    from maskscope.app.commands import shot

    shot.run(options.settings(truth), out, frame, ui)


@_commands.command("export", cls=_Command)
@with_shared_options
def _export(
    options: Options,
    wanted: ExportOptions,
    more: Annotated[
        list[str] | None, typer.Argument(help="More sources or projects, for one data set.")
    ] = None,
    is_watched: Annotated[bool, typer.Option("--watched", hidden=True)] = False,
) -> None:
    """Write masks, frames, COCO, YOLO, MOT, a styled video, cut-outs or mattes, all in one pass."""
    from maskscope.app.commands import export
    from maskscope.app.media.clips import clips_in

    sources = [clip for text in (options.source, *(more or ())) for clip in clips_in(text)]
    outputs = wanted.outputs()
    outputs.check(len(sources))
    if len(sources) > 1 and options.relocate:
        raise InputError("--relocate is for one project at a time.")
    clips = [replace(options, source=text).settings() for text in sources]
    if options.start is None and options.frames is None and not is_watched:
        clips = [export.within_bounds(clip) for clip in clips]
    export.run(clips, outputs, is_watched)


@_commands.command("bench", cls=_Command)
@with_shared_options
def _bench(
    options: Options,
    as_json: _Json = False,
    trace: _Trace = None,
    pace: Annotated[
        Pace | None, typer.Option(help="Keep to the source's rate, to measure latency.")
    ] = None,
) -> None:
    """Decode, segment and draw every frame offscreen, as fast as it goes."""
    from maskscope.app.commands import bench

    bench.run(replace(options.settings(), pace=pace, trace=trace), as_json)


@_commands.command("inspect", cls=_Command)
@with_shared_options
def _inspect(
    model: Annotated[
        str, typer.Argument(help="An .onnx file, a folder, hf:owner/repo(/file), person or scene.")
    ],
    onnx: OnnxOptions,
    backend: Annotated[str, typer.Option(metavar="NAME", help="To try it on.")] = "cpu",
    as_json: _Json = False,
    verbose: Verbose = False,
) -> None:
    """Say what an ONNX model takes and gives, and how that was inferred."""
    from maskscope.app.commands import inspect

    inspect.run(model, onnx.choices(), backend, as_json)


@_commands.command("compare", cls=_Command)
@with_shared_options
def _compare(
    options: Options,
    backends: Annotated[str, typer.Option(metavar="A,B", help="Such as cuda,cpu.")],
    as_json: _Json = False,
) -> None:
    """Run the frame at --start on two backends. If they differ, name the node and exit with 1."""
    from maskscope.app.commands import compare

    if not compare.run(options.settings(), backends, as_json):
        raise typer.Exit(1)


@_commands.command("score", cls=_Command)
@with_shared_options
def _score(options: Options, truth: TruthOptions, as_json: _Json = False) -> None:
    """Give each class's IoU against the label pictures in --truth, or a detector's AP on COCO."""
    from maskscope.app.commands import score

    score.run(options.settings(truth), as_json)


@_commands.command("doctor", cls=_Command)
def _doctor(as_json: _Json = False, no_prime: _NoPrime = False, verbose: Verbose = False) -> None:
    """Try each backend and display route, and say why any fails."""
    from maskscope.app.commands import doctor

    doctor.run(as_json, use_prime=not no_prime)


def _version() -> str:
    try:
        return metadata.version("maskscope")
    except metadata.PackageNotFoundError:
        return "(not installed)"


def _refuse_misspelt_command(word: str) -> None:
    if word.isalpha() and not Path(word).exists():
        for meant in get_close_matches(word.lower(), COMMANDS, 1, cutoff=0.7):
            raise InputError(f"There is no command or file {word!r}; did you mean {meant}?")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe of Windows lacks most of Unicode
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:]
    verbose = "--verbose" in arguments
    if arguments[:1] == ["--verbose"]:  # so that a command may follow it
        arguments = [*arguments[1:], "--verbose"]
    app = _commands if arguments and arguments[0] in COMMANDS else _window
    try:
        _refuse_misspelt_command(arguments[0] if arguments and app is _window else "")
        app(arguments, prog_name="maskscope")
    except Exception as error:
        if verbose:
            print(without_secrets(traceback.format_exc(), arguments), end="", file=sys.stderr)
        hint = "" if verbose or isinstance(error, MaskscopeError) else " (--verbose shows where)"
        lost = fatal_error()
        if "--watched" in arguments:  # the window that started this export reads JSON lines
            with suppress(OSError):
                print(json.dumps({"error": lost or explain(error, arguments)}), flush=True)
        if lost:
            from maskscope.app.commands.forced_exit import exit_now

            exit_now(1, lost)
        print(f"maskscope: {explain(error, arguments)}{hint}", file=sys.stderr)
        sys.exit(exit_code(error))
