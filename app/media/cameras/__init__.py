"""Finds cameras, lists their modes, and reads from them."""
