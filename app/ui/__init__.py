"""The window's panels. Private."""
