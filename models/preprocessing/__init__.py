"""Crops, resizes and normalises a picture into a model's input."""
