"""maskscope as a stranger gets it."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import venv
from importlib import metadata
from pathlib import Path

import pytest

from support import ROOT
from support.running import environment, pixels

# With the driver come libcuda, libnvcuvid and libnvidia-*.
TOOLKIT = re.compile(r"lib(cu(?!da\.|dadebugger|rl)|nv(rtc|JitLink|ToolsExt)|nccl)")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.timeout(900)
def test_the_main_job_runs_from_a_wheel_and_from_a_git_url(tmp_path, tiny):
    """The dependencies are installed once, since they take most of the time."""
    copy, home = tmp_path / "repository", tmp_path / "elsewhere"
    home.mkdir()
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    identity = "-c", "user.name=test", "-c", "user.email=test@localhost"
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
        run("git", *command, cwd=copy)
    venv.create(place := tmp_path / "env", symlinks=True)
    variables = environment(PYTHONPATH=None, CUDA_VISIBLE_DEVICES="")
    outside = {"cwd": home, "env": variables}
    pip = sys._base_executable, "-m", "pip", "--python", place / "bin" / "python"
    run(*pip, "wheel", "--no-deps", copy, **outside)
    for n, origin in enumerate((next(home.glob("*.whl")), f"git+{copy.as_uri()}")):
        run(*pip, "install", "--no-compile", "-c", ROOT / "requirements.lock", origin, **outside)
        command, sam = place / "bin" / "maskscope", ("--model", tiny, "--size=128", "--frames=2")
        run(command, "export", *sam, f"--masks=m{n}", f"--save-project={n}.maskscope", **outside)
        run(command, "shot", f"{n}.maskscope", "--ui", f"--out={n}.png", **outside)
        assert pixels(home / f"m{n}" / "00001.png")[310, 480] == 1
        assert pixels(home / f"{n}.png").shape == (800, 1360, 3)
        installed = next(place.glob("lib/*/site-packages/maskscope"))
        shipped = {path.relative_to(installed) for path in installed.rglob("*.*")}
        sources = {
            p.relative_to(copy)
            for f in ("app", "interop", "models", "render")
            for p in (copy / f).rglob("*.*")
        }
        assert sources <= shipped
        run(*pip, "uninstall", "-y", "maskscope", **outside)


def declared():
    """The distributions of the extra, and those that they require."""
    extra = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    found, wanted = {}, list(extra["cuda"])
    while wanted:
        name = re.match(r"[\w-]+", requirement := wanted.pop())[0]
        if name not in found and "extra" not in requirement:
            found[name] = metadata.distribution(name)
            wanted += found[name].requires or ()
    return found.values()


def test_every_cuda_library_comes_from_a_declared_wheel(gpu, tiny, balloons, tmp_path):
    script = f"""
import json, sys
from maskscope.app import api
from maskscope.app.media.demo import DemoSource
frame = DemoSource().picture(0).planes[0]
with api.Segmenter({str(balloons)!r}, backend="cuda") as model:
    assert model.segment(frame).numpy().any()
with api.Tracker({str(tiny)!r}, size=128, precision="float32", backend="cuda") as tracker:
    tracker.prompt(1, points=[(480, 310)])
    assert tracker.track(frame).numpy().any()
assert "torch" not in sys.modules
print(json.dumps([line.split()[-1] for line in open("/proc/self/maps")]))
"""
    # Only a driver that lies in an unusual place is still given.
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    kept = ":".join(folder for folder in folders if Path(folder, "libcuda.so.1").exists())
    variables = environment(LD_LIBRARY_PATH=kept or None, MASKSCOPE_CACHE=str(tmp_path))
    mapped = json.loads(run(sys.executable, "-P", "-c", script, env=variables))
    loaded = {Path(path).resolve() for path in mapped if TOOLKIT.match(Path(path).name)}
    ours = {Path(file.locate()).resolve() for wheel in declared() for file in wheel.files}
    assert {"libcudnn", "libnvrtc", "libcublas"} <= {path.name.split(".")[0] for path in loaded}
    assert not sorted(map(str, loaded - ours))
