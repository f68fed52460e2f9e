"""Makes a checkout importable as `maskscope`. The links beside this file are for static tools."""

from pathlib import Path

__path__ = [str(Path(__file__).resolve().parents[3])]
