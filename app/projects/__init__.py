"""Reads, edits and saves projects."""
