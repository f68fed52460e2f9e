import subprocess
import sys

import pytest

from support.running import environment

INTERRUPTED = """
import os, signal, sys
def interrupt(event, arguments):
    if event == "import" and arguments[0] == sys.argv[1]:
        os.kill(os.getpid(), signal.SIGINT)
        sys.argv[1] = "bench"
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(interrupt)
from maskscope.app.__main__ import main
main()
"""


@pytest.mark.parametrize("module", ["maskscope.app.cli", "typer", "numpy"])
def test_ctrl_c_while_the_program_loads_ends_it_quietly(module):
    command = [sys.executable, "-c", INTERRUPTED, module]
    run = subprocess.run(command, capture_output=True, text=True, env=environment())
    assert (run.returncode, run.stderr) == (130, "")
