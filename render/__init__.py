"""Scores to pixels: mask decoding, the display routes and styling. Private."""
