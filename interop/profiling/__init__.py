"""Measures stage times, frame times and host traffic."""
