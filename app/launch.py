"""Installs this checkout into .venv and starts it: python3 app/launch.py [ARGUMENTS].

Needs only Python and pip. NVIDIA's libraries are installed where there is an NVIDIA driver.
"""

import ctypes
import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
_VENV = ROOT / ".venv"
PYTHON = _VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
_LOCK = ROOT / "requirements.lock"


def has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def install(*extras: str) -> None:
    """Installs the project and its `extras` into .venv, unless that is up to date."""
    if not 0x030B0000 <= sys.hexversion < 0x030F0000:
        sys.exit("maskscope needs Python 3.11 to 3.14; ONNX Runtime has no wheels for later ones.")
    wanted = {*extras, "webgpu", *(["cuda"] if has_nvidia_driver() else [])}
    inputs = _LOCK.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + os.fsencode(ROOT)
    digest, stamp = hashlib.sha256(inputs).hexdigest(), _VENV / "maskscope-installed"
    installed = stamp.read_text().split() if stamp.exists() and PYTHON.exists() else []
    if digest in installed and wanted <= set(installed):
        return
    wanted |= set(installed[1:])
    print(f"Installing maskscope into {_VENV} ...", file=sys.stderr)
    project = f".[{','.join(sorted(wanted))}]"
    is_inside = Path(sys.prefix).resolve() == _VENV  # as after `activate`; it has no pip
    if not is_inside:
        # Without its own pip, which Debian's Python cannot put there without python3-venv.
        venv.create(_VENV, symlinks=sys.platform != "win32")
    python = getattr(sys, "_base_executable", sys.executable) if is_inside else sys.executable
    pip = [python, "-m", "pip", "--python", str(PYTHON), "install", "--no-compile"]
    command = [*pip, "--constraint", _LOCK.name, "--editable", project]
    if subprocess.call(command, cwd=ROOT, stdout=sys.stderr):
        sys.exit("pip could not install maskscope; its message is above.")
    # Python 3.11 reads it in the locale's encoding, in which the checkout's name may be garbled.
    for link in _VENV.glob("[lL]ib/**/site-packages/_*maskscope.pth"):
        link.write_text(os.path.relpath(ROOT / "tests" / "_dev", link.parent))
    stamp.write_text(" ".join([digest, *sorted(wanted)]))


def exec_in_venv(*arguments: str) -> None:
    """Replaces this process with .venv's Python, run with the arguments."""
    command = [str(PYTHON), *arguments]
    if sys.platform == "win32":  # there exec would return to the prompt at once
        sys.exit(subprocess.call(command))
    os.execv(PYTHON, command)


if __name__ == "__main__":
    try:
        install()
    except KeyboardInterrupt:
        sys.exit(130)
    exec_in_venv("-P", "-m", "maskscope.app", *sys.argv[1:])
