"""Tests that what a release offered still works, and the helpers that they share.

The files in tests/fixtures/release-ce30957 were recorded from that commit, and its own code wrote
those in model-toml-v1 and window-json-v1. When a test here fails, change the program and leave
these files as they are. A later release records what it adds in a folder of its own.
"""

import json
import subprocess
import sys
import tomllib

from support import ROOT
from support.running import environment

FIXTURES = ROOT / "tests" / "fixtures"
NO_CUDA = {"CUDA_VISIBLE_DEVICES": ""}


def recorded(name):
    path = FIXTURES / "release-ce30957" / name
    return (tomllib if path.suffix == ".toml" else json).loads(path.read_text("utf-8"))


def drive(*arguments, cwd=None, **changes):
    """Runs driver.py in a child process."""
    command = [sys.executable, "-P", ROOT / "tests" / "release" / "driver.py", *arguments]
    environ = environment(**NO_CUDA | changes)
    run = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environ, timeout=150)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


def run_all(lines, cwd, **changes):
    """Gives the outcome of each command line. They share a process, which saves its imports."""
    outcomes = drive("run", json.dumps([line.split() for line in lines]), cwd=cwd, **changes)
    return dict(zip(lines, outcomes, strict=True))


def printed(outcome, code=0):
    assert outcome["code"] == code, outcome["stderr"]
    return json.loads(outcome["stdout"])
