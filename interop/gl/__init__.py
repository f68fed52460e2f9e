"""Manages OpenGL contexts, each of which has one owner thread."""
