"""Loads a model on a backend, and runs slow work in the background."""
