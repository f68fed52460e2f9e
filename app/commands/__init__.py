"""Implements the commands, apart from parsing their arguments. The package is private."""
