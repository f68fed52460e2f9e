"""Recognises detectors and instance models, and turns their outputs into detections."""
