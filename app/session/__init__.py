"""The window's state and commands, without its widgets."""
