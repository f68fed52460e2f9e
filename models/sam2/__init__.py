"""Builds SAM 2.1 from its weights and runs it as a tracker. It is private."""
