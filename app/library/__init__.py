"""Implements the classes of `maskscope.app.api`. These modules are private."""
