"""Reads pictures from files, cameras and streams, and writes them to files. Private."""
