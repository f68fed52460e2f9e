"""Defines the command line's options, and the checked settings that they become."""
