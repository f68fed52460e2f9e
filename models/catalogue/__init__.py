"""Finds a model's files by name or path, and downloads them from the hub."""
