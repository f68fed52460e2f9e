"""Holds the pipeline, its two threads, and the state that they share."""
