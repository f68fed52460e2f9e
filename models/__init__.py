"""Turns pictures into scores: backends, model descriptions and preprocessing. It is private."""
