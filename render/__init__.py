"""Turns scores into pixels: mask decoding, the display routes and styling. Private."""
