"""Installs what the tests need and runs them: python3 tests/run.py [PYTEST ARGUMENTS]."""

import ctypes.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "_dev"))

from maskscope.app import launch

DEBIAN_PACKAGES = [
    *("xvfb", "xdotool", "libegl1", "libegl-mesa0", "libgl1", "libglx-mesa0", "libopengl0"),
    *("libgl1-mesa-dri", "libxcursor1", "libxi6", "libxinerama1", "libxrandr2", "libvulkan1"),
    *("gcc", "libc6-dev"),  # for the simulated camera
    "ffmpeg",  # another reader of what is exported and sent
    "git",
]
REFERENCES = "ultralytics==8.4.190", "yolov5==7.0.14", "rfdetr==1.13.0"  # see support/makers.py


def is_installed(package):
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", package]
    return subprocess.run(query, capture_output=True, text=True).stdout.startswith("installed")


def install_system_packages():
    if not shutil.which("apt-get"):
        if not (
            shutil.which("Xvfb") and shutil.which("xdotool") and ctypes.util.find_library("EGL")
        ):
            sys.exit("The tests need Xvfb, xdotool and Mesa with EGL; install them and run again.")
        return
    if missing := [package for package in DEBIAN_PACKAGES if not is_installed(package)]:
        apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        apt = ["sudo", *apt] if os.geteuid() else apt
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "install", "--no-install-recommends", *missing], check=True)


def install_conda_packages():
    """Debian has no MediaMTX, and too old a lavapipe. Without them RTSP, HLS and WebGPU skip."""
    folder = launch.PYTHON.parents[1] / "tools"
    conda = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    has_both = (folder / "bin" / "mediamtx").exists() and any(folder.glob("lib/libvulkan_lvp.*"))
    if conda and sys.platform == "linux" and not has_both:
        channel = "--override-channels", "--channel", "conda-forge"
        shutil.rmtree(folder, ignore_errors=True)
        packages = "mediamtx=1.17", "mesa-lavapipe"
        subprocess.run([conda, "create", "-qy", "-p", folder, *channel, *packages], check=True)


def install_references():
    """Without their dependencies, which would replace our PyTorch and OpenCV."""
    folder = launch.PYTHON.parents[1] / "references"
    if not all(any(folder.glob(f"{each.replace('==', '-')}.dist-info")) for each in REFERENCES):
        python = getattr(sys, "_base_executable", sys.executable)  # .venv has no pip
        pip = python, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "--upgrade"
        subprocess.run([*pip, "--target", folder, *REFERENCES], check=True)


if __name__ == "__main__":
    install_system_packages()
    launch.install("dev")
    install_conda_packages()
    install_references()
    os.chdir(launch.ROOT)
    # Some GPU tests need the card to themselves.
    in_two = ["-n2", "--dist=loadfile", "--no-loadscope-reorder"]
    in_two = [] if sys.argv[1:] or launch.has_nvidia_driver() else in_two
    if in_two:  # a pool's idle threads would spin on the other process's core
        pools = "OMP", "OPENBLAS", "ORT_INTRA_OP"
        os.environ.update({f"{pool}_NUM_THREADS": "1" for pool in pools})
        os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")  # far fewer page faults
    launch.exec_in_venv("-m", "pytest", *in_two, *sys.argv[1:])
