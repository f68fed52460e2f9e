"""OpenGL contexts, each with one owner thread."""
