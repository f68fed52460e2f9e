"""Defines the pictures and results that the other folders share, and converts colour."""
