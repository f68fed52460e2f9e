"""Calls the `maskscope` command's entry point several times in one process, and prints JSON.

driver.py describe NAME...   the parameters of each command; the window's name is `window`
driver.py run LINES          the exit code and output of each command line in a JSON list
driver.py maximises ARG...   whether the window asks GLFW to maximise it

It finds the entry point in pyproject.toml, and so names no private module.
"""

import io
import json
import pkgutil
import sys
import tomllib
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import typer

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))


def call(arguments):
    main = pkgutil.resolve_name(PROJECT["project"]["scripts"]["maskscope"])
    sys.argv, code = ["maskscope", *arguments], 0
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        try:
            main()
        except SystemExit as ending:
            code = ending.code or 0
    return {"code": code, "stdout": out.getvalue(), "stderr": err.getvalue()}


def facts_of(parameter):
    is_flag = getattr(parameter, "is_flag", False)
    # An older Typer keeps choices and limits in Click's `type`.
    kind = getattr(parameter, "type", None) or parameter.type_descriptor
    limits = kind if hasattr(kind, "min") else parameter
    return {
        "takes_value": not is_flag,
        "repeatable": bool(parameter.multiple or parameter.nargs == -1),
        "required": parameter.required,
        "choices": [str(choice) for choice in getattr(kind, "choices", None) or ()] or None,
        "min": getattr(limits, "min", None),
        "max": getattr(limits, "max", None),
        "default": None if is_flag else parameter.default,
    }


def describe(name):
    """None if the entry point does not know the command."""
    with mock.patch.object(typer.Typer, "__call__", autospec=True) as called:
        call([] if name == "window" else [name])
    command = typer.main.get_command(called.call_args.args[0])
    if name != "window" and not (command := getattr(command, "commands", {}).get(name)):
        return None
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    flags = [p for p in command.params if p.param_type_name == "option"]
    return {
        "arguments": [facts_of(p) for p in arguments],
        "flags": {flag: facts_of(p) for p in flags for flag in (*p.opts, *p.secondary_opts)},
    }


def maximises(arguments):
    """Xvfb has no window manager, so the request is all that can be seen."""
    with mock.patch("glfw.maximize_window") as asked:
        return call(arguments) | {"maximised": asked.called}


if __name__ == "__main__":
    task, *rest = sys.argv[1:]
    tasks = {
        "describe": lambda: {name: describe(name) for name in rest},
        "run": lambda: [call(line) for line in json.loads(rest[0])],
        "maximises": lambda: maximises(rest),
    }
    print(json.dumps(tasks[task]()))
